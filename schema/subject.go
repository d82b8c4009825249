package schema

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tallymeter/tallymeter/internal/calendar"
)

// Subject is what a rejected record seems to be about, so that the answers which
// lack it can say so. A name that is empty could not be read, and may be any.
type Subject struct {
	// IsReading is false for a usage record.
	IsReading            bool
	Category, Key        string
	Site, Meter, Address string
	// From and Until bound the record's time in Unix milliseconds, and are both
	// included. From is 0 if the time may be any earlier one.
	From, Until int64
	// Unnamed says that no key and no series could be read, so that the record may
	// not have been a use or a reading at all.
	Unnamed bool
	// Expired says that the record's time is older than the rules allow. It then
	// stands for all such records, and has no key or series.
	Expired bool
}

const (
	// mostSubjects is how many keys or series are told apart in one record.
	mostSubjects = 100
	// longestSubjectName leaves room for a name that was rejected as too long.
	longestSubjectName = 4 * MaxKeyBytes
)

// plausibleTime is the earliest time that is not taken for an unset clock or a wrong unit.
var plausibleTime = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// UsageSubjects reads what it can of a record that [Decoder.Usage] rejected, given
// the same arguments. It returns at least one Subject.
func (d *Decoder) UsageSubjects(value []byte, stamp, now int64) []Subject {
	now = arrival(stamp, now)
	var subjects []Subject
	add := func(category string, keys []string, moreKeys bool, at int64) {
		if moreKeys || len(keys) > mostSubjects {
			s := d.CheckSubject(Subject{Category: category}, at, now)
			s.Unnamed = false
			subjects = append(subjects, s)
			return
		}
		if len(keys) == 0 {
			keys = []string{""}
		}
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			subjects = append(subjects, d.CheckSubject(Subject{Category: category, Key: key}, at, now))
		}
	}
	for _, object := range objectsIn(value) {
		fields := damagedObject{object, &d.usageLayout, !tooDeep(bytesOf(object.Raw)) && gjson.Valid(object.Raw)}
		category, at := fields.text(usageCategory), fields.time(d, usageTime)
		if fields.lacks(usageCategory) {
			category = DefaultCategory
		}
		if fields.lacks(usageTime) {
			at = stamp
		}
		keys, moreKeys := fields.keys()
		add(category, keys, moreKeys, at)
	}
	if event := new(UsageEvent); subjects == nil && unmarshalBody(value, event) {
		var keys []string
		if event.Key != "" {
			keys = append(keys, event.Key)
		}
		for key := range event.Counts {
			keys = append(keys, key)
		}
		for key := range event.Gauges {
			keys = append(keys, key)
		}
		if len(keys) > 0 {
			add(cmp.Or(event.Category, DefaultCategory), keys, false, protobufTimeOr(event.Time, stamp))
		}
	}
	return d.boundSubjects(subjects, false, now)
}

// ReadingSubjects is [Decoder.UsageSubjects] for a record that [Decoder.Reading] rejected.
func (d *Decoder) ReadingSubjects(value []byte, stamp, now int64) []Subject {
	now = arrival(stamp, now)
	var subjects []Subject
	for _, object := range objectsIn(value) {
		fields := damagedObject{object, &d.readingLayout, !tooDeep(bytesOf(object.Raw)) && gjson.Valid(object.Raw)}
		s := Subject{IsReading: true, Site: fields.text(readingSite), Meter: fields.text(readingMeter), Address: fields.text(readingAddress)}
		subjects = append(subjects, d.CheckSubject(s, fields.time(d, readingTime), now))
	}
	if m := new(MeterReading); subjects == nil && unmarshalBody(value, m) {
		s := Subject{IsReading: true, Site: m.Site, Meter: m.Meter, Address: m.Address}
		subjects = append(subjects, d.CheckSubject(s, protobufTimeOr(m.Time, 0), now))
	}
	return d.boundSubjects(subjects, true, now)
}

// CheckSubject completes a Subject that has only its kind and names. at is the
// record's time, or 0 if it could not be read, and now is that of its arrival.
func (d *Decoder) CheckSubject(s Subject, at, now int64) Subject {
	if CheckCategory(s.Category) != nil {
		s.Category = ""
	}
	for _, name := range []*string{&s.Category, &s.Key, &s.Site, &s.Meter, &s.Address} {
		if len(*name) > longestSubjectName || !utf8.ValidString(*name) {
			*name = ""
		}
		*name = strings.Clone(*name)
	}
	s.Unnamed = s.Key+s.Site+s.Meter+s.Address == ""

	oldest := d.earliest
	if days := d.rules.ReadingRetentionDays; s.IsReading && days > 0 {
		oldest = max(oldest, d.calendar.DayStart(d.calendar.DayOf(now)-calendar.Day(days)))
	}
	switch {
	case at < plausibleTime || at > now+d.rules.MaxFuture.Milliseconds():
		s.From, s.Until = 0, d.endOfDay(now)
	case at < oldest:
		s = Subject{IsReading: s.IsReading, Category: s.Category, Until: oldest - 1, Expired: true}
	default:
		s.From, s.Until = d.calendar.DayStart(d.calendar.DayOf(at)), d.endOfDay(at)
	}
	return s
}

func (d *Decoder) endOfDay(ms int64) int64 { return d.calendar.DayStart(d.calendar.DayOf(ms)+1) - 1 }

// boundSubjects keeps a message from flagging too much or too little.
func (d *Decoder) boundSubjects(subjects []Subject, isReading bool, now int64) []Subject {
	if len(subjects) > mostSubjects {
		return []Subject{{IsReading: isReading, Until: d.endOfDay(now)}}
	}
	if len(subjects) == 0 {
		subjects = append(subjects, d.CheckSubject(Subject{IsReading: isReading}, 0, now))
	}
	for i, s := range subjects {
		// A stray message with neither a name nor a time must not flag all of history.
		if s.Unnamed && s.From == 0 {
			subjects[i].From = d.calendar.DayStart(d.calendar.DayOf(now) - 1)
		}
	}
	return subjects
}

func unmarshalBody(value []byte, message generated) bool {
	body, isJSON, err := unwrap(value)
	return err == nil && !isJSON && Unmarshal(body, message) == nil
}

func protobufTimeOr(t *timestamppb.Timestamp, absent int64) int64 {
	if t == nil {
		return absent
	}
	ms, _ := timeFromProtobuf(t)
	return ms
}
