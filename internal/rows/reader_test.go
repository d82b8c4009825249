package rows

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
)

// idSource is a Source of IDs alone, which counts its queries.
type idSource struct {
	Source
	ids     []rowid.ID
	queries atomic.Int64
}

func (*idSource) Describe() Description { return Description{} }

func (s *idSource) Read(_ context.Context, r rowid.Range, limit int, p *Page) error {
	s.queries.Add(1)
	for _, id := range s.ids {
		if !id.Less(r.First) && !r.Last.Less(id) && len(p.IDs) < limit {
			p.IDs = append(p.IDs, id)
		}
	}
	return nil
}

func readerOf(source Source, pace Pace) *Reader {
	return &Reader{Source: source, Pace: func() Pace { return pace }, Retry: func(_ context.Context, query func() error) error { return query() }}
}

func TestEveryRowIsReadOnceAndGapsCostNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source, id := &idSource{}, rapid.SampledFrom([]rowid.ID{rowid.None, rowid.Signed(-20), rowid.Max.Minus(200)}).Draw(t, "start")
		for _, step := range rapid.SliceOfN(rapid.SampledFrom([]uint64{1, 1, 1, 1, 2, 7, 1e12, 1 << 62}), 0, 200).Draw(t, "steps") {
			if next := id.Plus(step); !rowid.Max.Less(next) {
				id, source.ids = next, append(source.ids, next)
			}
		}
		pace := Pace{PageSize: rapid.IntRange(1, 20).Draw(t, "page"), Workers: rapid.IntRange(1, 4).Draw(t, "workers")}
		var got []rowid.ID
		collect := func(p *Page) error {
			got = append(got, p.IDs...)
			return nil
		}
		if err := readerOf(source, pace).Scan(context.Background(), rowid.Range{First: rowid.Min, Last: rowid.Max}, collect); err != nil || !slices.Equal(got, source.ids) {
			t.Fatalf("scanned %v, %v; want %v", got, err, source.ids)
		}
		if n, most := source.queries.Load(), (len(got)/pace.PageSize+1)*(pace.Workers+2); n > int64(most) {
			t.Fatalf("%d queries for %d rows", n, len(got))
		}
		got = nil
		err := readerOf(source, pace).Sample(context.Background(), rowid.Range{First: rowid.Min, Last: rowid.Max}, collect)
		slices.SortFunc(got, rowid.ID.Compare)
		if err != nil || !slices.Equal(got, source.ids) {
			t.Fatalf("sampled %v, %v; want %v", got, err, source.ids)
		}
	})
}

func TestARepeatedIDIsFoundWhereverItLies(t *testing.T) {
	for repeated := range 30 {
		for size := 1; size < 8; size++ {
			source := &idSource{}
			for id := range 30 {
				source.ids = append(source.ids, rowid.Signed(int64(id)))
			}
			source.ids = slices.Insert(source.ids, repeated, source.ids[repeated])
			err := readerOf(source, Pace{PageSize: size, Workers: 3}).Scan(t.Context(), rowid.Range{First: rowid.Min, Last: rowid.Max}, func(*Page) error { return nil })
			if _, found := errors.AsType[*Fault](err); !found {
				t.Errorf("ID %d twice, in pages of %d: got %v", repeated, size, err)
			}
		}
	}
}
