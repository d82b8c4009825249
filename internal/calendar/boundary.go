package calendar

// Boundaries returns the boundaries of a slot on the local clock that lie around
// ms, with before <= ms < after. Slots of a fixed length are stored on the UTC
// grid, but meters report by the local clock: at 00:00, 06:00 and so on for 6h.
// A clock time that occurs twice is two boundaries, and one that the clocks skip
// is a boundary at the instant of the jump.
func (c *Calendar) Boundaries(s Slot, ms int64) (before, after int64) {
	if s.IsCalendar() {
		slot := c.SlotOf(s, ms)
		return c.SlotStart(s, slot), c.SlotStart(s, slot+1)
	}
	shift := cyclesPastTable(ms) * cycle
	ms -= shift
	// floor returns the last boundary up to t, were span i's offset to hold for ever.
	floor := func(i int, t int64) int64 {
		offset := c.spans[i].offset + shift
		return floorDiv(t+offset, s.ms)*s.ms - offset
	}
	// skips reports whether the clocks jump over a boundary as span i starts.
	skips := func(i int) bool {
		start := c.spans[i].start
		return floor(i-1, start-1)+s.ms+c.spans[i-1].offset < start+c.spans[i].offset
	}

	here := c.spanAt(ms)
	before = floor(here, ms)
	after = before + s.ms
	for i := here; before < c.spans[i].start; i-- {
		before = floor(i-1, c.spans[i].start-1)
		if skips(i) {
			before = c.spans[i].start
			break
		}
	}
	for i := here + 1; i < len(c.spans) && after >= c.spans[i].start; i++ {
		after = floor(i, c.spans[i].start-1) + s.ms
		if skips(i) {
			after = c.spans[i].start
			break
		}
	}
	return before + shift, after + shift
}

// NearestBoundary returns the nearer of the Boundaries around ms, or the later in a tie.
func (c *Calendar) NearestBoundary(s Slot, ms int64) int64 {
	before, after := c.Boundaries(s, ms)
	if after-ms <= ms-before {
		return after
	}
	return before
}
