package meters

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/schema"
)

// The columns that are not labels, as indexes of ownColumns.
const (
	siteColumn = iota
	meterColumn
	addressColumn
	typeColumn
	multiplierColumn
	fromColumn
	untilColumn
)

var ownColumns = [...]string{"site", "meter", "address", "type", "multiplier", "from", "until"}

// builder makes a Fleet of a table's rows.
type builder struct {
	types    map[string]consumption.Type
	calendar *calendar.Calendar
	spelling *rows.Spelling
	place    string // as in table

	columns  [len(ownColumns)]int // their places in a row, or -1
	labels   []labelColumn
	catalog  consumption.Catalog
	listed   map[consumption.Series]listing
	problems []problem
}

func newFleet(t *table, types map[string]consumption.Type, days *calendar.Calendar) (Fleet, error) {
	b := &builder{types: types, calendar: days, spelling: rows.NewSpelling(t.separator, time.Now()), place: t.place}
	if err := b.findColumns(t.header); err != nil {
		return Fleet{}, err
	}
	for _, r := range t.rows {
		b.spelling.AddNumber(b.cell(r, multiplierColumn))
		b.spelling.AddTime(b.cell(r, fromColumn))
		b.spelling.AddTime(b.cell(r, untilColumn))
	}
	for _, r := range t.rows {
		b.add(r)
	}
	return b.fleet()
}

type labelColumn struct {
	name   string
	index  int
	values map[string]string // lets the rows share one copy of each
}

// listing is where a series was first listed: in the catalog's entries, and in the table.
type listing struct{ entry, number int }

func (b *builder) findColumns(names []string) error {
	b.listed = map[consumption.Series]listing{}
	for i := range b.columns {
		b.columns[i] = -1
	}
	for i, name := range names {
		switch own := slices.Index(ownColumns[:], strings.ToLower(name)); {
		case name == "":
		case slices.ContainsFunc(names[:i], func(other string) bool { return strings.EqualFold(name, other) }):
			return fmt.Errorf("there are two columns named %.80q: rename or remove one", name)
		case own >= 0:
			b.columns[own] = i
		default:
			b.labels = append(b.labels, labelColumn{name, i, map[string]string{}})
		}
	}
	c := &b.catalog
	c.HasSite, c.HasMeter, c.HasAddress = b.columns[siteColumn] >= 0, b.columns[meterColumn] >= 0, b.columns[addressColumn] >= 0
	if !c.HasSite && !c.HasMeter && !c.HasAddress {
		return fmt.Errorf("a column must be named site, meter or address, but the columns are %.40q", names[:min(len(names), 20)])
	}
	if i := slices.IndexFunc(names, likeMultiplier.MatchString); i >= 0 && b.columns[multiplierColumn] < 0 {
		return fmt.Errorf("the column %.80q would be a label, and would multiply nothing: name it multiplier, or give it a name without that word", names[i])
	}
	return nil
}

// likeMultiplier matches headings such as "Multiplier (CT)" and "multipler".
var likeMultiplier = regexp.MustCompile(`(?i)multi?pl[iy]?er`)

func (b *builder) cell(r row, column int) string {
	if b.columns[column] < 0 {
		return ""
	}
	return r.cells[b.columns[column]]
}

// add keeps what is sound of a bad row, so that its series still appear, with a caveat.
func (b *builder) add(r row) {
	number, cell := r.number, func(column int) string { return b.cell(r, column) }
	series := consumption.Series{Site: cell(siteColumn), Meter: cell(meterColumn), Address: cell(addressColumn)}
	if series == (consumption.Series{}) {
		b.note(number, problem{}, "names no site, meter or address, and is ignored")
		return
	}
	entry, faults := b.entry(series, cell)
	for _, fault := range faults {
		b.note(number, problem{series: series}, fault)
	}
	entry.Labels = make(map[string]string, len(b.labels))
	for _, label := range b.labels {
		value := r.cells[label.index]
		if _, known := label.values[value]; !known {
			label.values[value] = value
		}
		entry.Labels[label.name] = label.values[value]
	}
	first, isListed := b.listed[series]
	if !isListed {
		b.listed[series] = listing{len(b.catalog.Entries), number}
		b.catalog.Entries = append(b.catalog.Entries, entry)
	} else if column := differingColumn(&b.catalog.Entries[first.entry], &entry); column != "" {
		b.note(number, problem{series: series, isConflict: true},
			fmt.Sprintf("has another %s than the earlier row for it (number %d), which is the one used: keep one of the two", column, first.number))
	}
}

func (b *builder) entry(s consumption.Series, cell func(column int) string) (e consumption.Entry, faults []string) {
	e = consumption.Entry{Site: s.Site, Meter: s.Meter, Address: s.Address}
	if _, known := b.types[cell(typeColumn)]; known {
		e.Type = cell(typeColumn)
	} else if cell(typeColumn) != "" {
		faults = append(faults, fmt.Sprintf("has the type %.80q, which is not in readings.types", cell(typeColumn)))
	}
	if text := cell(multiplierColumn); text != "" {
		switch multiplier, err := b.spelling.Number(text); {
		case errors.Is(err, rows.ErrAmbiguous):
			faults = append(faults, fmt.Sprintf("has the multiplier %.80q, whose mark may be decimal or may group thousands: write it as in 1000 or 1.1250", text))
		case err != nil || multiplier.Sign() == 0:
			faults = append(faults, fmt.Sprintf("has the multiplier %.80q, which is not a number other than 0, such as 40 or 0.001", text))
		default:
			e.Multiplier = multiplier
		}
	}
	date := func(column int, daysLater calendar.Day) time.Time {
		start, err := b.dayStart(cell(column), daysLater)
		if errors.Is(err, rows.ErrAmbiguous) {
			faults = append(faults, fmt.Sprintf("has %.80q as its %s, which can be two dates: write it as in 2026-03-08", cell(column), ownColumns[column]))
		} else if err != nil {
			faults = append(faults, fmt.Sprintf("has %.80q as its %s, which is not a date such as 2026-03-08", cell(column), ownColumns[column]))
		}
		return start
	}
	e.From, e.Until = date(fromColumn, 0), date(untilColumn, 1)
	if !e.From.IsZero() && !e.Until.IsZero() && !e.Until.After(e.From) {
		e.From, e.Until, faults = time.Time{}, time.Time{}, append(faults, "has an until that is before its from")
	}
	return e, faults
}

// noDate matches the ways in which tables say that there is no date.
var noDate = regexp.MustCompile(`^((?i:|-|n/a|null|-?infinity)|(0000|0001|9999)-\d\d-\d\d.*)$`)

// dayStart returns the start of the day that is some days after a cell's date, or the zero time if it has none.
func (b *builder) dayStart(text string, daysLater calendar.Day) (time.Time, error) {
	text, err := b.spelling.Time(text)
	if err != nil || noDate.MatchString(text) {
		return time.Time{}, err
	}
	t, err := schema.ParseTime(text, b.calendar.Zone())
	if err != nil {
		return time.Time{}, err
	}
	if _, err := schema.ParseDecimal(text); err == nil && t.UTC().Year() == 1970 {
		return time.Time{}, errors.New("a year or a spreadsheet's serial number would pass for Unix seconds")
	}
	return b.calendar.Time(b.calendar.DayStart(calendar.Date(t.Date()) + daysLater)), nil
}

// differingColumn returns the name of a column in which two entries differ, or "".
func differingColumn(a, b *consumption.Entry) string {
	switch {
	case a.Type != b.Type:
		return "type"
	case a.Multiplier.Cmp(b.Multiplier) != 0:
		return "multiplier"
	case !a.From.Equal(b.From) || !a.Until.Equal(b.Until):
		return "from or until"
	}
	for _, name := range slices.Sorted(maps.Keys(a.Labels)) {
		if a.Labels[name] != b.Labels[name] {
			return name
		}
	}
	return ""
}

func (b *builder) note(number int, p problem, fault string) {
	p.message = fmt.Sprintf(b.place, number) + seriesInWords(p.series) + " " + fault + "."
	b.problems = append(b.problems, p)
}

func (b *builder) fleet() (f Fleet, err error) {
	for _, label := range b.labels {
		delete(label.values, "")
		f.Labels = append(f.Labels, Label{label.name, slices.Sorted(maps.Keys(label.values))})
	}
	slices.SortFunc(f.Labels, func(a, b Label) int { return strings.Compare(a.Name, b.Name) })
	f.problems = b.problems
	f.Meters, err = consumption.NewMeters(b.types, b.catalog)
	f.folded = foldEntries(f.Catalog().Entries)
	return f, err
}
