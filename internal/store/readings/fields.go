package readings

import (
	"context"
	"fmt"
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// DeliverPlainRuns is DeliverRuns for a series that is expected to have no further values. If it
// meets any, it ends the scan and reports so.
func (s *Scan) DeliverPlainRuns(ctx context.Context, yield func(*format.Run) bool) (hasFields bool, err error) {
	err = s.eachView(ctx, func(v *view, from, to int64) (bool, error) {
		if v.block != "" && len(v.elements) == 0 && !format.BlockHasFields(v.block, from, to) {
			return s.blockRuns(v, from, to, yield)
		}
		return s.reader.visit(ctx, v, from, to, s.backward, func(entries []format.Entry) (bool, error) {
			hasFields = slices.ContainsFunc(entries, func(e format.Entry) bool { return e.Fields != nil && len(e.Fields.Values) > 0 })
			return !hasFields && format.EntryRuns(entries, s.backward, yield), nil
		})
	})
	return hasFields, err
}

// DeliverFields is Deliver for only the time of each reading, whether it has a value of its own,
// and the names of its further values. It leaves out the readings that have no number.
func (s *Scan) DeliverFields(ctx context.Context, yield func(time int64, hasValue bool, names []string) bool) error {
	return s.eachView(ctx, func(v *view, from, to int64) (bool, error) {
		return s.reader.visit(ctx, v, from, to, s.backward, func(entries []format.Entry) (bool, error) {
			for i := range entries {
				if s.backward {
					i = len(entries) - 1 - i
				}
				e := &entries[i]
				var names []string
				if e.Fields != nil && len(e.Fields.Values) > 0 {
					shape, err := s.reader.shape(ctx, s.keys, e.Fields.Shape)
					if err != nil {
						return false, fmt.Errorf("the Redis key %q: %w", s.keys.bucket(v.BucketID), err)
					}
					names = shape.Values
				}
				if !e.Erased && (e.HasValue || names != nil) && !yield(e.Time, e.HasValue, names) {
					return false, nil
				}
			}
			return true, nil
		})
	})
}
