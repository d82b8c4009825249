package caveat

import "context"

// erases returns a cause while Redis may still hold readings that are erased. An erase holds no
// names, so the cause touches every series.
func (s *Source) erases(ctx context.Context, kind Kind) ([]Cause, error) {
	if kind != Readings {
		return nil, nil
	}
	pending, err := s.Store.Erases.Pending(ctx)
	if !pending || err != nil {
		return nil, err
	}
	return []Cause{{
		Code: Lagging, Scope: Scope{Kind: Readings},
		Message: "An erase is still being applied, so this answer may show erased series, or only a part of their readings. " +
			"A running consumer finishes it within seconds.",
	}}, nil
}
