package verify

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// The memory that a row and a bucket take while they are held, not counting their text.
const (
	rowBytes    = 128
	bucketBytes = 160
)

const (
	bucketsPerRead    = 500
	loggedDifferences = 20
)

// addPending holds a row back, so that its bucket is read once for many rows.
func (v *verifier) addPending(bucket []byte, row slotRow) {
	pending := v.pending[string(bucket)]
	if pending == nil {
		pending = new([]slotRow)
		v.pending[string(bucket)] = pending
		v.pendingBytes += int64(bucketBytes + len(bucket))
	}
	*pending = append(*pending, row)
	v.pendingBytes += int64(rowBytes + len(row.key) + len(row.element))
	v.counts.Checked++
}

// comparePending reads the slots of the pending rows from Redis, and compares each.
func (v *verifier) comparePending(ctx context.Context) error {
	s := v.job.Store
	for part := range slices.Chunk(slices.Sorted(maps.Keys(v.pending)), bucketsPerRead) {
		lookups := make([]readings.Lookup, len(part))
		for i, bucket := range part {
			rows := *v.pending[bucket]
			slices.SortStableFunc(rows, func(a, b slotRow) int { return cmp.Compare(a.time, b.time) })
			lookups[i] = readings.Lookup{BucketID: bucketOf(bucket), Times: make([]int64, len(rows))}
			for j, row := range rows {
				lookups[i].Times[j] = row.time
			}
		}
		var held [][]format.Element
		err := v.job.Retry.Do(ctx, func() (err error) {
			if held, err = s.Readings.Held(ctx, lookups); err != nil {
				return err
			}
			// This comes second, so that it finds any erase that has removed one of the readings.
			_, err = s.Erases.Refresh(ctx)
			return err
		})
		if err != nil {
			return err
		}
		for i, bucket := range part {
			erasedUntil, isErased := s.Erases.Known().Until(lookups[i].Series)
			for j, row := range *v.pending[bucket] {
				if isErased && row.time <= erasedUntil {
					v.counts.Superseded++
				} else if err := v.compare(ctx, bucket, row, held[i][j]); err != nil {
					return err
				}
			}
			delete(v.pending, bucket)
		}
		if v.mismatchBytes > v.options.Memory/2 {
			if err := v.resolveMismatches(ctx); err != nil {
				return err
			}
		}
	}
	v.pendingBytes = 0
	return nil
}

// compare counts a row by what its slot holds, or leaves it to the second pass.
func (v *verifier) compare(ctx context.Context, bucket string, row slotRow, held format.Element) error {
	switch {
	case held == row.element:
	case held.FromStream():
		// If only the stream's flag differs, Redis has this same reading.
		const fromStream = 0x80
		if held[0]&^fromStream == row.element[0] && held[1:] == row.element[1:] {
			break
		}
		v.counts.Superseded++
		// A later row of the same time may agree with the stream, which only the second pass can tell.
		disputed, err := v.dispute(ctx, bucket, row, held)
		if disputed != nil {
			v.addMismatch(bucket, row, held)
		}
		return err
	case held == "":
		v.counts.Missing++
		v.logDifference("missing", bucket, row, held)
		if v.options.Repair {
			v.addMismatch(bucket, row, held)
		}
	default:
		v.addMismatch(bucket, row, held)
	}
	return nil
}

func (v *verifier) logDifference(kind, bucket string, row slotRow, held format.Element) {
	v.differencesSeen++
	if v.differencesSeen > loggedDifferences {
		return
	}
	l, id := v.job.Store.Layout, bucketOf(bucket)
	site, meter, address := format.SplitName(id.Series)
	start := l.SlotStart(l.SlotAt(format.Place{Bucket: id.Number, Index: row.index}))
	describe := func(e format.Element) string {
		if e == "" {
			return "nothing"
		}
		at := l.Calendar.Time(start + e.Offset()).Format(time.RFC3339Nano)
		if content, err := e.Decode(nil); err == nil {
			return fmt.Sprintf("%v at %s", content.Value, at)
		}
		return "several fields at " + at
	}
	v.job.Logger.Warn("a row is "+kind, "id", row.name(), "site", site, "meter", meter, "address", address,
		"table", describe(row.element), "redis", describe(held))
}
