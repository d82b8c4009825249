package progress

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
)

// replica is one broker's copy of a partition. A record's timestamp is also its identity.
type replica struct {
	records []kafka.Record
	// epochs are those in which it has led, and starts are their first offsets.
	epochs []int32
	starts []int64
}

func (r *replica) clone() *replica {
	return &replica{slices.Clone(r.records), slices.Clone(r.epochs), slices.Clone(r.starts)}
}

func (r *replica) epoch() int32 { return r.epochs[len(r.epochs)-1] }
func (r *replica) end() int64   { return int64(len(r.records)) }

func (r *replica) lead(epoch int32) {
	if n := len(r.epochs) - 1; n >= 0 && r.starts[n] == r.end() {
		r.epochs, r.starts = r.epochs[:n], r.starts[:n] // Kafka forgets an epoch without records.
	}
	r.epochs, r.starts = append(r.epochs, epoch), append(r.starts, r.end())
}

func (r *replica) EpochEnd(_ context.Context, _ kafka.Partition, epoch int32) (int32, int64, error) {
	switch next := slices.IndexFunc(r.epochs, func(e int32) bool { return e > epoch }); next {
	case -1:
		return epoch, r.end(), nil
	case 0:
		return epoch, r.starts[0], nil
	default:
		return r.epochs[next-1], r.starts[next], nil
	}
}

func (r *replica) RecordDiffers(_ context.Context, at kafka.PartitionOffset, epoch int32, stamp int64) (bool, error) {
	return r.records[at.Offset].Epoch != epoch || r.records[at.Offset].Timestamp != stamp, nil
}

// reader is an app of two shards, each of which counts every record.
type reader struct {
	positions, histories []string
	counts               [2]map[int64]int
	written              int64
}

func newReader() *reader {
	return &reader{positions: make([]string, 2), histories: make([]string, 2), counts: [2]map[int64]int{{}, {}}}
}

func (a *reader) write(leader *replica, n int) {
	for range n {
		a.written++
		leader.records = append(leader.records, kafka.Record{Offset: leader.end(), Epoch: leader.epoch(), Count: 1, Timestamp: a.written})
	}
}

// read is one session, which takes up to most records and whose flush reaches some shards.
func (a *reader) read(leader *replica, most int64, shards ...int) (guessed bool, err error) {
	p := kafka.Partition{LeaderEpoch: leader.epoch()}
	r, err := Resume(context.Background(), leader, p, kafka.Bounds{End: leader.end()}, a.positions, PriorState{Histories: a.histories})
	if err != nil {
		return false, err
	}
	at := r.Position
	for _, record := range leader.records[at.Offset:min(at.Offset+most, leader.end())] {
		r.Epochs.Observe(&record)
		at.Epoch, at.Offset = record.Epoch, record.Offset+1
		for _, shard := range shards {
			if record.Offset >= r.Next[shard] {
				a.counts[shard][record.Timestamp]++
			}
		}
	}
	moved := r.Advance(a.positions, at)
	histories, _ := r.Epochs.Move(at)
	for _, shard := range shards {
		a.positions[shard], a.histories[shard] = moved[shard], histories.To[shard]
	}
	return r.Guessed, nil
}

func TestEachRecordCountsOnceThroughUncleanElectionsAndRestores(t *testing.T) {
	for seed := range uint64(5000) {
		random, a := rand.New(rand.NewPCG(seed, 0)), newReader()
		brokers := []*replica{{}, {}, {}}
		leader := brokers[0]
		leader.lead(0)
		backup := leader.clone()
		read := func(most int64, shards ...int) {
			if guessed, err := a.read(leader, most, shards...); guessed || err != nil {
				t.Fatalf("seed %d: guessed is %v, and the error is %v", seed, guessed, err)
			}
		}
		for range keptEpochs - 2 {
			for range random.IntN(3) {
				a.write(leader, random.IntN(6))
				read(random.Int64N(12), [][]int{{0, 1}, {0, 1}, {0}, {1}}[random.IntN(4)]...)
			}
			epoch := leader.epoch()
			switch other := random.IntN(len(brokers)); {
			case seed%2 == 0 && other == 0:
				backup = leader.clone()
			case seed%2 == 0 && other == 1:
				leader, epoch = backup.clone(), backup.epoch()
			case seed%2 == 0:
			case random.IntN(3) == 0: // a clean election
				brokers[other] = leader.clone()
				fallthrough
			default:
				leader = brokers[other]
			}
			leader.lead(epoch + 1)
		}
		a.write(leader, random.IntN(20))
		read(leader.end(), 0, 1)
		for shard, counts := range a.counts {
			for id, n := range counts {
				if n > 1 {
					t.Fatalf("seed %d: shard %d counted record %d %d times", seed, shard, id, n)
				}
			}
			if i := slices.IndexFunc(leader.records, func(r kafka.Record) bool { return counts[r.Timestamp] == 0 }); i >= 0 {
				t.Fatalf("seed %d: shard %d skipped offset %d", seed, shard, i)
			}
		}
	}
}

func TestAPositionWithoutAHistoryIsGuessedOrStoppedOnlyIfTheLogChanged(t *testing.T) {
	a, first := newReader(), &replica{}
	first.lead(0)
	a.write(first, 5)
	second := first.clone()
	second.lead(2)
	a.write(second, 5)
	resume := func(leader *replica, epoch int32) (bool, error) {
		a = newReader()
		if _, err := a.read(second, 10, 0, 1); err != nil {
			t.Fatal(err)
		}
		clear(a.histories)
		leader = leader.clone()
		leader.lead(epoch)
		return a.read(leader, 10, 0, 1)
	}
	if guessed, err := resume(second, 3); guessed || err != nil {
		t.Errorf("after a clean election: %v, %v", guessed, err)
	}
	if guessed, err := resume(first, 3); !guessed || err != nil {
		t.Errorf("after an unclean election: %v, %v", guessed, err)
	}
	if _, err := resume(first, 1); !errors.As(err, new(StopError)) {
		t.Errorf("after a restore: %v", err)
	}
}

func TestAHistoryIsNotWrittenAgainWithinAnEpoch(t *testing.T) {
	r, err := Resume(t.Context(), nil, kafka.Partition{}, kafka.Bounds{}, []string{""}, PriorState{})
	if err != nil {
		t.Fatal(err)
	}
	for offset := range int64(3) {
		r.Epochs.Observe(&kafka.Record{Offset: offset, Count: 1, Timestamp: 1 + offset})
		if move, changed := r.Epochs.Move(Position{Log: r.Log, Offset: offset + 1}); changed != (offset == 0) {
			t.Errorf("the flush of offset %d moves %+v", offset, move)
		}
	}
}
