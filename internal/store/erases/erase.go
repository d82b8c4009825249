// Package erases owns the erases of series: what one is, the Redis keys that hold them, and
// the rule by which writers leave erased data out. docs/erasing.md is the user's side of it.
//
// Erases only accumulate, so their number says how many a program knows. Each shard stores the
// number that its writers must know, and the flush script refuses a writer that knows fewer.
// A consumer raises that number before it removes anything from the shard. So whatever a writer
// has stored in ignorance is there when the removal begins, and nothing follows it. If Redis
// goes back in time, the number goes back with the data, and the removal is repeated.
package erases

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// Parts says which parts of a series' name an erase compares.
type Parts uint8

// The parts, in the order of a series' name.
const (
	Site Parts = 1 << iota
	Meter
	Address
)

// partNames spells each combination of parts.
var partNames = [...]string{1: "site", "meter", "site+meter", "address", "site+address", "meter+address", "site+meter+address"}

// target stands for the series whose names agree in some parts, without holding those names.
type target struct {
	parts Parts
	hash  [16]byte
}

// targetOf takes a name as format.AppendName spells it. It hashes that name with the other
// parts left empty.
func targetOf(parts Parts, series string) target {
	text := make([]byte, 0, 256)
	for part := Site; part <= Address; part <<= 1 {
		var value string
		value, series, _ = strings.Cut(series, format.Separator)
		if parts&part != 0 {
			text = append(text, value...)
		}
		if part != Address {
			text = append(text, format.Separator...)
		}
	}
	sum := sha256.Sum256(text)
	return target{parts, [16]byte(sum[:16])}
}

// Erase removes some series' readings up to a time.
type Erase struct {
	target target
	until  int64 // in Unix milliseconds, and included
}

// New returns the erase of every series whose name agrees with the given one in some parts.
func New(parts Parts, series string, until int64) Erase { return Erase{targetOf(parts, series), until} }

// String is the form that Kafka and Redis store: the parts, the hash and the time.
func (e Erase) String() string {
	return partNames[e.target.parts] + " " + hex.EncodeToString(e.target.hash[:]) + " " + strconv.FormatInt(e.until, 10)
}

// Parse is the inverse of String.
func Parse(text string) (e Erase, err error) {
	if fields := strings.SplitN(text, " ", 3); len(fields) == 3 {
		for parts, name := range partNames {
			if name == fields[0] {
				e.target.parts = Parts(parts)
			}
		}
		// The comparison below finds any fault in these two.
		hash, _ := hex.DecodeString(fields[1])
		e.until, _ = strconv.ParseInt(fields[2], 10, 64)
		copy(e.target.hash[:], hash)
	}
	if e.target.parts == 0 || e.String() != text {
		return Erase{}, fmt.Errorf("%.40q is not an erase that Tallymeter wrote", text)
	}
	return e, nil
}
