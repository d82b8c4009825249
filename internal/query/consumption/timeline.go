package consumption

import (
	"fmt"
	"slices"
)

// maxSegments bounds a timeline, and so the memory that one series takes. It is over 11 years of
// quarter-hours.
const maxSegments = 400_000

// timeline cuts a request's range wherever a period, a band or a peak's span ends. All series share it.
type timeline struct {
	// cuts bound the segments: segment i runs from cuts[i] to cuts[i+1].
	cuts     []int64
	segments []segment
	rows     []rowTime  // by period, and then by band
	spans    []peakSpan // by time, and empty unless the request has a peak
}

// segment is a stretch of time within one row, and within one of the timeline's spans.
type segment struct{ row, span int32 }

// rowTime is the time of one band in one period.
type rowTime struct {
	from, to int64 // of the period
	band     string
	length   int64
}

// peakSpan is the part of one of a peak's spans that lies in a row.
type peakSpan struct {
	start int64
	row   int32
}

// newTimeline takes nil for a tariff or a peak that the request does not have.
func newTimeline(from, to int64, steps periods, tariff *timetable, peak *periods) (*timeline, error) {
	t := &timeline{cuts: []int64{from}}
	for start := from; start < to; start = t.end() {
		if !t.addPeriod(start, min(steps.endOf(start), to), steps, tariff, peak) {
			return nil, fmt.Errorf("the range has over %d periods, spans of the peak or hours of the tariff: shorten it, or use a larger step", maxSegments)
		}
	}
	return t, nil
}

func (t *timeline) end() int64 { return t.cuts[len(t.cuts)-1] }

// addPeriod reports whether the period fits the timeline's limit.
func (t *timeline) addPeriod(from, to int64, steps periods, tariff *timetable, peak *periods) bool {
	bands := []string{""}
	if tariff != nil {
		bands = tariff.bands
	}
	// Until the period's rows are known, segments and spans hold a band in place of a row.
	firstSegment, firstSpan, lengths := len(t.segments), len(t.spans), make([]int64, len(bands))
	spanStart, spanEnd, openSpans := from, from, firstSpan
	for start, pieces := from, firstSegment; start < to; start = t.end() {
		if pieces++; pieces > maxSegments {
			return false
		}
		s, end := segment{}, to
		if tariff != nil {
			band, until := tariff.bandAt(steps.calendar, start)
			s.row, end = int32(band), min(end, until)
		}
		if peak != nil {
			if start == spanEnd {
				spanStart, spanEnd, openSpans = start, peak.endOf(start), len(t.spans)
			}
			s.span, end = t.spanIndex(peakSpan{spanStart, s.row}, openSpans), min(end, spanEnd)
		}
		lengths[s.row] += end - start
		if last := len(t.segments) - 1; last >= firstSegment && t.segments[last] == s {
			t.cuts[last+1] = end
		} else {
			t.segments, t.cuts = append(t.segments, s), append(t.cuts, end)
		}
	}
	rowOfBand := make([]int32, len(bands))
	for band, length := range lengths {
		if length > 0 {
			rowOfBand[band], t.rows = int32(len(t.rows)), append(t.rows, rowTime{from, to, bands[band], length})
		}
	}
	for i := firstSegment; i < len(t.segments); i++ {
		t.segments[i].row = rowOfBand[t.segments[i].row]
	}
	for i := firstSpan; i < len(t.spans); i++ {
		t.spans[i].row = rowOfBand[t.spans[i].row]
	}
	return true
}

// spanIndex finds a span among those from an index on, or adds it.
func (t *timeline) spanIndex(span peakSpan, from int) int32 {
	if i := slices.Index(t.spans[from:], span); i >= 0 {
		return int32(from + i)
	}
	t.spans = append(t.spans, span)
	return int32(len(t.spans) - 1)
}

// segmentAt returns the segment that holds an instant of the range. It tries a guess and the
// segment after that first.
func (t *timeline) segmentAt(ms int64, guess int) int {
	if t.cuts[guess] <= ms {
		if ms < t.cuts[guess+1] {
			return guess
		}
		if ms < t.cuts[guess+2] {
			return guess + 1
		}
	}
	next, _ := slices.BinarySearch(t.cuts, ms+1)
	return next - 1
}
