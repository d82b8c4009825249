package caveat

import (
	"context"
	"fmt"
	"slices"
)

// Acknowledge ends the open causes that the names give, and returns them. A name
// is a cause's ID, or a code, which stands for every such cause that has an ID.
// If a name matches nothing, nothing is ended.
func (s *Source) Acknowledge(ctx context.Context, names []string) (Causes, error) {
	open, err := s.all(ctx, names)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		switch {
		case slices.ContainsFunc(open, func(c Cause) bool { return c.isNamed(name) }):
		case slices.ContainsFunc(open, func(c Cause) bool { return c.Code == name }):
			return nil, fmt.Errorf("the open caveats with the code %s cannot be acknowledged: their messages say what ends them", name)
		default:
			return nil, fmt.Errorf("no open caveat has the ID or code %q: it may have ended, or grown and got a new ID; consumer --caveats lists them", name)
		}
	}
	var ended Causes
	for _, c := range open {
		if !slices.ContainsFunc(names, c.isNamed) {
			continue
		}
		if c.remove != nil {
			err = c.remove(ctx)
		} else {
			err = s.Store.Ledger.Acknowledge(ctx, c.ID)
		}
		if err != nil {
			return ended, err
		}
		ended = append(ended, c)
	}
	return ended, nil
}

func (c Cause) isNamed(name string) bool { return c.ID != "" && (name == c.ID || name == c.Code) }

func (s *Source) withoutAcknowledged(ctx context.Context, causes Causes) (Causes, error) {
	if !slices.ContainsFunc(causes, func(c Cause) bool { return c.ID != "" }) {
		return causes, nil
	}
	acknowledged, err := s.Store.Ledger.Acknowledged(ctx)
	return slices.DeleteFunc(causes, func(c Cause) bool { return acknowledged[c.ID] }), err
}
