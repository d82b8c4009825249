package setting

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// Size is a number of bytes, written like 256MiB.
type Size int64

// The binary units.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// A bare K, M or G is left out: it is decimal to Kubernetes and Redis but binary to the
// JVM, and Kubernetes reads "m" as a thousandth.
var units = map[string]Size{
	"": 1, "b": 1,
	"kib": KiB, "mib": MiB, "gib": GiB, "tib": TiB,
	"ki": KiB, "mi": MiB, "gi": GiB, "ti": TiB,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
}

// UnmarshalText reads a number, which may have a fraction, and a unit in any letter case.
func (s *Size) UnmarshalText(text []byte) error {
	all := strings.ToLower(strings.TrimSpace(string(text)))
	suffix := strings.TrimLeft(all, "0123456789.")
	n, err := strconv.ParseFloat(strings.TrimSuffix(all, suffix), 64)
	unit, known := units[strings.TrimSpace(suffix)]
	if err != nil || !known || n*float64(unit) >= math.MaxInt64 {
		return errors.New("must be a size such as 256MiB; the units are B, KiB, MiB, GiB, TiB, KB, MB, GB and TB")
	}
	*s = Size(n * float64(unit))
	return nil
}

// String uses the largest binary unit that is exact.
func (s Size) String() string {
	for _, unit := range []string{"TiB", "GiB", "MiB", "KiB"} {
		if n := units[strings.ToLower(unit)]; s != 0 && s%n == 0 {
			return strconv.FormatInt(int64(s/n), 10) + unit
		}
	}
	return strconv.FormatInt(int64(s), 10) + "B"
}
