package schema

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"
)

// A usage record's labels are its service, env and ID. The first release ignored fields of
// those names and numbers, so a topic may hold anything in them. A service or env that is
// unfit is therefore still ignored. An unfit ID rejects its record, which might otherwise count
// twice unnoticed, but only once the operator has turned IDs on.

// The labels' numbers in UsageEvent.
const (
	serviceNumber = 7
	envNumber     = 8
	idNumber      = 9
)

func (d *Decoder) checkLabels(u *Usage) error {
	if d.rules.IgnoreReaders || len(u.Service) > MaxServiceBytes || !utf8.Valid(u.Service) {
		u.Service = nil
	}
	if d.rules.IgnoreReaders || len(u.Env) > MaxEnvBytes || !utf8.Valid(u.Env) {
		u.Env = nil
	}
	if d.rules.DedupeWindow == 0 {
		u.ID = nil
	}
	return checkText("id", u.ID, MaxRecordBytes)
}

// ignoreLabels tells the mapping of usage records which labels it must not reject or read.
func (m *fieldMapping) ignoreLabels(rules Rules) {
	m.lenient = 1<<usageService | 1<<usageEnv
	if rules.DedupeWindow == 0 {
		m.lenient |= 1 << usageID
	}
	m.unmapped.lenient = m.lenient
	// Under a mapping such as "key: id", all the uses of a key would look like one record.
	holdsAnotherField := func(path string) bool {
		name, _, _ := strings.Cut(path, ".")
		return strings.EqualFold(name, usageNames[usageID])
	}
	if m.paths[usageID] == nil && slices.ContainsFunc(m.mapped, holdsAnotherField) {
		m.paths[usageID] = []string{}
	}
}

// textFromJSON returns nil for anything but a well-formed string.
func textFromJSON(value gjson.Result) []byte {
	if text, err := scalar(value); err == nil && value.Type == gjson.String {
		return bytesOf(text)
	}
	return nil
}

// withoutBadLabels returns a UsageEvent's bytes without the labels that are to be ignored
// because they are no text. The protobuf library would refuse the whole message for them.
func (d *Decoder) withoutBadLabels(body []byte) (cleaned []byte) {
	for len(body) > 0 {
		number, kind, size := protowire.ConsumeField(body)
		if size < 0 {
			return append(cleaned, body...)
		}
		keep := true
		if number == serviceNumber || number == envNumber || number == idNumber && d.rules.DedupeWindow == 0 {
			_, _, tagSize := protowire.ConsumeTag(body)
			value, _ := protowire.ConsumeBytes(body[tagSize:size])
			keep = kind == protowire.BytesType && utf8.Valid(value)
		}
		if keep {
			cleaned = append(cleaned, body[:size]...)
		}
		body = body[size:]
	}
	return cleaned
}
