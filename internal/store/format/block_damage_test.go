package format

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/schema"
)

// withChecksum returns a block with any content and the right checksum.
func withChecksum(content []byte) string {
	sum := crc32.Checksum(content, crc32.MakeTable(crc32.Castagnoli))
	return string(content) + string(binary.LittleEndian.AppendUint32(nil, sum))
}

func checkDamaged(t *testing.T, block string) {
	t.Helper()
	if got, err := DecodeBlock(make([]Entry, 1), block, math.MinInt64, math.MaxInt64); !errors.Is(err, ErrDamaged) || len(got) != 1 {
		t.Fatalf("%x decodes to %d entries and the error %v", block, len(got)-1, err)
	}
	if _, err := OpenBlock(block); !errors.Is(err, ErrDamaged) {
		t.Fatalf("the span of %x has the error %v", block, err)
	}
}

func TestADamagedBlockIsAnError(t *testing.T) {
	block := string(AppendBlock(nil, variedEntries(t)))
	for i := range len(block) {
		checkDamaged(t, block[:i])
		checkDamaged(t, block[:i]+block[i+1:])
		checkDamaged(t, block+block[i:])
		for flipped := 1; flipped < 256; flipped++ {
			checkDamaged(t, block[:i]+string([]byte{block[i] ^ byte(flipped)})+block[i+1:])
		}
	}
}

func TestABlockOfALaterKindIsRefusedByName(t *testing.T) {
	content := AppendBlock(nil, variedEntries(t))
	content[0] = 2
	block := withChecksum(content[:len(content)-checksumBytes])
	checkDamaged(t, block)
	if _, err := OpenBlock(block); !strings.Contains(err.Error(), "of kind 2") {
		t.Errorf("the error does not name the kind: %v", err)
	}
}

// checkAnyBytes holds that block is either damaged, or valid entries that agree with its span
// and with its ranges, and that survive being stored again.
func checkAnyBytes(t *testing.T, block string) (decoded bool) {
	t.Helper()
	opened, spanErr := OpenBlock(block)
	first, last, count := opened.Span()
	middle := first + (last-first)/2
	for _, at := range []int64{first, middle, last} {
		if _, err := DecodeBlock(nil, block, at, at); err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatalf("%x: %v, want ErrDamaged", block, err)
		}
	}
	entries, err := DecodeBlock(nil, block, math.MinInt64, math.MaxInt64)
	if err != nil {
		if !errors.Is(err, ErrDamaged) || len(entries) != 0 {
			t.Fatalf("%x gives %d entries and %v, want ErrDamaged", block, len(entries), err)
		}
		return false
	}
	if spanErr != nil || count != len(entries) || first != entries[0].Time || last != entries[count-1].Time {
		t.Fatalf("%x has %d entries, and a span of %d from %d to %d (%v)", block, len(entries), count, first, last, spanErr)
	}
	checkRange(t, block, entries, first, middle)
	checkRange(t, block, entries, middle, last)
	checkBlock(t, entries)
	return true
}

func TestAnyContentWithARightChecksumIsDamagedOrValid(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	decoded := map[bool]int{}
	for range 100 {
		block := AppendBlock(nil, randomEntries(t, random, pick(random, 1, 5, 30, 300)))
		for range 40 {
			content := []byte(string(block[:len(block)-checksumBytes]))
			// Heads and parameters are near the start, so that is where most changes go.
			content[random.IntN(1+random.IntN(len(content)))] ^= 1 << random.IntN(8)
			decoded[checkAnyBytes(t, withChecksum(content))]++
		}
	}
	if decoded[true] < 400 || decoded[false] < 400 {
		t.Errorf("too few blocks of one outcome: %v", decoded)
	}
}

func TestEntriesThatNoBlockCanHoldAreRefused(t *testing.T) {
	tooMany := make([]Entry, MaxBlockEntries+1)
	for i := range tooMany {
		tooMany[i].Time = int64(i)
	}
	for name, entries := range map[string][]Entry{
		"none":            nil,
		"too many":        tooMany,
		"one time twice":  {{Time: 5}, {Time: 5}},
		"falling times":   {{Time: 5}, {Time: 9}, {Time: 7}},
		"a distant time":  {{Time: maxBlockTime + 1}},
		"a huge value":    {{Value: schema.NewDecimal(1, 39), HasValue: true}},
		"too many values": {{Fields: &Fields{Values: make([]schema.Decimal, schema.MaxValues+1)}}},
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if message, _ := recover().(string); !strings.HasPrefix(message, "format: ") {
					t.Errorf("AppendBlock panicked with %q, want its own message", message)
				}
			}()
			AppendBlock(nil, entries)
		})
	}
}
