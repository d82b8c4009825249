package consumption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/schema"
)

// Series names a sequence of readings.
type Series struct{ Site, Meter, Address string }

// Compare orders series as the store lists them.
func (s Series) Compare(other Series) int {
	return cmp.Or(strings.Compare(s.Site, other.Site), strings.Compare(s.Meter, other.Meter), strings.Compare(s.Address, other.Address))
}

// Catalog lists the meters that should exist.
type Catalog struct {
	// HasSite, HasMeter and HasAddress say by which parts the entries name series. A part that
	// the catalog lacks matches any.
	HasSite, HasMeter, HasAddress bool
	Entries                       []Entry
}

// naming returns the grouping whose groups are the series of one entry.
func (c *Catalog) naming() *grouping {
	return &grouping{site: c.HasSite, meter: c.HasMeter, address: c.HasAddress}
}

// Entry is one row of a catalog.
type Entry struct {
	Site, Meter, Address string
	// Type, if set, names the series' type, whatever the types' patterns say.
	Type string
	// Multiplier, unless it is 0, takes the place of the type's.
	Multiplier schema.Decimal
	// From and Until bound the time in service. From is included and Until is not, so a last
	// date in service is given as the start of the next day. A zero time leaves that end open.
	From, Until time.Time
	Labels      map[string]string
}

func (e *Entry) series() Series { return Series{e.Site, e.Meter, e.Address} }

func (e *Entry) equals(other *Entry) bool {
	return e.Type == other.Type && e.Multiplier.Cmp(other.Multiplier) == 0 &&
		e.From.Equal(other.From) && e.Until.Equal(other.Until) && maps.Equal(e.Labels, other.Labels)
}

// Meters knows each series' type and its entry in the catalog. It is immutable, and safe for
// concurrent use. A nil *Meters has no types and an empty catalog.
type Meters struct {
	types    map[string]Type
	exact    map[string]string // the types of patterns without a *
	patterns []typePattern     // the others, longest first
	catalog  Catalog           // with entries in the order of their series
	entries  map[Series]*Entry
	labels   []string
}

type typePattern struct{ pattern, typeName string }

// NewMeters checks the types and the catalog, which may both be empty. It refuses a catalog
// that names an unknown type, or that lists a series twice in different ways.
func NewMeters(types map[string]Type, catalog Catalog) (*Meters, error) {
	if err := ValidateTypes(types); err != nil {
		return nil, err
	}
	m := &Meters{types: maps.Clone(types), exact: map[string]string{}, catalog: catalog}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		for _, pattern := range types[name].Meters {
			if strings.Contains(pattern, "*") {
				m.patterns = append(m.patterns, typePattern{pattern, name})
			} else {
				m.exact[pattern] = name
			}
		}
	}
	slices.SortStableFunc(m.patterns, func(a, b typePattern) int { return len(b.pattern) - len(a.pattern) })
	if err := m.index(); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Meters) index() error {
	entries := slices.Clone(m.catalog.Entries)
	if len(entries) > 0 && !m.catalog.HasSite && !m.catalog.HasMeter && !m.catalog.HasAddress {
		return fmt.Errorf("the catalog needs a column named site, meter or address")
	}
	for i := range entries {
		e := &entries[i]
		key := m.key(e.series())
		e.Site, e.Meter, e.Address = key.Site, key.Meter, key.Address
	}
	slices.SortFunc(entries, func(a, b Entry) int { return a.series().Compare(b.series()) })
	entries = slices.CompactFunc(entries, func(a, b Entry) bool { return a.series() == b.series() && a.equals(&b) })
	m.catalog.Entries, m.entries = entries, make(map[Series]*Entry, len(entries))
	labels := map[string]bool{}
	for i := range entries {
		e := &entries[i]
		problem := ""
		switch _, known := m.types[e.Type]; {
		case m.entries[e.series()] != nil:
			problem = "is there twice, with different values: keep one of the rows"
		case e.Type != "" && !known:
			problem = fmt.Sprintf("has the type %.80q, which is not in readings.types", e.Type)
		case !e.From.IsZero() && !e.Until.IsZero() && e.Until.Before(e.From):
			problem = "has an until that is before its from"
		}
		if problem != "" {
			return fmt.Errorf("the catalog's row for site %.80q, meter %.80q and address %.80q %s", e.Site, e.Meter, e.Address, problem)
		}
		m.entries[e.series()] = e
		for name := range e.Labels {
			labels[name] = true
		}
	}
	m.labels = slices.Sorted(maps.Keys(labels))
	return nil
}

// key empties the parts of a series that the catalog lacks.
func (m *Meters) key(s Series) Series { return m.catalog.naming().parts(s) }

// Catalog returns the catalog, with its entries in the order of series. Do not change them.
func (m *Meters) Catalog() Catalog {
	if m == nil {
		return Catalog{}
	}
	return m.catalog
}

// LabelNames returns the names of the catalog's labels, sorted. Do not change them.
func (m *Meters) LabelNames() []string {
	if m == nil {
		return nil
	}
	return m.labels
}

// Entry returns the catalog's entry for a series, or nil. Do not change it.
func (m *Meters) Entry(site, meter, address string) *Entry {
	if m == nil {
		return nil
	}
	return m.entries[m.key(Series{site, meter, address})]
}

// TypeOf returns a series' type and its name, with the catalog's multiplier if there is one.
// The name is "" if the series has no type.
func (m *Meters) TypeOf(site, meter, address string) (name string, t Type) {
	if m == nil {
		return "", t
	}
	entry := m.Entry(site, meter, address)
	name = m.typeName(meter, entry)
	if t = m.types[name]; entry != nil && entry.Multiplier.Sign() != 0 {
		t.Multiplier = entry.Multiplier.String()
	}
	return name, t
}

// typeName takes a pattern without a * before any other, since it can match no other meter.
func (m *Meters) typeName(meter string, entry *Entry) string {
	if entry != nil && entry.Type != "" {
		return entry.Type
	}
	if name, found := m.exact[meter]; found {
		return name
	}
	for _, p := range m.patterns {
		if setting.Matches(p.pattern, meter) {
			return p.typeName
		}
	}
	return ""
}
