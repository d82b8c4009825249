package report

// rows gives each key the state that it would have if no use could have gone unseen.
func (e *Evidence) rows(s senders) []Row {
	entries := e.entries()
	rows := make([]Row, 0, max(len(entries), len(e.LastUses)))
	places := make(map[string]int, cap(rows))
	start := e.Calendar.DayStart(e.From)
	for _, entry := range entries {
		if e.Rules.Ignores(entry.Key) {
			continue
		}
		row := Row{Key: entry.Key, Groups: entry.Groups, State: Unused, LastUsed: Never}
		if !entry.Created.IsZero() && entry.Created.UnixMilli() >= start {
			row.State = New
		}
		places[entry.Key], rows = len(rows), append(rows, row)
	}
	for key, day := range e.LastUses {
		if s.filtered {
			day = e.lastSelectedUse(key)
		}
		used := day >= e.From
		place, listed := places[key]
		if !listed {
			row := Row{Key: key, State: Unused}
			if e.Catalog != nil {
				row.State = Unlisted
			}
			if e.Rules.Ignores(key) || row.State == Unlisted && !used {
				continue
			}
			place, rows = len(rows), append(rows, row)
			places[key] = place
		}
		rows[place].LastUsed = day
		if used && rows[place].State != Unlisted {
			rows[place].State = Active
		}
	}
	for _, k := range e.Counts {
		place, found := places[k.Key]
		if !found {
			continue
		}
		// Counts and last uses are read one after the other. Either proves a use.
		rows[place].Count = k.Count
		if rows[place].State != Unlisted {
			rows[place].State = Active
		}
	}
	return rows
}
