package rows

import (
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"time"

	"github.com/tallymeter/tallymeter/schema"
)

// comparedRows is how many of a file's first readings are all compared with each other.
const comparedRows = 50_000

// SharedTimes notices readings of one series and time that differ, which mostly means that a
// column of the series' name is not mapped. To stay small and fast, it compares a later reading only
// with the one before it, and with those at the file's first time. The zero value is ready.
type SharedTimes struct {
	Count int64

	seen      map[uint64]seenReading // by series and time
	rows      int64
	firstTime int64
	last      seenReading
	lastTime  int64
	lastName  []byte
	text      []byte

	lines    [2]int
	atMillis int64
}

type seenReading struct {
	value  schema.Decimal
	values uint64 // a hash of the named values
	line   int
}

var sharedSeed = maphash.MakeSeed()

// Add takes a file's readings in order.
func (s *SharedTimes) Add(r *schema.Reading, line int) {
	if r.Erase {
		s.lastName = s.lastName[:0]
		return
	}
	if s.rows++; s.rows == 1 {
		s.seen, s.firstTime = map[uint64]seenReading{}, r.Time
	}
	this := seenReading{value: r.Value, line: line}
	for _, field := range r.Values {
		coefficient, exponent, _ := field.Value.Parts()
		this.values = (this.values*31+uint64(coefficient))*31 + uint64(exponent)
	}
	s.text = append(append(append(append(append(s.text[:0], r.Site...), 0xff), r.Meter...), 0xff), r.Address...)
	earlier, found := s.last, r.Time == s.lastTime && string(s.text) == string(s.lastName)
	s.last, s.lastTime, s.lastName, s.text = this, r.Time, s.text, s.lastName
	if !found && (s.rows <= comparedRows || r.Time == s.firstTime) {
		s.text = binary.AppendVarint(append(s.text[:0], s.lastName...), r.Time)
		key := maphash.Bytes(sharedSeed, s.text)
		if earlier, found = s.seen[key]; len(s.seen) < 2*comparedRows {
			s.seen[key] = this
		}
	}
	if found && (earlier.values != this.values || earlier.value.Cmp(this.value) != 0) {
		if s.Count++; s.Count == 1 {
			s.lines, s.atMillis = [2]int{earlier.line, line}, r.Time
		}
	}
}

// Warning is a sentence for the user, or is empty if no readings differed.
func (s *SharedTimes) Warning(zone *time.Location) string {
	if s.Count == 0 {
		return ""
	}
	return fmt.Sprintf("different values share a time in one series, and only the last of them is kept: this happens at least %d times, first on the lines %d and %d, at %s. "+
		"If they measure different things, add the column that tells them apart to columns.meter, or choose rows with only",
		s.Count, s.lines[0], s.lines[1], time.UnixMilli(s.atMillis).In(zone).Format(time.RFC3339))
}
