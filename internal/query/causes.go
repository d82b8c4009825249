package query

import (
	"context"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
)

// longRead is how long a read must take for a second look at the causes to be worth its cost.
const longRead = 100 * time.Millisecond

// watch holds the causes that touched a question before its data was read.
type watch struct {
	source   *caveat.Source
	kind     caveat.Kind
	question caveat.Question
	began    time.Time
	// open has all the kind's causes, and causes those that touch the question.
	open, causes caveat.Causes
}

// watch takes the first look at the causes. Call it before reading the data.
func (s *Service) watch(ctx context.Context, kind caveat.Kind, q caveat.Question) (*watch, error) {
	open, err := s.Caveats.Causes(ctx, kind)
	return &watch{source: s.Caveats, kind: kind, question: q, began: s.options.Now(), open: open, causes: open.Touching(q)}, err
}

// newCauses takes a second look, and returns the causes that have arisen since
// the first. If Redis went back in time during the read, they show a lag or a loss.
// An answer that already says that it may lack any record needs no second look.
func (w *watch) newCauses(ctx context.Context) (caveat.Causes, error) {
	if slices.ContainsFunc(w.causes, func(c caveat.Cause) bool { return c.Code == caveat.Lagging }) {
		return nil, nil
	}
	causes, err := w.source.Causes(ctx, w.kind)
	return causes.Touching(w.question).Without(w.causes), err
}

// newCausesIfLong is newCauses, but skips the second look after a short read.
func (w *watch) newCausesIfLong(ctx context.Context) (caveat.Causes, error) {
	if w.source.Now().Sub(w.began) <= longRead {
		return nil, nil
	}
	return w.newCauses(ctx)
}
