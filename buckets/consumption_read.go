package buckets

import (
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

const (
	// marginGrowth is how much further each new attempt at a measurement reads around the range.
	marginGrowth = 8
	// fieldReadings is how many readings on each side of the range say which fields a series has.
	// Every measurement looks at least as far.
	fieldReadings = consumption.Margin - 2
	// markPage is how many marks of displaced readings are read for a series at a time.
	markPage = 500
)

// measuring feeds scans to package consumption. It is safe for concurrent use.
type measuring struct {
	finder    *Finder
	window    window
	plan      *consumption.Plan
	batchSize int
	// hasMarks says that some series of the app has displaced readings.
	hasMarks bool
}

// task is the measurement of one field of one series.
type task struct {
	member *consumption.Member
	field  string
	// isGuess says that the series' fields are not known, and that it is taken to have only a value
	// of its own. hasFields says that this has proved wrong.
	isGuess, hasFields bool
	displaced          []int64 // slots
	measurement        consumption.Measurement
	isComplete         bool
}

// read measures a batch of series. Each of its steps shares its round trips among them, and most
// batches need only the first.
func (c *measuring) read(ctx context.Context, members []consumption.Member) ([]*task, error) {
	space, tasks := make([]task, len(members)), make([]*task, len(members))
	for i := range members {
		tasks[i], space[i].member, space[i].isGuess = &space[i], &members[i], true
	}
	tasks = forEachField(tasks, func(t *task) []string { return c.plan.Fields(t.member) })
	if err := c.measure(ctx, tasks); err != nil {
		return nil, err
	}
	if wrong := those(tasks, func(t *task) bool { return t.hasFields }); wrong != nil {
		fields, err := c.findFields(ctx, wrong)
		if err != nil {
			return nil, err
		}
		tasks = forEachField(tasks, func(t *task) []string { return fields[t] })
		if err := c.measure(ctx, those(tasks, func(t *task) bool { return !t.isComplete })); err != nil {
			return nil, err
		}
	}
	if !c.hasMarks {
		return tasks, nil
	}
	if err := c.findDisplaced(ctx, tasks); err != nil {
		return nil, err
	}
	return tasks, c.measure(ctx, those(tasks, func(t *task) bool { return t.displaced != nil }))
}

func those(tasks []*task, isWanted func(*task) bool) (wanted []*task) {
	for _, t := range tasks {
		if isWanted(t) {
			wanted = append(wanted, t)
		}
	}
	return wanted
}

// forEachField replaces each task for which there are fields with one for each of them.
func forEachField(tasks []*task, fieldsOf func(*task) []string) []*task {
	all := make([]*task, 0, len(tasks))
	for _, t := range tasks {
		all = append(all, t)
		for i, field := range fieldsOf(t) {
			if i == 0 {
				*t = task{member: t.member, field: field}
			} else {
				all = append(all, &task{member: t.member, field: field})
			}
		}
	}
	return all
}

// measure completes each task, unless its guess proves wrong.
func (c *measuring) measure(ctx context.Context, all []*task) error {
	for tasks := range slices.Chunk(all, c.batchSize) {
		batch := c.plan.NewBatch(len(tasks))
		for margin := consumption.Margin; tasks != nil; margin *= marginGrowth {
			for _, t := range tasks {
				batch.Start(&t.measurement, t.member, t.field, margin)
				for _, slot := range t.displaced {
					t.measurement.AddDisplaced(c.finder.layout.SlotStart(slot), c.finder.layout.SlotStart(slot+1)-1)
				}
				t.isComplete = t.member.IsUnreported && t.measurement.Finish()
			}
			if err := c.attempt(ctx, those(tasks, func(t *task) bool { return !t.isComplete }), margin); err != nil {
				return err
			}
			tasks = those(tasks, func(t *task) bool { return !t.isComplete && !t.hasFields })
		}
	}
	return nil
}

// attempt gives new measurements the readings of the range, and a margin of those around it.
func (c *measuring) attempt(ctx context.Context, tasks []*task, margin int) error {
	names, reach := make([]string, len(tasks)), int64(0)
	for i, t := range tasks {
		names[i], reach = t.member.Name, max(reach, t.member.Reach())
	}
	f, slots := c.finder, min(margin, readings.SoloSlots/8)
	earlier, onward, err := f.around(ctx, names, f.windowOf(c.window.from-reach, c.window.to, ""), slots)
	if err != nil {
		return err
	}
	err = f.together(ctx, earlier, slots, func(i int) error { return tasks[i].deliver(ctx, earlier[i], tasks[i].measurement.AddEarlier) })
	if err != nil {
		return err
	}
	// A measurement is finished as soon as it can be, since that frees its readings.
	isFinished := make([]bool, len(tasks))
	finish := func(i int) {
		if t := tasks[i]; !isFinished[i] && onward[i].Done() {
			isFinished[i], t.isComplete = true, t.measurement.Finish() && !t.hasFields
		}
	}
	err = f.together(ctx, onward, slots, func(i int) error {
		defer finish(i)
		return tasks[i].deliver(ctx, onward[i], tasks[i].measurement.Add)
	})
	for i := range tasks {
		finish(i)
	}
	return err
}

func (t *task) deliver(ctx context.Context, scan *readings.Scan, take func(*format.Run) bool) error {
	if !t.isGuess {
		return scan.DeliverRuns(ctx, t.field, take)
	}
	hasFields, err := scan.DeliverPlainRuns(ctx, take)
	t.hasFields = t.hasFields || hasFields
	return err
}

// findFields returns the fields that each task's series has in the range and just around it.
func (c *measuring) findFields(ctx context.Context, tasks []*task) (map[*task][]string, error) {
	names, fields := make([]string, len(tasks)), map[*task][]string{}
	for i, t := range tasks {
		names[i] = t.member.Name
	}
	earlier, onward, err := c.finder.around(ctx, names, c.window, fieldReadings)
	if err != nil {
		return nil, err
	}
	scans := append(earlier, onward...)
	outside, found := make([]int, len(scans)), make([]Description, len(tasks))
	err = c.finder.together(ctx, scans, fieldReadings, func(i int) error {
		d := &found[i%len(tasks)]
		var known []string
		return scans[i].DeliverFields(ctx, func(time int64, hasValue bool, names []string) bool {
			if hasValue {
				d.addField("")
			}
			if !slices.Equal(names, known) {
				for _, name := range names {
					d.addField(name)
				}
				known = names
			}
			if time < c.window.from || time >= c.window.to {
				outside[i]++
			}
			return outside[i] < fieldReadings
		})
	})
	for i, t := range tasks {
		if fields[t] = found[i].Fields; fields[t] == nil {
			fields[t] = []string{""}
		}
	}
	return fields, err
}

// findDisplaced gives each complete task the slots near its readings that have lost one.
func (c *measuring) findDisplaced(ctx context.Context, tasks []*task) error {
	l := c.finder.layout
	var ranges []readings.SlotRange
	for _, t := range tasks {
		from, until := t.measurement.Extent()
		r := readings.SlotRange{Series: t.member.Name, Low: l.SlotOf(from), High: l.SlotOf(until)}
		if last := len(ranges) - 1; last >= 0 && ranges[last].Series == r.Series {
			ranges[last].Low, ranges[last].High = min(ranges[last].Low, r.Low), max(ranges[last].High, r.High)
		} else {
			ranges = append(ranges, r)
		}
	}
	slots := map[string][]int64{}
	for len(ranges) > 0 {
		marks, err := c.finder.reader.MarksIn(ctx, ranges, markPage)
		if err != nil {
			return err
		}
		counts, lastBucket := map[string]int{}, map[string]int64{}
		for _, m := range marks {
			slots[m.Series], counts[m.Series], lastBucket[m.Series] = append(slots[m.Series], m.Slots...), counts[m.Series]+1, m.Number
		}
		ranges = slices.DeleteFunc(ranges, func(r readings.SlotRange) bool { return counts[r.Series] < markPage })
		for i, r := range ranges {
			ranges[i].Low = l.SlotAt(format.Place{Bucket: lastBucket[r.Series]})
		}
	}
	for _, t := range tasks {
		t.displaced = slices.Compact(slices.Sorted(slices.Values(slots[t.member.Name])))
	}
	return nil
}
