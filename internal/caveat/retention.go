package caveat

import "context"

// expiredReadings will give the time whose readings have passed their retention.
func (s *Source) expiredReadings(context.Context, Kind) ([]Cause, error) { return nil, nil }
