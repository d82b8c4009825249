package readings

import (
	"context"
	"fmt"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// Reading is a stored reading that is not erased.
type Reading struct {
	Time int64 // Unix milliseconds
	format.Content
}

// Deliver hands the fetched readings to yield, which must copy what it keeps of the struct.
// If yield returns false, the scan is done. Of a bucket with several blocks, Fetch has read
// one, and Deliver reads the others as it needs them.
func (s *Scan) Deliver(ctx context.Context, yield func(*Reading) bool) error {
	if len(s.views) == 0 {
		return nil
	}
	reading := new(Reading)
	return s.eachView(ctx, func(v *view, from, to int64) (bool, error) {
		return s.reader.visit(ctx, v, from, to, s.backward, func(entries []format.Entry) (bool, error) {
			for i := range entries {
				if s.backward {
					i = len(entries) - 1 - i
				}
				if entries[i].Erased {
					continue
				}
				if err := s.fill(ctx, reading, &entries[i]); err != nil {
					return false, fmt.Errorf("the Redis key %q: %w", s.keys.bucket(v.BucketID), err)
				}
				if !yield(reading) {
					return false, nil
				}
			}
			return true, nil
		})
	})
}

// eachView hands over each fetched view with the times that the scan wants of it, until take
// returns false.
func (s *Scan) eachView(ctx context.Context, take func(v *view, from, to int64) (more bool, err error)) error {
	views := s.views
	s.views = nil
	for i := range views {
		if more, err := s.eachBlock(ctx, &views[i], take); !more {
			s.numbers, s.moreBuckets = nil, false
			return err
		}
	}
	return nil
}

// eachBlock moves a view through the blocks of its bucket.
func (s *Scan) eachBlock(ctx context.Context, v *view, take func(v *view, from, to int64) (bool, error)) (more bool, err error) {
	if v.kind == kindNone {
		return true, nil
	}
	for from, to := s.timesOf(v); ; {
		if more, err = take(v, from, to); !more {
			return false, err
		}
		if s.backward {
			to, v.at = v.low-1, v.low-1
		} else {
			from, v.at = v.high+1, v.high+1
		}
		if from > to {
			return true, nil
		}
		if err := s.reader.fetch(ctx, []*view{v}); err != nil {
			return false, err
		}
	}
}

func (s *Scan) fill(ctx context.Context, into *Reading, e *format.Entry) error {
	into.Time = e.Time
	if e.Fields == nil {
		into.Content = format.Content{Value: e.Value, HasValue: e.HasValue}
		return nil
	}
	shape, err := s.reader.shape(ctx, s.keys, e.Fields.Shape)
	if err == nil {
		into.Content, err = e.Content(shape)
	}
	return err
}

// Finish delivers and fetches until the scan is done.
func (s *Scan) Finish(ctx context.Context, yield func(*Reading) bool) error {
	return s.finish(ctx, func() error { return s.Deliver(ctx, yield) })
}

func (s *Scan) finish(ctx context.Context, deliver func() error) error {
	for slots := SoloSlots / 16; ; slots = min(4*slots, SoloSlots) { // many scans end soon
		if err := deliver(); err != nil || s.Done() {
			return err
		}
		if err := s.reader.Fetch(ctx, slots, s); err != nil {
			return err
		}
	}
}
