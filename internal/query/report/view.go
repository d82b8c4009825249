package report

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// View selects and orders rows. The zero value is all, longest unused first.
type View struct {
	States []State  // any of these, unless empty
	Groups []string // likewise; "" is no group
	Prefix string
	// Search is part of a key, in any letter case.
	Search string
	// Sort is one of Sorts, or "".
	Sort string
}

// Sorts are the orders of a view. A minus reverses one, and ties go by key.
var Sorts = []string{"last_used", "-last_used", "key", "-key", "count", "-count", "group", "-group", "state", "-state"}

// Group returns the first of the row's groups, or "".
func (r Row) Group() string {
	if len(r.Groups) == 0 {
		return ""
	}
	return r.Groups[0]
}

// Apply returns the first top selected rows in order, or with 0 all, and how many are selected.
func (v View) Apply(rows []Row, top int) (first []Row, selected int) {
	compare := v.order()
	sortAndTrim := func() {
		slices.SortFunc(first, compare)
		if top > 0 {
			first = first[:min(top, len(first))]
		}
	}
	full := false // once true, a row is kept only if it comes before first[top-1]
	for row := range v.inAnyState(rows) {
		if len(v.States) > 0 && !slices.Contains(v.States, row.State) {
			continue
		}
		selected++
		if full && compare(row, first[top-1]) > 0 {
			continue
		}
		first = append(first, row)
		if top > 0 && len(first)/2 >= top {
			sortAndTrim()
			full = true
		}
	}
	sortAndTrim()
	return first, selected
}

// CountByState returns how many rows the view would select for each state that it could ask for.
func (v View) CountByState(rows []Row) map[State]int {
	counts := map[State]int{}
	for _, state := range States {
		counts[state] = 0
	}
	for row := range v.inAnyState(rows) {
		counts[row.State]++
	}
	return counts
}

// inAnyState yields the rows that pass every filter but States.
func (v View) inAnyState(rows []Row) iter.Seq[Row] {
	search := strings.ToLower(v.Search)
	return func(yield func(Row) bool) {
		for _, row := range rows {
			if len(v.Groups) > 0 {
				// A key of several groups is shown in the one that was asked for.
				i := slices.IndexFunc(row.Groups, func(g string) bool { return slices.Contains(v.Groups, g) })
				if i < 0 && !slices.Contains(v.Groups, row.Group()) {
					continue
				}
				row.Groups = row.Groups[max(i, 0):]
			}
			if strings.HasPrefix(row.Key, v.Prefix) && (search == "" || strings.Contains(strings.ToLower(row.Key), search)) && !yield(row) {
				return
			}
		}
	}
}

func (v View) order() func(a, b Row) int {
	column, reversed := strings.CutPrefix(v.Sort, "-")
	compare := orders[cmp.Or(column, "last_used")]
	return func(a, b Row) int {
		switch order := compare(a, b); {
		case order == 0:
			return strings.Compare(a.Key, b.Key)
		case reversed:
			return -order
		default:
			return order
		}
	}
}

var orders = map[string]func(a, b Row) int{
	"last_used": func(a, b Row) int { return cmp.Compare(a.LastUsed, b.LastUsed) },
	"key":       func(a, b Row) int { return strings.Compare(a.Key, b.Key) },
	"count":     func(a, b Row) int { return a.Count.Cmp(b.Count) },
	"group":     func(a, b Row) int { return strings.Compare(a.Group(), b.Group()) },
	"state":     func(a, b Row) int { return cmp.Compare(a.State, b.State) },
}
