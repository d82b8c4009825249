package schema

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

var canonical = regexp.MustCompile(`^(0|-?(0\.\d*[1-9]|[1-9]\d*(\.\d*[1-9])?))$`)

func rat(t testing.TB, s string) *big.Rat {
	t.Helper()
	r, ok := new(big.Rat).SetString(s)
	if !ok {
		t.Fatalf("%q is not a number", s)
	}
	return r
}

func wantValue(t testing.TB, what string, got Decimal, want *big.Rat) {
	t.Helper()
	coef, _, small := got.Parts()
	if s := got.String(); !canonical.MatchString(s) || rat(t, s).Cmp(want) != 0 || got.Sign() != want.Sign() {
		t.Fatalf("%s = %s, want %s", what, s, want.FloatString(45))
	}
	if small && coef != 0 && coef%10 == 0 || !small && got.wide.IsInt64() {
		t.Fatalf("%s = %#v is not normalised", what, got)
	}
}

func randomNumber(random *rand.Rand) string {
	edges := []int64{0, 1, -1, 5, 25, math.MaxInt64, math.MinInt64, math.MaxInt64 / 10, math.MinInt64/10 - 1}
	switch random.IntN(4) {
	case 0:
		return fmt.Sprintf("%de%d", edges[random.IntN(len(edges))], random.IntN(3)-1)
	case 1:
		return fmt.Sprintf("%d.%de%d", int64(random.Uint64())/10, random.Int64(), random.IntN(30)-15)
	}
	return fmt.Sprintf("%de%d", int64(random.Uint64())>>random.IntN(64), random.IntN(20)-15)
}

func roundHalfEven(r *big.Rat, places int) *big.Rat {
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(places)), nil)
	scaled := new(big.Rat).Mul(r, new(big.Rat).SetInt(unit))
	scaled.Add(scaled, big.NewRat(1, 2))
	floor := new(big.Int).Div(scaled.Num(), scaled.Denom())
	if scaled.IsInt() && floor.Bit(0) == 1 {
		floor.Sub(floor, big.NewInt(1))
	}
	return new(big.Rat).SetFrac(floor, unit)
}

func TestDecimalAgreesWithBigRat(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		x, y := randomNumber(random), randomNumber(random)
		a, errA := ParseDecimal(x)
		b, errB := ParseDecimalBytes([]byte(y))
		if errA != nil || errB != nil {
			t.Fatal(errA, errB)
		}
		p, q := rat(t, x), rat(t, y)
		wantValue(t, x, a, p)
		wantValue(t, x+" + "+y, a.Add(b), new(big.Rat).Add(p, q))
		wantValue(t, x+" - "+y, a.Sub(b), new(big.Rat).Sub(p, q))
		wantValue(t, x+" + and - "+y, a.Add(b).Sub(b), p)
		n, places := []int64{1, 2, -2, 3, 4, 8, 365, math.MaxInt64}[random.IntN(8)], random.IntN(13)
		wantValue(t, fmt.Sprint(x, " / ", n, " at ", places), a.Div(n, places), roundHalfEven(new(big.Rat).Quo(p, big.NewRat(n, 1)), places))
		if f, _ := p.Float64(); a.Cmp(b) != p.Cmp(q) || a.Float64() != f {
			t.Fatalf("%s: Cmp(%s) = %d, Float64 = %v", x, y, a.Cmp(b), a.Float64())
		}
	}
}

func TestDecimalLimits(t *testing.T) {
	nines := strings.Repeat("9", 38)
	for _, s := range []string{"1e38", "-1e38", "1e-38", nines, "0." + nines, "1." + strings.Repeat("0", 380), ".5", "5.", "+5", "007", "-0", " 1.5\r\n"} {
		got, err := ParseDecimal(s)
		if err != nil || got.checkLimits() != nil {
			t.Fatalf("%q: %v, %v", s, err, got.checkLimits())
		}
		wantValue(t, s, got, rat(t, strings.TrimSpace(s)))
	}
	for _, s := range []string{
		"", ".", "-", "e5", "1e", "1e+", "1.2.3", "0x10", "1_000", "1 000", "Inf", "--1", "1e1.5", "1.1e38", "2e38", "9e-39",
		"0." + nines + "9", strings.Repeat("7", 380), "1e999999999", "1e-999999999", "1e18446744073709551617",
	} {
		_, err := ParseDecimal(s)
		wantRejection(t, s, err, ReasonBadValue, "")
	}
}

func TestSmallDecimalsDoNotAllocate(t *testing.T) {
	input, buffer := []byte("15630.4"), make([]byte, 0, 64)
	allocations := testing.AllocsPerRun(10, func() {
		d, _ := ParseDecimalBytes(input)
		buffer, _ = d.Add(NewDecimal(25, -2)).Sub(NewDecimal(1, 2)).Div(3, 12).AppendText(buffer[:0])
	})
	if allocations != 0 || string(buffer) != "5176.883333333333" {
		t.Errorf("%s in %v allocations", buffer, allocations)
	}
}

func FuzzDecimal(f *testing.F) {
	for _, s := range []string{"0", "-0.5", "1e-05", "12345678901234567890.123456", "9223372036854775808", "100.00e2"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		d, err := ParseDecimal(s)
		if err != nil {
			wantRejection(t, s, err, ReasonBadValue, "")
		} else if d.Sign() != 0 { // big.Rat cannot read 0e999999999999999999999
			wantValue(t, s, d, rat(t, strings.TrimSpace(s)))
		}
	})
}
