package schema

import (
	"errors"
	"strings"

	"github.com/tidwall/gjson"
)

// advise adds a remedy to a rejection's message. It returns any other error, and nil, unchanged.
func advise(err error, remedy string) error {
	if r, ok := errors.AsType[*Rejection](err); ok {
		return &Rejection{r.Reason, r.Message + "; " + remedy}
	}
	return err
}

// adviseShape names the setting that would find the records in an object which seemed to have none.
func adviseShape(err error, object gjson.Result, how string) error {
	if err == nil || errors.Is(err, ErrFiltered) {
		return err
	}
	if event := changeEventIn(object); event.Get("op").Exists() && (event.Get("after").Exists() || event.Get("before").Exists()) {
		return advise(err, "this is a change event, so "+how+"format: debezium")
	}
	if rejectionOf(err).Reason != ReasonMissingField {
		return err
	}
	for name, member := range object.ForEach {
		if member.IsArray() && member.Get("0").IsObject() {
			return advise(err, "if the array "+quote(name.Str)+" holds the records, "+how+"each to its name")
		}
	}
	return err
}

// adviseInput names the setting that would mend a JSON record of a topic that has no input.
func adviseInput(err error, document []byte, usage bool) error {
	body, isJSON, unreadable := unwrap(document)
	if !isJSON || unreadable != nil {
		return err
	}
	section, object := "readings", gjson.Parse(stringOf(body))
	if usage {
		section = "usage"
	}
	how, r := "add an input to "+section+".inputs, and set ", rejectionOf(err)
	if advised := adviseShape(err, object, how); rejectionOf(advised) != r {
		return advised
	}
	switch {
	case r.Reason == ReasonMissingField:
		return advise(err, "if it has another name, set "+section+".fields")
	case r.Reason == ReasonBadTime && strings.Contains(r.Message, notATime):
		return advise(err, "for another spelling, "+how+"time_format")
	case r.Reason == ReasonBadValue && strings.HasPrefix(r.Message, "value: ") && hasOtherMarks([]byte(object.Get("value").Str)):
		return advise(err, "for another decimal mark, "+how+"decimal")
	}
	return err
}

// rejectionOf returns the Rejection that every error about a record is.
func rejectionOf(err error) *Rejection {
	r, _ := errors.AsType[*Rejection](err)
	return r
}
