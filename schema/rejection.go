package schema

import (
	"fmt"
	"strconv"
	"unicode/utf8"
)

// Reason is the kind of fault for which a record is rejected.
type Reason string

// The reasons, as metrics and the API spell them.
const (
	ReasonEmpty        Reason = "empty"         // the record has no content
	ReasonMalformed    Reason = "malformed"     // it is neither a JSON object nor protobuf
	ReasonMissingField Reason = "missing_field" // a required field is absent
	ReasonBadValue     Reason = "bad_value"     // a field has the wrong type or is out of range
	ReasonBadTime      Reason = "bad_time"      // the time is unreadable, or not one instant
	ReasonFuture       Reason = "future"        // the time is too far ahead
	ReasonExpired      Reason = "expired"       // the time is too long ago
	ReasonTooLarge     Reason = "too_large"     // a length or size is past its limit
)

// Reasons returns every reason.
func Reasons() []Reason {
	return []Reason{
		ReasonEmpty, ReasonMalformed, ReasonMissingField, ReasonBadValue,
		ReasonBadTime, ReasonFuture, ReasonExpired, ReasonTooLarge,
	}
}

// Rejection is the error of every check on a record.
type Rejection struct {
	Reason  Reason
	Message string // names the field and the cause; short, and valid UTF-8
}

// Error returns the reason and the message.
func (r *Rejection) Error() string { return string(r.Reason) + ": " + r.Message }

func reject(reason Reason, format string, args ...any) error {
	return &Rejection{reason, fmt.Sprintf(format, args...)}
}

// inField puts the name of a field in front of a rejection's message. It returns any other
// error, and nil, unchanged.
func inField(field string, err error) error {
	if r, ok := err.(*Rejection); ok { //nolint:errorlint // this package never wraps a rejection
		return &Rejection{r.Reason, field + ": " + r.Message}
	}
	return err
}

// text lets one parser serve strings and bytes, without a copy of either.
type text interface{ string | []byte }

// quote returns the first 80 bytes of any input as a quoted string that is safe to store and
// log.
func quote[T text](input T) string {
	const most = 80
	if len(input) <= most {
		return strconv.Quote(string(input))
	}
	end := most
	for end > most-utf8.UTFMax && !utf8.RuneStart(input[end]) {
		end--
	}
	return strconv.Quote(string(input[:end])) + "…"
}
