// Package caveat owns the reasons why an answer may be wrong. No other code works out for
// itself whether stored data is missing.
//
// Each reason is a [Cause], with the part of the data that it touches. A [Source] gathers the
// causes that are open, from one function for each origin. A [Question] then picks those that
// touch one answer, and they become that answer's caveats.
//
// It guarantees that every cause can end: time passes, the data returns, or the operator
// acknowledges it.
package caveat

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/store/change"
)

// The codes of caveats.
const (
	Lagging            = "lagging"
	RecordsLost        = "records_lost"
	RecordsRejected    = "records_rejected"
	ShortHistory       = "short_history"
	BackfillIncomplete = "backfill_incomplete"
	RangeCut           = "range_cut"
	ReadingsDisplaced  = "readings_displaced"

	// Only the usage report and the list of services raise these.
	RecentSilence   = "recent_silence"
	ManyUnlisted    = "many_unlisted"
	StaleCatalog    = "stale_catalog"
	SilentGroup     = "silent_group"
	SilentService   = "silent_service"
	OtherSpelling   = "other_spelling"
	TooManyServices = "too_many_services"
	UnknownEnv      = "unknown_env"
)

type (
	// Kind is usage or readings.
	Kind = change.Kind
	// Scope is the part of the data that a cause touches.
	Scope = change.Scope
)

// The kinds.
const (
	Usage    = change.Usage
	Readings = change.Readings
)

// Cause is one reason why some answers may be wrong.
type Cause struct {
	Code string
	// Message says in full sentences what happened, and what to do about it.
	Message string
	// ID is set if the operator can acknowledge the cause. It stays the same for
	// as long as the cause does, and changes when the cause grows or happens again.
	ID    string
	Scope Scope
	// Unnamed is set for rejected records that name no key and no series, and is
	// their number. They may not have been uses or readings at all.
	Unnamed int64

	// touchesLastUses says that the cause touches a key's last use however old its data is.
	touchesLastUses bool
	// isRetention is set for the time whose readings have expired.
	isRetention bool
	// marks is set for the cause that stands for all marks of displaced readings. It touches
	// no question by itself.
	marks *marks
	// remove, if set, deletes what is stored of the cause when it is acknowledged.
	remove func(context.Context) error
}

// NewID returns a short ID that depends on the parts alone.
func NewID(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return hex.EncodeToString(sum[:5])
}

// Causes are in the order in which a reader should see them.
type Causes []Cause

// Caveat tells the reader of an answer about all its causes with one code.
type Caveat struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// describedCauses is how many causes a caveat's message spells out.
const describedCauses = 3

// Caveats returns one caveat for each code. The list is never nil.
func (causes Causes) Caveats() []Caveat {
	caveats := []Caveat{}
	for _, first := range causes {
		if slices.ContainsFunc(caveats, func(c Caveat) bool { return c.Code == first.Code }) {
			continue
		}
		alike := slices.DeleteFunc(slices.Clone(causes), func(c Cause) bool { return c.Code != first.Code })
		caveats = append(caveats, Caveat{first.Code, alike.message()})
	}
	return caveats
}

func (causes Causes) message() string {
	var sentences, ids []string
	for _, c := range causes[:min(len(causes), describedCauses)] {
		sentences = append(sentences, c.Message)
		if c.ID != "" {
			ids = append(ids, c.ID)
		}
	}
	if more := len(causes) - describedCauses; more > 0 {
		sentences = append(sentences, fmt.Sprintf("This answer has %d more such causes, which /v1/caveats lists.", more))
	}
	if len(ids) > 0 {
		sentences = append(sentences, "Once this is put right or accepted, run: consumer --acknowledge "+strings.Join(ids, ","))
	}
	return strings.Join(sentences, " ")
}
