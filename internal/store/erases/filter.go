package erases

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
)

// filterBuckets returns buckets without their erased readings. It changes none of them.
func (s *Set) filterBuckets(l *format.Layout, buckets []*change.Bucket) []*change.Bucket {
	kept := make([]*change.Bucket, 0, len(buckets))
	for _, b := range buckets {
		until, erased := s.Until(b.Series)
		if !erased || b.Number > l.BucketOf(until) {
			kept = append(kept, b)
			continue
		}
		later, found := &change.Bucket{Series: b.Series, Number: b.Number, New: b.New, Finished: b.Finished}, false
		for index, e := range b.All() {
			if l.SlotStart(l.SlotAt(format.Place{Bucket: b.Number, Index: index}))+e.Offset() > until {
				later.Add(index, []byte(e))
				found = true
			}
		}
		if found {
			kept = append(kept, later)
		}
	}
	return kept
}

// filterRejections returns a copy of a shard's changes whose rejections name no erased data.
func (s *Set) filterRejections(changes *change.Shard) *change.Shard {
	filtered := *changes
	filtered.Rejects, filtered.Omissions = nil, map[change.Omission]int64{}
	for _, r := range changes.Rejects {
		filtered.Rejects = append(filtered.Rejects, s.Redact(r))
	}
	for o, records := range changes.Omissions {
		if until, touched := s.touches(o.Scope); touched {
			// An omission knows only its record's day. A record that was sent after the
			// erase may be a later reading, whose loss must still be reported.
			if changes.Arrivals[o] <= until || o.Until <= until {
				continue
			}
			o.From = until + 1
		}
		filtered.Omissions[o] += records
	}
	return &filtered
}

// touches reports whether a scope names an erased series and reaches into its erased time.
func (s *Set) touches(scope change.Scope) (until int64, touched bool) {
	if scope.Kind != change.Readings {
		return 0, false
	}
	until, erased := s.Until(string(format.AppendName(nil, scope.Site, scope.Meter, scope.Address)))
	return until, erased && scope.From <= until
}

// Erases reports whether a stored omission is to be removed.
func (s *Set) Erases(o change.Omission) bool {
	_, touched := s.touches(o.Scope)
	return touched
}

// quotedText matches the users' text in a rejection's message. A message that was cut short
// may lack the closing quote.
var quotedText = regexp.MustCompile(`"(?:[^"\\]|\\.)*(?:"|\\?$)`)

// Redact returns a rejection without the record's own text, if that may be an erased series'.
// That includes an earlier record whose site could not be read, since its text may still show one.
func (s *Set) Redact(r change.Reject) change.Reject {
	mayBeErased := func(scope change.Scope) bool {
		_, touched := s.touches(scope)
		return touched || scope.Kind == change.Readings && scope.Site == "" && scope.From <= s.latest
	}
	if s.Len() == 0 || r.About != nil && !slices.ContainsFunc(r.About, mayBeErased) {
		return r
	}
	r.About, r.Message = nil, quotedText.ReplaceAllLiteralString(r.Message, "(erased)")
	if strings.Trim(r.Offset, "-0123456789") != "" {
		r.Offset = "0" // a row's key can hold a name
	}
	return r
}
