package format

import (
	"encoding/hex"
	"math"
	"testing"

	"github.com/tallymeter/tallymeter/schema"
)

const (
	newYear = 1_735_689_600_000 // 2025-01-01 in UTC
	oneDay  = 86_400_000
)

// dailyEntries returns the stream's readings on consecutive days.
func dailyEntries(t testing.TB, values ...string) (entries []Entry) {
	for i, value := range values {
		entries = append(entries, Entry{Time: newYear + int64(i)*oneDay, Value: decimal(t, value), HasValue: true, FromStream: true})
	}
	return entries
}

// variedEntries returns an entry of each kind, at irregular times.
func variedEntries(t testing.TB) []Entry {
	entries := dailyEntries(t, "0.219", "0.2190001", "-12345678901234567890.123456", "0", "0", "7", "0.3", "0.25", "0.125")
	entries[1].Time += 1000
	entries[2].FromStream = false
	entries[3].HasValue, entries[3].Erased = false, true
	entries[4].HasValue, entries[4].Fields = false, &Fields{Shape: ShapeID{1, 7: 8}, Attributes: []string{"good"}}
	entries[5].Fields = &Fields{Shape: ShapeID{2}, Values: []schema.Decimal{decimal(t, "1.5")}, Attributes: []string{"m³"}}
	entries[6].Fields = &Fields{Shape: ShapeID{1, 7: 8}, Attributes: []string{"estimated"}}
	return entries
}

// twoFrames returns a register that mostly stands still, and that misses a few days.
func twoFrames() (entries []Entry) {
	for i := range int64(300) {
		entries = append(entries, Entry{Time: newYear + (i+i/128)*oneDay, Value: schema.NewDecimal(5000+i/40*(i/40), -1), HasValue: true})
	}
	return entries
}

// The bytes are stored data, so every later release must decode them. A change to the encoder
// alone may add new bytes here, and keeps the old ones for the decoder.
func TestStoredBytesOfBlocks(t *testing.T) {
	for name, sample := range map[string]struct {
		entries []Entry
		hex     string
	}{
		"the example in docs/blocks.md": {dailyEntries(t, "15630.4", "15641.9", "15650", "15662.3"), "01f50479ce27a0a83920c548885adde00fbd0ea41a"},
		"an entry of each kind": {variedEntries(t), "018913e4390d097f512902a31c4c1f633e8e8381791485feeeeded056eabaffd80925fe10f1c2d313233343536" +
			"37383930313233343536373839302e3132333435360100000000000008310304676f6f6409657374696d61746564034500000000000000604685f508036dc2b31049d99459"},
		"two frames": {twoFrames(), "0166e50479cea7001ac55a19594efd803e84eaad863835260d8189a4068bffffff3f0410aa458d75226c8d8e1330837273"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := hex.EncodeToString(AppendBlock(nil, sample.entries)); got != sample.hex {
				t.Errorf("the block is %s, want %s", got, sample.hex)
			}
			stored, err := hex.DecodeString(sample.hex)
			if err != nil {
				t.Fatal(err)
			}
			checkRange(t, string(stored), sample.entries, math.MinInt64, math.MaxInt64)
		})
	}
}
