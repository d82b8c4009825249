package buckets

import (
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// around fetches the start of each series' window and, if that is all of it, about margin readings
// after it. The onward scans run from the window's start to the series' end, and the earlier ones
// run backward from just before it.
func (f *Finder) around(ctx context.Context, names []string, w window, margin int) (earlier, onward []*readings.Scan, err error) {
	return f.reader.Around(ctx, names, readings.Range{
		From: w.from, To: w.to, Earliest: minTime.UnixMilli(), Latest: maxTime.UnixMilli() - 1, Slots: w.slots(), Margin: margin,
	})
}

// runsBack reads backward scans together, each until take refuses more of it. It begins with so
// many slots of each.
func (f *Finder) runsBack(ctx context.Context, earlier []*readings.Scan, field string, slots int, take func(series int, run *format.Run) bool) error {
	return f.together(ctx, earlier, slots, func(i int) error {
		return earlier[i].DeliverRuns(ctx, field, func(run *format.Run) bool { return take(i, run) })
	})
}

// lookBack reads a window of all the series together, latest first, each until take refuses
// more of it.
func (f *Finder) lookBack(ctx context.Context, names []string, w window, slots int, take func(series int, r *readings.Reading) bool) error {
	scans := f.scanBackward("", w).ForEach(names)
	return f.together(ctx, scans, slots, func(i int) error {
		return scans[i].Deliver(ctx, func(r *readings.Reading) bool { return take(i, r) })
	})
}

// together delivers and fetches for scans until all are done, in round trips that they share.
func (f *Finder) together(ctx context.Context, scans []*readings.Scan, slots int, deliver func(series int) error) error {
	pending := slices.Clone(scans)
	for round := 0; ; round++ {
		for i, scan := range scans {
			if scan.Fetched() == 0 {
				continue
			}
			if err := deliver(i); err != nil {
				return err
			}
		}
		if pending = slices.DeleteFunc(pending, (*readings.Scan).Done); len(pending) == 0 {
			return nil
		}
		if round > 0 {
			slots = min(2*slots, max(batchSlots/len(pending), 1), readings.SoloSlots)
		}
		if err := f.reader.Fetch(ctx, slots, pending...); err != nil {
			return err
		}
	}
}
