package schema

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tallymeter/tallymeter/internal/calendar"
)

// Subject names the keys or series, and the days, that a rejected record seems to be about.
// Answers about that data can then say that they lack a record. An empty name could not be
// read, and stands for every name.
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
	// maxSubjects is the most keys or series that are named for one record.
	maxSubjects = 100
	// maxSubjectNameBytes leaves room for a name that was rejected as too long.
	maxSubjectNameBytes = 4 * MaxKeyBytes
)

// plausibleLead is how far ahead of its arrival a rejected record's time may still be the true one.
const plausibleLead = 31 * 24 * time.Hour

// earliestPlausibleTime separates real times from those of an unset clock or a wrong unit.
var earliestPlausibleTime = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// UsageSubjects returns what a record that [Decoder.Usage] rejected seems to be about. It
// takes the same arguments, and returns at least one Subject.
func (d *Decoder) UsageSubjects(value []byte, stamp, now int64) []Subject {
	now = arrivalTime(stamp, now)
	var subjects []Subject
	add := func(category string, keys []string, moreKeys bool, at int64) {
		if moreKeys || len(keys) > maxSubjects {
			s := d.CompleteSubject(Subject{Category: category}, at, now)
			s.Unnamed = false
			subjects = append(subjects, s)
			return
		}
		if len(keys) == 0 {
			keys = []string{""}
		}
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			subjects = append(subjects, d.CompleteSubject(Subject{Category: category, Key: key}, at, now))
		}
	}
	for _, object := range objectsIn(value) {
		fields := newDamagedObject(object, &d.usageMapping)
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
	return d.limitSubjects(subjects, false, now)
}

// ReadingSubjects is [Decoder.UsageSubjects] for a record that [Decoder.Reading] rejected.
func (d *Decoder) ReadingSubjects(value []byte, stamp, now int64) []Subject {
	now = arrivalTime(stamp, now)
	var subjects []Subject
	for _, object := range objectsIn(value) {
		fields := newDamagedObject(object, &d.readingMapping)
		s := Subject{IsReading: true, Site: fields.text(readingSite), Meter: fields.text(readingMeter), Address: fields.text(readingAddress)}
		subjects = append(subjects, d.CompleteSubject(s, fields.time(d, readingTime), now))
	}
	if m := new(MeterReading); subjects == nil && unmarshalBody(value, m) {
		s := Subject{IsReading: true, Site: m.Site, Meter: m.Meter, Address: m.Address}
		subjects = append(subjects, d.CompleteSubject(s, protobufTimeOr(m.Time, 0), now))
	}
	return d.limitSubjects(subjects, true, now)
}

// CompleteSubject takes a Subject that has only its kind and names. It clears the names that
// are invalid, and fills in the other fields. at is the record's time, or 0 if that could not
// be read, and now is the time of its arrival.
func (d *Decoder) CompleteSubject(s Subject, at, now int64) Subject {
	if CheckCategory(s.Category) != nil {
		s.Category = ""
	}
	for _, name := range []*string{&s.Category, &s.Key, &s.Site, &s.Meter, &s.Address} {
		if len(*name) > maxSubjectNameBytes || !utf8.ValidString(*name) {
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
	case at < earliestPlausibleTime || at > now+d.rules.MaxFuture.Milliseconds():
		s.From, s.Until = 0, d.endOfDay(now)
		if at > now && at < now+plausibleLead.Milliseconds() {
			s.Until = d.endOfDay(at)
		}
	case at < oldest:
		s = Subject{IsReading: s.IsReading, Category: s.Category, Until: oldest - 1, Expired: true}
	default:
		s.From, s.Until = d.calendar.DayStart(d.calendar.DayOf(at)), d.endOfDay(at)
	}
	return s
}

func (d *Decoder) endOfDay(ms int64) int64 { return d.calendar.DayStart(d.calendar.DayOf(ms)+1) - 1 }

// limitSubjects makes sure that a record has at least one subject, and replaces too many
// subjects with a single one that covers everything.
func (d *Decoder) limitSubjects(subjects []Subject, isReading bool, now int64) []Subject {
	if len(subjects) > maxSubjects {
		return []Subject{{IsReading: isReading, Until: d.endOfDay(now)}}
	}
	if len(subjects) == 0 {
		subjects = append(subjects, d.CompleteSubject(Subject{IsReading: isReading}, 0, now))
	}
	for i, s := range subjects {
		// A stray message with neither a name nor a time must not flag all of history.
		if s.Unnamed && s.From == 0 {
			subjects[i].From = d.calendar.DayStart(d.calendar.DayOf(now) - 1)
		}
	}
	return subjects
}

func unmarshalBody(value []byte, message generatedMessage) bool {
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
