package readings

import (
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// By names a part of a series, and the index and order that lead with it.
type By int

// The parts, in the order of a series' name.
const (
	BySite By = iota
	ByMeter
	ByAddress
)

// Beyond sorts after every site, meter or address, since UTF-8 has no such byte.
const Beyond = "\xff"

func (by By) index(k keys) string {
	return [...]func() string{k.bySite, k.byMeter, k.byAddress}[by]()
}

// parts is a site, meter and address, each as format.AppendPart spells it.
type parts [3]string

func (by By) places() [3]By {
	return [...][3]By{{BySite, ByMeter, ByAddress}, {ByMeter, BySite, ByAddress}, {ByAddress, BySite, ByMeter}}[by]
}

// member spells a series as this index does.
func (by By) member(p parts) string {
	at := by.places()
	return p[at[0]] + format.Separator + p[at[1]] + format.Separator + p[at[2]]
}

// parts is the inverse of member.
func (by By) parts(member string) (p parts) {
	for _, at := range by.places() {
		p[at], member, _ = strings.Cut(member, format.Separator)
	}
	return p
}

// convert turns a member of this index into one of another.
func (by By) convert(member string, as By) string {
	if by == as {
		return member
	}
	return as.member(by.parts(member))
}

// Condition is what one part of a series must be.
type Condition struct {
	OneOf  []string // none allows any
	Prefix string
}

// Filter holds a Condition for each By.
type Filter [3]Condition

// escaped returns the filter with its values escaped as in series' names, sorted and unique.
func (f Filter) escaped() Filter {
	for by, c := range f {
		values := make([]string, len(c.OneOf))
		for i, value := range c.OneOf {
			values[i] = string(format.AppendPart(nil, value))
		}
		slices.Sort(values)
		f[by] = Condition{slices.Compact(values), string(format.AppendPart(nil, c.Prefix))}
	}
	return f
}

func (f *Filter) matches(p parts) bool {
	for by, c := range f {
		if _, listed := slices.BinarySearch(c.OneOf, p[by]); !listed && c.named() || !strings.HasPrefix(p[by], c.Prefix) {
			return false
		}
	}
	return true
}

func (c Condition) named() bool { return len(c.OneOf) > 0 }

// prefixes returns the prefixes of those members of an index that can match.
func (f *Filter) prefixes(by By) []string {
	if !f[by].named() {
		return []string{f[by].Prefix}
	}
	second := f[by.places()[1]]
	if len(second.OneOf) == 1 {
		second.Prefix = second.OneOf[0] + format.Separator
	}
	prefixes := make([]string, len(f[by].OneOf))
	for i, value := range f[by].OneOf {
		prefixes[i] = value + format.Separator + second.Prefix
	}
	return prefixes
}
