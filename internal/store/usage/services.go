package usage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// The fields of a shard's hash of services. evidence.lua knows them too.
const (
	// reportField comes before an encoded origin. The value has the times of its first and
	// last use, and its days of reporting, as in "FIRST LAST FROM:TO,FROM:TO,".
	reportField = "by:"
	// envField comes before an admitted env. The field "envs" counts those.
	envField = "env:"
	// overflowField has the time of the latest use whose origin was not admitted, a space, and that origin.
	overflowField = "overflow"
)

// DayRange includes both of its ends.
type DayRange struct{ From, To calendar.Day }

// Service says when an origin has used or held keys of a category.
type Service struct {
	Origin
	FirstSeen, LastSeen int64      // Unix milliseconds
	Days                []DayRange // ascending, and never adjoining
}

// Overflow is the latest use whose origin was past MaxServices or MaxEnvs.
type Overflow struct {
	Time    int64
	Example Origin
}

// Services says who has reported in a category. None of it expires.
type Services struct {
	All []Service // by service, then by env; none has both empty
	// Unnamed has the days of the uses with neither a service nor an env. It lacks those that
	// the first release has stored.
	Unnamed  []DayRange
	Overflow *Overflow // nil if every origin was admitted
}

func (r *Reader) serviceHashes(ctx context.Context, category string) ([]*redis.MapStringStringCmd, error) {
	return ledger.EachShard(ctx, r.client, r.layout, func(p redis.Pipeliner, shard int) *redis.MapStringStringCmd {
		return p.HGetAll(ctx, keysOf(r.layout, shard).services(category))
	})
}

// Services merges what the shards know of a category's origins.
func (r *Reader) Services(ctx context.Context, category string) (Services, error) {
	replies, err := r.serviceHashes(ctx, category)
	if err != nil {
		return Services{}, err
	}
	var all Services
	found := map[string]*Service{}
	for _, reply := range replies {
		for field, value := range reply.Val() {
			if encoded, ok := strings.CutPrefix(field, reportField); ok {
				if found[encoded] == nil {
					found[encoded] = &Service{Origin: change.ParseOrigin(encoded), FirstSeen: change.Never, LastSeen: -change.Never}
				}
				err = found[encoded].add(value)
			} else if field == overflowField {
				err = all.addOverflow(value)
			}
			if err != nil {
				return Services{}, fmt.Errorf("the Redis key %q holds something that Tallymeter did not write: %w", reply.Args()[1], err)
			}
		}
	}
	for _, s := range found {
		if s.Days = mergeRanges(s.Days); s.Origin == (Origin{}) {
			all.Unnamed = s.Days
		} else {
			all.All = append(all.All, *s)
		}
	}
	slices.SortFunc(all.All, func(a, b Service) int { return compareOrigins(a.Origin, b.Origin) })
	return all, nil
}

func (s *Service) add(report string) error {
	var numbers []int64
	for text := range strings.FieldsFuncSeq(report, func(r rune) bool { return r == ' ' || r == ':' || r == ',' }) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return err
		}
		numbers = append(numbers, n)
	}
	if len(numbers) < 4 || len(numbers)%2 != 0 {
		return fmt.Errorf("%q is not a report", report)
	}
	s.FirstSeen, s.LastSeen = min(s.FirstSeen, numbers[0]), max(s.LastSeen, numbers[1])
	for pair := range slices.Chunk(numbers[2:], 2) {
		s.Days = append(s.Days, DayRange{calendar.Day(pair[0]), calendar.Day(pair[1])})
	}
	return nil
}

func (s *Services) addOverflow(value string) error {
	stamp, encoded, _ := strings.Cut(value, " ")
	time, err := strconv.ParseInt(stamp, 10, 64)
	if s.Overflow == nil || time > s.Overflow.Time {
		s.Overflow = &Overflow{time, change.ParseOrigin(encoded)}
	}
	return err
}

func mergeRanges(ranges []DayRange) (merged []DayRange) {
	slices.SortFunc(ranges, func(a, b DayRange) int { return cmp.Compare(a.From, b.From) })
	for _, r := range ranges {
		if last := len(merged) - 1; last >= 0 && r.From <= merged[last].To+1 {
			merged[last].To = max(merged[last].To, r.To)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

// envsIn returns the envs that a hash of services has admitted.
func envsIn(services map[string]string) (envs []string) {
	for field := range services {
		if env, ok := strings.CutPrefix(field, envField); ok {
			envs = append(envs, env)
		}
	}
	return envs
}
