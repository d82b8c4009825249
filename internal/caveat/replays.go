package caveat

import "context"

// replays will give the partitions that are read again because Redis went back in time.
func (s *Source) replays(context.Context, Kind) ([]Cause, error) { return nil, nil }
