package caveat

import "context"

// redisFaults will give the signs that Redis has lost keys.
func (s *Source) redisFaults(context.Context, Kind) ([]Cause, error) { return nil, nil }
