package readings

import (
	"context"
	"fmt"
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// Runs is Finish for the values alone, which it hands over as columns. A backward scan gives the
// latest run first. Unless field is "", it takes the further value of that name in place of the
// value. It leaves out the readings that lack it.
func (s *Scan) Runs(ctx context.Context, field string, yield func(*format.Run) bool) error {
	return s.finish(ctx, func() error { return s.DeliverRuns(ctx, field, yield) })
}

// DeliverRuns is Runs for only what has been fetched.
func (s *Scan) DeliverRuns(ctx context.Context, field string, yield func(*format.Run) bool) error {
	return s.eachView(ctx, func(v *view, from, to int64) (bool, error) {
		if field == "" && v.block != "" && len(v.elements) == 0 {
			return s.blockRuns(v, from, to, yield)
		}
		return s.reader.visit(ctx, v, from, to, s.backward, func(entries []format.Entry) (bool, error) {
			if err := s.pickField(ctx, entries, field); err != nil {
				return false, fmt.Errorf("the Redis key %q: %w", s.keys.bucket(v.BucketID), err)
			}
			return format.EntryRuns(entries, s.backward, yield), nil
		})
	})
}

// blockRuns reads a view that has no list, for which no entries are needed.
func (s *Scan) blockRuns(v *view, from, to int64, yield func(*format.Run) bool) (more bool, err error) {
	if a := v.ahead; a != nil && a.isReady && !s.backward {
		if len(a.run.Times) > 0 && !yield(&a.run) {
			return false, nil
		}
		if from = a.until + 1; from > to {
			return true, nil
		}
	}
	block, err := v.open(s.reader.layout)
	if err != nil {
		return false, err
	}
	if v.ahead != nil && s.backward {
		more, err = v.ahead.backward(&block, from, to, yield)
	} else {
		more, err = block.Runs(from, to, s.backward, yield)
	}
	if err != nil {
		err = damaged(v.keys.bucket(v.BucketID), err)
	}
	return more, err
}

// pickField replaces the value of each entry with that of a field, unless field is "".
func (s *Scan) pickField(ctx context.Context, entries []format.Entry, field string) (err error) {
	if field == "" {
		return nil
	}
	var (
		id     format.ShapeID
		shape  *format.Shape
		column int
	)
	for i := range entries {
		e := &entries[i]
		if e.HasValue = false; e.Fields == nil {
			continue
		}
		if shape == nil || e.Fields.Shape != id {
			if shape, err = s.reader.shape(ctx, s.keys, e.Fields.Shape); err != nil {
				return err
			}
			id, column = e.Fields.Shape, slices.Index(shape.Values, field)
		}
		if len(shape.Values) != len(e.Fields.Values) {
			return format.ErrDamaged
		}
		if column >= 0 {
			e.Value, e.HasValue = e.Fields.Values[column], true
		}
	}
	return nil
}
