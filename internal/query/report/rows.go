package report

import "github.com/tallymeter/tallymeter/internal/calendar"

// rows gives each key the state that it would have if no use could have gone unseen.
func (e *Evidence) rows(s senders) []Row {
	entries := e.entries()
	rows := make([]Row, 0, max(len(entries), e.LastUses.Len()))
	// withUses adds a key's last use and its count to its row, and reports whether they show a
	// use in the window. They are read one after the other, so either proves it.
	withUses := func(row *Row, last calendar.Day) (used bool) {
		if s.filtered {
			last = e.lastSelectedUse(row.Key)
		}
		row.LastUsed = last
		row.Count, _ = e.Counts.Get(row.Key)
		return last >= e.From || !row.Count.IsZero()
	}
	start := e.Calendar.DayStart(e.From)
	for _, entry := range entries {
		if e.Rules.Ignores(entry.Key) {
			continue
		}
		row := Row{Key: entry.Key, Groups: entry.Groups, State: Unused}
		last, known := e.LastUses.Get(entry.Key)
		if !known {
			last = Never
		}
		if withUses(&row, last) {
			row.State = Active
		} else if !entry.Created.IsZero() && entry.Created.UnixMilli() >= start {
			row.State = New
		}
		rows = append(rows, row)
	}
	for key, last := range e.LastUses.All() {
		if e.entry(key) != nil || e.Rules.Ignores(key) {
			continue
		}
		row := Row{Key: key, State: Unused}
		switch used := withUses(&row, last); {
		case e.Catalog != nil && row.LastUsed < e.From:
			continue
		case e.Catalog != nil:
			row.State = Unlisted
		case used:
			row.State = Active
		}
		rows = append(rows, row)
	}
	return rows
}
