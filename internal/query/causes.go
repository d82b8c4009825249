package query

import (
	"context"
	"time"

	"github.com/tallymeter/tallymeter/internal/caveat"
)

// longRead is how long a read must take for a second look at the causes to be worth its cost.
const longRead = 100 * time.Millisecond

// watch holds the causes that touched a question before its data was read.
type watch struct {
	source   *caveat.Source
	kind     caveat.Kind
	question caveat.Question
	began    time.Time
	causes   caveat.Causes
}

// watch takes the first look at the causes. Call it before reading the data.
func (s *Service) watch(ctx context.Context, kind caveat.Kind, q caveat.Question) (*watch, error) {
	w := &watch{source: s.Caveats, kind: kind, question: q, began: s.options.Now()}
	causes, err := w.source.Causes(ctx, kind)
	w.causes = causes.Touching(q)
	return w, err
}

// newCauses takes a second look, and returns the causes that have arisen since
// the first. If Redis went back in time during the read, they show a lag or a loss.
func (w *watch) newCauses(ctx context.Context) (caveat.Causes, error) {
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
