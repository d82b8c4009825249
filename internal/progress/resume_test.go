package progress

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
)

// epochEnds is a log in which epoch i ends at offset epochEnds[i].
type epochEnds []int64

func (e epochEnds) EpochEnd(_ context.Context, _ kafka.Partition, epoch int32) (int32, int64, error) {
	return epoch, e[epoch], nil
}

func (epochEnds) RecordDiffers(context.Context, kafka.PartitionOffset, int32, int64) (bool, error) {
	return false, nil
}

func TestResume(t *testing.T) {
	p := kafka.Partition{TopicID: [16]byte{1}, LeaderEpoch: 2}
	log := epochEnds{60, 80, 90}
	// L stands for the present log. A position is its log, epoch, offset and origin.
	for name, test := range map[string]struct {
		stored []string
		start  int64
		prior  PriorState
		want   string // each shard's next offset, then its losses
	}{
		"first start":                     {[]string{"", ""}, 30, PriorState{}, "[30 30] map[]"},
		"crash in the first flush":        {[]string{"L 0 50 30", ""}, 30, PriorState{}, "[50 30] map[]"},
		"one shard emptied":               {[]string{"L 0 50 10", ""}, 30, PriorState{}, "[50 30] map[1:[10-30]]"},
		"one shard behind retention":      {[]string{"L 0 50 0", "L 0 20 0"}, 30, PriorState{}, "[50 30] map[1:[20-30]]"},
		"all emptied, group knows":        {[]string{""}, 30, PriorState{Committed: true}, "[30] map[0:[0-30]]"},
		"all emptied, process knows":      {[]string{""}, 30, PriorState{Logs: []Extent{{p.Log(), 10, 90}}}, "[30] map[0:[10-30]]"},
		"new log":                         {[]string{"old 5 70 0", "L 0 4 0"}, 0, PriorState{}, "[0 4] map[]"},
		"new log already cut":             {[]string{"old 5 70 0"}, 8, PriorState{}, "[8] map[0:[0-8]]"},
		"old log deleted unread":          {[]string{"old 5 70 0"}, 0, PriorState{Logs: []Extent{{"old", 0, 75}, {p.Log(), 0, 9}}}, "[0] map[0:[70-75]]"},
		"old log left uneven":             {[]string{"old 5 70 0", "old 5 20 0"}, 0, PriorState{}, "[0 0] map[0:[20-70] 1:[20-70]]"},
		"old log, then all emptied":       {[]string{""}, 0, PriorState{Logs: []Extent{{"old", 5, 75}, {p.Log(), 0, 9}}}, "[0] map[0:[5-75]]"},
		"old log read to its end":         {[]string{"old 5 75 0", "L 0 4 0"}, 0, PriorState{Logs: []Extent{{"older", 0, 9}, {"old", 0, 75}}}, "[0 4] map[]"},
		"truncation is resolved by shard": {[]string{"L 0 70 0", "L 1 70 0", "L 0 55 0"}, 0, PriorState{}, "[60 70 55] map[]"},
		"tail lost under the same epoch":  {[]string{"L 2 95 0"}, 0, PriorState{}, "[90] map[]"},
		"leader from the past":            {[]string{"L 3 70 0"}, 0, PriorState{}, "epoch 3"},
		"damaged ledger":                  {[]string{"rubbish"}, 0, PriorState{}, "no position"},
	} {
		t.Run(name, func(t *testing.T) {
			for i, position := range test.stored {
				test.stored[i] = strings.Replace(position, "L", p.Log(), 1)
			}
			r, err := Resume(t.Context(), log, p, kafka.Bounds{Start: test.start, End: 90}, test.stored, test.prior)
			losses := map[int][]string{}
			for shard, lost := range r.Losses {
				for _, l := range lost {
					losses[shard] = append(losses[shard], fmt.Sprint(l.From, "-", l.To))
				}
			}
			got := fmt.Sprint(r.Next, losses)
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, test.want) {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestAShardThatIsAheadStaysThere(t *testing.T) {
	r := Resumption{Next: []int64{10, 20, 30}}
	got := r.Advance([]string{"a", "b", "c"}, Position{Log: "L", Epoch: 1, Offset: 20})
	if want := `["L 1 20 0" "L 1 20 0" "c"]`; fmt.Sprintf("%q", got) != want {
		t.Errorf("got %q, want %s", got, want)
	}
}
