package rows

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/rows/csvfile"
	"github.com/tallymeter/tallymeter/schema"
)

// CSVInput is a CSV file in memory, such as the body of a request. A field that Mapping does not
// list is found by its own name, as in a message.
type CSVInput struct {
	Text     []byte
	Encoding string
	Usage    bool
	// Mapping may be empty. Its paths are names or numbers of columns.
	Mapping schema.Mapping
	Rules   schema.Rules
	// Now is the time against which the rows' ages are checked.
	Now time.Time
}

// CSVOutcome says what became of the rows of a CSVInput, besides its records.
type CSVOutcome struct {
	Blank, Filtered int
	// Warning is empty unless different values share a time in one series.
	Warning string
}

// Each visits the records in order, and does so in the same way at each call. One of visit's
// arguments is nil. It stops at the first rejected row or error of visit, and puts the line before
// that error. If the file as a whole cannot be read, the error is a *Fault.
func (in CSVInput) Each(ctx context.Context, visit func(*schema.Reading, *schema.Usage) error) (outcome CSVOutcome, err error) {
	pass, err := in.open(ctx)
	if err != nil {
		return outcome, err
	}
	defer pass.Close()
	var shared SharedTimes
	for err = pass.Next(ctx); err == nil; err = pass.Next(ctx) {
		switch {
		case errors.Is(pass.Skip, ErrBlank):
			outcome.Blank++
		case errors.Is(pass.Skip, ErrFiltered):
			outcome.Filtered++
		case pass.Skip != nil:
			err = pass.Skip
		default:
			if pass.Reading != nil {
				shared.Add(pass.Reading, pass.Line())
			}
			err = visit(pass.Reading, pass.Usage)
		}
		if err != nil {
			return outcome, fmt.Errorf("line %d: %w", pass.Line(), err)
		}
	}
	if !errors.Is(err, io.EOF) {
		return outcome, err
	}
	outcome.Warning = shared.Warning(pass.file.mapping.Zone)
	return outcome, nil
}

func (in CSVInput) open(ctx context.Context) (*CSVRows, error) {
	if err := csvfile.CheckEncoding(in.Encoding); err != nil {
		return nil, &Fault{"encoding", err.Error()}
	}
	mapping, err := in.rowMapping()
	if err != nil {
		return nil, err
	}
	file, err := SurveyCSV(ctx, CSVSpec{
		Open: func(options csvfile.Options) (*csvfile.Reader, error) {
			return csvfile.NewReader(bytes.NewReader(in.Text), options)
		},
		Encoding: in.Encoding, Mapping: mapping, AsMessages: true, Now: in.Now,
	})
	if err != nil {
		return nil, err
	}
	return file.Rows(func(m Mapping) (*Decoder, error) { return NewDecoder(m, in.Rules) })
}

func (in CSVInput) rowMapping() (Mapping, error) {
	input := in.Mapping
	m := Mapping{
		Usage: in.Usage, Zone: cmp.Or(in.Rules.Zone, time.UTC), Cutoff: math.MaxInt64,
		Constants: input.Constants, Only: input.Only, TimeFormat: input.TimeFormat, Decimal: input.Decimal,
	}
	if input.Each+input.Format != "" {
		return m, &Fault{"input", "has the key each or format, so it reads JSON and not CSV"}
	}
	if input.Timezone != "" {
		days, err := calendar.Load(input.Timezone)
		if err != nil {
			return m, &Fault{"timezone", err.Error()}
		}
		m.Zone = days.Zone()
	}
	c := &m.Columns
	c.Lists, c.NamedValues, c.NamedAttributes = map[string][]string{}, map[string]string{}, map[string]string{}
	single := map[string]*string{
		"id": &c.ID, "time": &c.Time, "site": &c.Site, "meter": &c.Meter, "address": &c.Address, "value": &c.Value, "erase": &c.Erase,
		"key": &c.Key, "category": &c.Category, "count": &c.Count, "service": &c.Service, "env": &c.Env,
	}
	for _, name := range slices.Sorted(maps.Keys(input.Fields)) {
		columns := input.Fields[name]
		switch field, entry, _ := strings.Cut(name, "."); {
		case len(columns) == 1 && single[name] != nil:
			*single[name] = columns[0]
		case single[name] != nil && name != "id":
			c.Lists[name] = columns
		case len(columns) == 1 && field == "values" && entry != "":
			c.NamedValues[entry] = columns[0]
		case len(columns) == 1 && field == "attributes" && entry != "":
			c.NamedAttributes[entry] = columns[0]
		default:
			return m, &Fault{"fields." + name, "cannot be read from a column of a CSV file"}
		}
	}
	return m, nil
}
