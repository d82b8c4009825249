package buckets

import (
	"context"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// describedReadings is how many of a series' latest readings say which fields it has.
const describedReadings = 100

// Description is what a series' latest readings say about it.
type Description struct {
	Series
	// Last is the time of the latest reading. It is zero if the series has none.
	Last time.Time
	// Fields has the names in the values of the latest 100 readings, sorted. "" stands for a
	// reading's own value.
	Fields []string
}

// Describe returns a Description of each series. It reads them together, so pass a few hundred at most.
func (f *Finder) Describe(ctx context.Context, series []Series) ([]Description, error) {
	names, seen, all := make([]string, len(series)), make([]int, len(series)), make([]Description, len(series))
	for i, s := range series {
		names[i], all[i].Series = s.name(), s
	}
	err := f.lookBack(ctx, names, f.windowOf(minTime.UnixMilli(), maxTime.UnixMilli(), ""), describedReadings, func(i int, r *readings.Reading) bool {
		d := &all[i]
		if seen[i]++; seen[i] == 1 {
			d.Last = f.layout.Calendar.Time(r.Time)
		}
		if r.HasValue {
			d.addField("")
		}
		for _, field := range r.Values {
			d.addField(field.Name)
		}
		return seen[i] < describedReadings
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

func (d *Description) addField(name string) {
	if at, known := slices.BinarySearch(d.Fields, name); !known {
		d.Fields = slices.Insert(d.Fields, at, name)
	}
}
