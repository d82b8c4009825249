package rows

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"time"
)

// When clocks go back, a file in local time lists some clock times twice. Only the order of a
// series' rows can tell them apart. So at the first such time, the file is read once more to
// gather them all.

// night is one series on one night on which clocks go back.
type night struct {
	site, meter, address string
	change               int64
}

// side says which of its two instants a row's clock time is.
type side uint8

const (
	unknownSide side = iota
	earlierSide
	laterSide
)

// repeatedTimes has the side of each of a night's rows, in the file's order.
type repeatedTimes map[night][]side

// settleRepeated corrects the present row's time if its clock time occurs twice.
func (r *CSVRows) settleRepeated(ctx context.Context, cells [][]byte) (err error) {
	if r.Skip == nil && r.twice[0] == 0 || r.file.mapping.Usage {
		return nil
	}
	n, ok := r.nightOf(cells)
	if !ok {
		return nil
	}
	if r.file.repeated == nil {
		if r.file.repeated, err = r.file.findRepeated(ctx, r.newDecoder); err != nil {
			return err
		}
	}
	sides, at := r.file.repeated[n], r.seen[n]
	r.seen[n]++
	// Without a chooser, the Decoder treats the time as it would in a record.
	if r.decoder.ChooseRepeated = nil; at < len(sides) && sides[at] != unknownSide {
		r.decoder.ChooseRepeated = func(_ int, earlier, later int64) int64 {
			if sides[at] == laterSide {
				return later
			}
			return earlier
		}
	}
	r.decode(cells)
	r.decoder.ChooseRepeated = r.choose
	return nil
}

// nightOf returns the night of a row that has been decoded, if its clock time occurs twice.
// A row with a blank or bad number has its place in the order too.
func (r *CSVRows) nightOf(cells [][]byte) (n night, ok bool) {
	if errors.Is(r.Skip, ErrFiltered) || errors.Is(r.Skip, ErrPastCutoff) && r.twice[0] == 0 {
		return n, false
	}
	if r.Skip != nil {
		mended := slices.Clone(cells)
		for _, at := range r.file.columns.numbers {
			mended[at] = []byte("0")
		}
		r.decode(mended)
		defer func() {
			twice := r.twice
			r.decode(cells)
			r.twice = twice
		}()
	}
	if r.Skip != nil || r.twice[0] == 0 {
		return n, false
	}
	change, _ := time.UnixMilli(r.twice[1]).In(r.file.mapping.Zone).ZoneBounds()
	return night{string(r.Reading.Site), string(r.Reading.Meter), string(r.Reading.Address), change.Unix()}, true
}

func (f *CSVFile) findRepeated(ctx context.Context, newDecoder func(Mapping) (*Decoder, error)) (repeatedTimes, error) {
	r, err := f.Rows(newDecoder)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	var (
		nights    = map[night][]int64{}
		plain     []byte // the last time that occurs only once
		plainTime int64
		rises     int // how many more times rose than fell
	)
	for ctx.Err() == nil {
		cells, err := r.read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		} else if cells == nil || bytes.Equal(r.isoTime, plain) {
			continue
		}
		if r.decode(cells); r.Skip == nil && r.twice[0] == 0 {
			if plain != nil && r.Reading.Time > plainTime {
				rises++
			} else if plain != nil {
				rises--
			}
			plain, plainTime = append(plain[:0], r.isoTime...), r.Reading.Time
		} else if n, ok := r.nightOf(cells); ok {
			nights[n] = append(nights[n], r.twice[0])
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	repeated := repeatedTimes{}
	for n, times := range nights {
		if rises < 0 { // the newest row comes first
			slices.Reverse(times)
		}
		if repeated[n] = sidesOf(times); rises < 0 {
			slices.Reverse(repeated[n])
		}
	}
	return repeated, nil
}

// sidesOf takes a night's clock times, oldest first. If they go back once, that is where the clocks
// did. Otherwise, as in a file that is sorted by the clock, the first of two equal times is the earlier.
func sidesOf(times []int64) []side {
	var steps []int
	count, seen, sides := map[int64]int{}, map[int64]int{}, make([]side, len(times))
	for i, t := range times {
		if count[t]++; i > 0 && t <= times[i-1] {
			steps = append(steps, i)
		}
	}
	for i, t := range times {
		seen[t]++
		switch {
		case len(steps) == 1 && i >= steps[0], len(steps) > 1 && count[t] > 1 && 2*seen[t] > count[t]:
			sides[i] = laterSide
		case len(steps) == 1, count[t] > 1:
			sides[i] = earlierSide
		}
	}
	return sides
}
