package store_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

const (
	hour = int64(time.Hour / time.Millisecond)
	day  = 24 * hour
	// bucketStart is the first millisecond of bucket 157, which is 8 January 2025.
	bucketStart = 157 * 128 * day
)

var seriesName = string(format.AppendName(nil, "s", "", ""))

// sealRig is an app of one shard with daily slots, and one series.
type sealRig struct {
	*rig
	// beforeScript, if set, runs once before the next pipeline that calls a script with so many
	// keys or more.
	beforeScript func()
	scriptKeys   int
	// replyBytes counts the bytes of the scripts' replies.
	replyBytes int
}

func newSealRig(t *testing.T, keepAll bool) *sealRig {
	client := testenv.Redis(t).Client()
	r := &sealRig{rig: newRigWith(t, client, format.Settings{Shards: 1, BucketSlots: 128, KeepAll: keepAll})}
	client.AddHook(r)
	return r
}

func inBothModes(t *testing.T, test func(r *sealRig)) {
	t.Run("all", func(t *testing.T) { test(newSealRig(t, true)) })
	t.Run("latest", func(t *testing.T) { test(newSealRig(t, false)) })
}

func (*sealRig) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*sealRig) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (r *sealRig) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if before := r.beforeScript; before != nil && cmds[0].Name() == "evalsha" && cmds[0].Args()[2].(int) >= r.scriptKeys {
			r.beforeScript = nil
			before()
		}
		err := next(ctx, cmds)
		for _, cmd := range cmds {
			if script, ok := cmd.(*redis.Cmd); ok {
				r.replyBytes += len(fmt.Sprint(script.Val()))
			}
		}
		return err
	}
}

// point is a reading of the rig's series. The value 0 is an erase.
type point struct {
	time, value int64
	note        string
}

func (p point) reading() *schema.Reading {
	r := &schema.Reading{Site: []byte("s"), Time: p.time, Value: schema.NewDecimal(p.value, 0), HasValue: p.value != 0, Erase: p.value == 0}
	if p.note != "" {
		r.Attributes = []schema.Attribute{{Name: "note", Value: p.note}}
	}
	return r
}

func (p point) String() string { return fmt.Sprintf("%d=%d%.4s", p.time-bucketStart, p.value, p.note) }

func (r *sealRig) flush(stream, guessNew bool, points ...point) {
	r.Helper()
	batch := change.NewBatch(r.Layout, 1<<30)
	for _, p := range points {
		batch.AddReading(&change.Source{Stream: stream}, p.reading())
	}
	for _, b := range batch.Shards()[0].Buckets {
		b.New = guessNew
	}
	r.must(r.Flush(r.Context(), batch.Shards(), nil))
}

func (r *sealRig) seal() error { return r.Seal(r.Context(), time.Now().Add(readings.Quiet)) }

func (r *sealRig) read(from, to int64, backward bool) (points []point, err error) {
	start := r.Readings.Forward
	if backward {
		start = r.Readings.Backward
	}
	err = start(seriesName, 0, 1<<20).Within(from, to).Finish(r.Context(), func(reading *readings.Reading) bool {
		p := point{time: reading.Time}
		_, _ = fmt.Sscan(reading.Value.String(), &p.value) // a wrong value fails the comparison
		if len(reading.Attributes) > 0 {
			p.note = reading.Attributes[0].Value
		}
		points = append(points, p)
		return true
	})
	if backward {
		slices.Reverse(points)
	}
	return points, err
}

func (r *sealRig) expect(from, to int64, want ...point) {
	r.Helper()
	for _, backward := range []bool{false, true} {
		got, err := r.read(from, to, backward)
		r.must(err)
		if !slices.Equal(got, want) {
			r.Fatalf("backward %v: got %d readings, want %d:\n%.2000s\n%.2000s", backward, len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
		}
	}
}

func (r *sealRig) bucketKey(number int64) string {
	return fmt.Sprintf("%s:#r:%s:%d", r.Layout.App, seriesName, number)
}

func (r *sealRig) expectType(key, want string) {
	r.Helper()
	if got := r.Client.Type(r.Context(), key).Val(); got != want {
		r.Fatalf("%q is a %s, want a %s", key, got, want)
	}
}

func (r *sealRig) expectSealed(want bool) {
	r.Helper()
	if got, err := r.Readings.Sealed(r.Context(), time.Now()); err != nil || got != want {
		r.Fatalf("sealed is %v, want %v: %v", got, want, err)
	}
}

func TestABucketIsSealedOnceItHasPassedAndGoneQuiet(t *testing.T) {
	inBothModes(t, func(r *sealRig) {
		past, present := point{time: bucketStart, value: 1}, point{time: time.Now().UnixMilli() + hour, value: 2}
		before := time.Now()
		r.flush(true, false, past, present)
		r.must(r.Seal(r.Context(), before.Add(readings.Quiet/2)))
		r.expectType(r.bucketKey(157), "list")
		r.expectSealed(false)

		r.must(r.seal())
		r.expectType(r.bucketKey(157), "string")
		r.expectType(r.bucketKey(present.time/day/128), "list")
		r.expectSealed(true)
		r.expect(0, present.time, past, present)
	})
}

func TestAWriteBetweenASealsReadAndItsScriptIsKept(t *testing.T) {
	inBothModes(t, func(r *sealRig) {
		first, late := point{time: bucketStart, value: 1}, point{time: bucketStart + day, value: 2}
		r.flush(true, false, first)
		r.scriptKeys, r.beforeScript = 3, func() { r.flush(true, false, late) }
		r.must(r.seal())
		if r.beforeScript != nil {
			r.Fatal("no write came between")
		}
		r.expect(0, bucketStart+day, first, late)
		r.must(r.seal())
		r.expectType(r.bucketKey(157), "string")
		r.expect(0, bucketStart+day, first, late)
	})
}

// hourly returns readings of one value, for so many hours from the start of a day in the bucket.
func hourly(onDay, hours, value int64) (points []point) {
	for i := range hours {
		points = append(points, point{time: bucketStart + onDay*day + i*hour, value: value})
	}
	return points
}

func TestALargeWriteJoinsTheBucketsBlockWithoutAList(t *testing.T) {
	r := newSealRig(t, true)
	r.flush(true, false, hourly(1, 48, 1)...)
	r.flush(false, true, hourly(0, 48, 2)...)
	r.flush(true, false, hourly(2, 48, 3)...)
	r.expectType(r.bucketKey(157), "string")
	r.expectSealed(true)
	r.expect(0, bucketStart+9*day, slices.Concat(hourly(0, 24, 2), hourly(1, 24, 1), hourly(2, 48, 3))...)
}

func TestAWriteBetweenTheReadOfABlockAndItsMergeIsKept(t *testing.T) {
	// The rival's readings go into the second list if they are few, and into the block if they are many.
	for _, rivalHours := range []int64{2, 48} {
		r := newSealRig(t, true)
		r.flush(true, true, hourly(0, 24, 1)...)
		rival := slices.Concat(hourly(1, 1, 2), hourly(2, rivalHours, 2))
		r.scriptKeys, r.beforeScript = 3, func() { r.flush(true, false, rival...) }
		r.flush(true, false, hourly(1, 24, 3)...)
		if r.beforeScript != nil {
			r.Fatal("no write came between")
		}
		r.expect(0, bucketStart+9*day, slices.Concat(hourly(0, 24, 1), hourly(1, 24, 3), rival[1:])...)
	}
}

func TestALargeWriteDoesNotHideADamagedBlock(t *testing.T) {
	r := newSealRig(t, true)
	r.flush(true, true, hourly(0, 24, 1)...)
	r.must(r.Client.Append(r.Context(), r.bucketKey(157), "x").Err())
	r.flush(true, false, hourly(1, 24, 2)...)
	if got, err := r.read(0, bucketStart+9*day, false); !errors.Is(err, format.ErrDamaged) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestADamagedBlockIsAnErrorThatNamesItsKey(t *testing.T) {
	r := newSealRig(t, true)
	other := point{time: bucketStart + 128*day, value: 7}
	r.flush(true, true, point{time: bucketStart, value: 1}, point{time: bucketStart + hour, value: 2}, other)
	key, quoted := r.bucketKey(157), fmt.Sprintf("%q", r.bucketKey(157))
	sound := r.Client.Get(r.Context(), key).Val()
	damages := []string{"", sound[:len(sound)-1], sound + "x", r.Client.Get(r.Context(), r.bucketKey(158)).Val()}
	for i := range sound {
		damages = append(damages, sound[:i]+string([]byte{sound[i] ^ 4})+sound[i+1:])
	}
	for _, damaged := range damages {
		r.must(r.Client.Set(r.Context(), key, damaged, 0).Err())
		if got, err := r.read(0, other.time, false); err == nil || !strings.Contains(err.Error(), quoted) {
			t.Fatalf("the block %q gave %v and the error %v", damaged, got, err)
		}
	}

	// The stream goes on, and the damage keeps no other bucket from being sealed.
	other.value = 8
	r.flush(true, false, point{time: bucketStart + day, value: 3}, other)
	if err := r.seal(); err == nil || !strings.Contains(err.Error(), quoted) {
		t.Fatalf("sealing gave the error %v", err)
	}
	r.expectType(strings.Replace(r.bucketKey(158), "#r", "#w", 1), "none")
	r.expect(other.time, other.time, other)
}

func TestBlocksAndTheirLateWritesExpireWithTheRetention(t *testing.T) {
	r := newSealRig(t, true)
	r.startConsumer(store.Retention{ReadingDays: 500})
	old := point{time: time.Now().UnixMilli() - 200*day, value: 1}
	block := r.bucketKey(old.time / day / 128)
	list := strings.Replace(block, "#r", "#w", 1)
	r.flush(true, false, old)
	expiry := r.Client.TTL(r.Context(), block).Val()
	r.must(r.seal())
	r.flush(true, false, point{time: old.time - old.time%day, value: 2})
	expectLifetimes := func(want time.Duration) {
		t.Helper()
		for _, key := range []string{block, list} {
			if got := r.Client.TTL(r.Context(), key).Val(); got <= 0 || (got-want).Abs() > time.Hour {
				t.Fatalf("%q lives for %v, want %v", key, got, want)
			}
		}
	}
	expectLifetimes(expiry)
	r.startConsumer(store.Retention{ReadingDays: 600})
	expectLifetimes(expiry + 100*24*time.Hour)
	r.startConsumer(store.Retention{ReadingDays: 10})
	r.must(r.seal())
	if left := r.Client.Keys(r.Context(), "*:#[rwbu][:n]*").Val(); len(left) > 0 {
		t.Fatalf("%q are left", left)
	}
}

func TestAMeterThatReportsEverySecondCostsABoundedAmountToWriteAndRead(t *testing.T) {
	r, days := newSealRig(t, true), int64(2)
	if os.Getenv("TALLYMETER_TEST_LONG") != "" {
		days = 31
	}
	value := func(ms int64) int64 { return 1 + ms/1000*7919%5000 }
	points := func(from, to int64) (all []point) {
		for ms := from; ms < to; ms += 1000 {
			all = append(all, point{time: ms, value: value(ms)})
		}
		return all
	}
	// Sealing by time never runs here, as for a bucket whose time has not passed.
	end := bucketStart + days*day
	r.flush(true, false, points(bucketStart, end-hour)...)
	for ms := end - hour; ms < end; ms += 60_000 {
		r.replyBytes = 0
		r.flush(true, false, points(ms, ms+60_000)...)
		list := r.Client.LRange(r.Context(), strings.Replace(r.bucketKey(157), "#r", "#w", 1), 0, -1).Val()
		if held := len(strings.Join(list, "")); held > 5<<10 || r.replyBytes > 80<<10 {
			t.Fatalf("a write left %d bytes in the list, and read %d", held, r.replyBytes)
		}
	}
	for _, from := range []int64{bucketStart, bucketStart + days*day/2 - hour/2, end - hour} {
		r.replyBytes = 0
		r.expect(from, from+hour-1, points(from, from+hour)...)
		if r.replyBytes > 2*140<<10 {
			t.Errorf("reading an hour in both directions fetched %d bytes", r.replyBytes)
		}
	}
}

// Such a bucket is sent in pieces, and the script refuses the call with the first piece.
func TestALargeWriteAfterAWrongGuessIsKeptWhole(t *testing.T) {
	for name, guessed := range map[string]int64{"about its bucket": bucketStart, "about another bucket": bucketStart - 128*day} {
		t.Run(name, func(t *testing.T) {
			r, want := newSealRig(t, true), []point{{time: guessed, value: 1}}
			r.flush(true, true, want...)
			for i := range int64(200) {
				want = append(want, point{time: bucketStart + 1 + i, value: 1 + i, note: strings.Repeat("n", 1000)})
			}
			r.flush(true, true, want...)
			r.expect(0, bucketStart+day, want...)
		})
	}
}

// The notes are long enough to split buckets into several blocks.
func TestRandomWritesSealsClearsAndRepairsEndLikeTheModel(t *testing.T) {
	inBothModes(t, func(r *sealRig) {
		type held struct {
			point
			stream bool
		}
		random, model, splits := rand.New(rand.NewPCG(1, 2)), map[int64]held{}, 0
		placeOf := func(ms int64) int64 {
			if r.Layout.KeepAll {
				return ms
			}
			return ms / day
		}
		noted := func(ms int64) point {
			p := point{time: ms, value: random.Int64N(20)}
			for p.value != 0 && len(p.note) < 6000 {
				p.note += fmt.Sprint(random.Uint64())
			}
			return p
		}
		for range 60 {
			switch step := random.IntN(12); {
			case step < 6:
				stream, points := random.IntN(3) == 0, make([]point, 1+random.IntN(25))
				for i := range points {
					p := noted(bucketStart + (88+random.Int64N(45))*day + random.Int64N(2)*hour)
					if !stream && p.value == 0 {
						p.value = 1
					}
					if old, has := model[placeOf(p.time)]; !has || stream && !old.stream || stream == old.stream && p.time >= old.time {
						model[placeOf(p.time)] = held{p, stream}
					}
					points[i] = p
				}
				r.flush(stream, random.IntN(2) == 0, points...)
			case step < 9:
				r.must(r.seal())
				r.expectSealed(true)
				if r.Client.Type(r.Context(), r.bucketKey(157)).Val() == "zset" {
					splits++
				}
			case step < 11:
				for _, place := range slices.Sorted(maps.Keys(model)) {
					if old := model[place]; !old.stream && random.IntN(4) == 0 {
						p := point{time: old.time, value: 99}
						if !r.Layout.KeepAll {
							p.time += random.Int64N(2)*hour - p.time%day
						}
						r.replace(old.time, p)
						model[place] = held{point: p}
					}
				}
			default:
				r.must(r.ClearReadings(r.Context(), 0, func() ledger.Move { return ledger.Move{Source: "clear", From: []string{""}} }))
				maps.DeleteFunc(model, func(_ int64, h held) bool { return !h.stream })
			}
			from := bucketStart + (80+random.Int64N(20))*day + hour
			var want []point
			for _, place := range slices.Sorted(maps.Keys(model)) {
				if p := model[place].point; p.value != 0 && p.time >= from && p.time <= from+40*day {
					want = append(want, p)
				}
			}
			r.expect(from, from+40*day, want...)
		}
		if splits == 0 {
			r.Error("no bucket was ever split")
		}
	})
}

// replace puts a point in place of the reading of a time, as a repair does.
func (r *sealRig) replace(ms int64, p point) {
	r.Helper()
	id := readings.BucketID{Series: seriesName, Number: ms / day / 128}
	old, err := r.Readings.Held(r.Context(), []readings.Lookup{{BucketID: id, Times: []int64{ms}}})
	r.must(err)
	element := format.Element(format.AppendElement(nil, p.reading(), false, uint32(p.time%day), format.ShapeID{}))
	done, err := r.ReplaceReadings(r.Context(), []readings.Replacement{{BucketID: id, Index: int(ms / day % 128), Old: old[0][0], New: element}})
	if err != nil || !done[0] {
		r.Fatalf("%v was not put in place: %v", p, err)
	}
}
