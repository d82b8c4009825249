package format

import "fmt"

// maxBlockTime bounds the times in a block on both sides, so that no sum of them overflows.
const maxBlockTime = 1 << 52

// timeUnits are the units in which a head counts: millisecond, second, minute, hour and day.
var timeUnits = [...]int64{1, 1000, 60_000, 3_600_000, 86_400_000}

// blockHead describes the times of a block, or of some of its frames. The times lie on a grid
// of equal steps, and slack counts the points of that grid that have no entry. So regular
// times have no slack, and need no column.
type blockHead struct {
	first int64
	step  int64
	count int
	slack uint64
}

func headOf(entries []Entry) blockHead {
	count := len(entries)
	if count == 0 || count > MaxBlockEntries {
		panic(fmt.Sprintf("format: a block holds 1 to %d entries, not %d", MaxBlockEntries, count))
	}
	if entries[0].Time < -maxBlockTime || entries[count-1].Time > maxBlockTime {
		panic("format: the times in a block must lie within ±2^52")
	}
	var step int64
	for i := 1; i < count; i++ {
		if entries[i].Time <= entries[i-1].Time {
			panic("format: the times in a block must rise strictly")
		}
		// Euclid's algorithm keeps step the greatest common divisor of the gaps.
		for gap := entries[i].Time - entries[i-1].Time; gap != step && gap != 0 && step != 1; {
			step, gap = gap, step%gap
		}
	}
	head := blockHead{first: entries[0].Time, step: max(step, 1), count: count}
	head.slack = head.slackOf(entries)
	return head
}

// slackOf counts the empty points of the grid between the first and the last of entries.
func (h blockHead) slackOf(entries []Entry) uint64 {
	gaps := len(entries) - 1
	return uint64((entries[gaps].Time-entries[0].Time)/h.step - int64(gaps))
}

func (h blockHead) last() int64 { return h.first + (int64(h.count-1)+int64(h.slack))*h.step }

func (h blockHead) write(w *bitWriter) {
	w.number(uint64(h.count - 1))
	w.signed(writeUnit(w, h.first))
	w.number(uint64(writeUnit(w, h.step)))
	w.number(h.slack)
}

// writeUnit writes the largest unit that divides milliseconds, and returns the quotient.
func writeUnit(w *bitWriter, milliseconds int64) int64 {
	unit := len(timeUnits) - 1
	for milliseconds%timeUnits[unit] != 0 {
		unit--
	}
	w.bounded(uint64(unit), uint64(len(timeUnits)-1))
	return milliseconds / timeUnits[unit]
}

func readUnit(r *bitReader) int64 { return timeUnits[r.bounded(uint64(len(timeUnits)-1))] }

func readHead(r *bitReader) (h blockHead) {
	h.count = int(r.atMost(MaxBlockEntries-1)) + 1
	unit := readUnit(r)
	h.first = unzigzag(r.atMost(uint64(maxBlockTime/unit*2))) * unit
	unit = readUnit(r)
	h.step = int64(r.atMost(uint64(2*maxBlockTime/unit))) * unit
	h.slack = r.atMost(2 * maxBlockTime)
	if h.step == 0 || int64(h.count-1)+int64(h.slack) > (maxBlockTime-h.first)/h.step {
		r.fail()
	}
	return h
}

// writeTimes writes the gaps between entries, in steps, if their frame has slack.
func writeTimes(w *bitWriter, entries []Entry, step int64, slack uint64) {
	if slack == 0 {
		return
	}
	var gaps [frameEntries]int64
	var previous, steps int64
	for i := 1; i < len(entries); i++ {
		if gap := entries[i].Time - entries[i-1].Time; gap != previous {
			previous, steps = gap, gap/step
		}
		gaps[i-1] = steps
	}
	writeColumn(w, gaps[:len(entries)-1])
}

// readTimes fills times with those of a frame. Only the final frame must use all its slack,
// since that of any other includes the gap before the next frame.
func readTimes(r *bitReader, times []int64, frame blockHead, final bool) {
	if frame.slack == 0 {
		time := frame.first
		for i := range times {
			times[i] = time
			time += frame.step
		}
		return
	}
	times[0] = frame.first
	readColumn(r, times[1:])
	slack := frame.slack
	for i := 1; i < len(times); i++ {
		skipped := uint64(times[i] - 1)
		if skipped > slack {
			r.fail()
			return
		}
		slack -= skipped
		times[i] = times[i-1] + times[i]*frame.step
	}
	if final && slack != 0 {
		r.fail()
	}
}
