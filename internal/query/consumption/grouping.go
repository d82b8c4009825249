package consumption

import (
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/store/format"
)

// grouping says which series are added up. A group's key is made of its parts and labels. Within
// a key, there are rows for each unit, and for each field if the grouping has that.
type grouping struct {
	isSet                       bool
	site, meter, address, field bool
	labels                      []string
}

// parseGrouping gives each series and field a group of its own if there are no names.
func parseGrouping(names []string) (grouping, error) {
	if len(names) == 0 {
		return grouping{site: true, meter: true, address: true, field: true}, nil
	}
	g := grouping{isSet: true}
	for _, name := range names {
		switch label, isLabel := strings.CutPrefix(name, "label."); {
		case name == "site":
			g.site = true
		case name == "meter":
			g.meter = true
		case name == "address":
			g.address = true
		case name == "field":
			g.field = true
		case name == "all" || slices.Contains(g.labels, label) && isLabel:
		case isLabel:
			g.labels = append(g.labels, label)
		default:
			return g, setting.Errorf("group_by", "is %.80q, but must be site, meter, address, field, label.NAME or all", name)
		}
	}
	return g, nil
}

// followsNames reports whether the order of series' names keeps each group together.
func (g *grouping) followsNames() bool {
	return g.labels == nil && (g.site || !g.meter) && (g.meter || !g.address)
}

// parts empties the parts of a series that the grouping lacks.
func (g *grouping) parts(s Series) (parts Series) {
	if g.site {
		parts.Site = s.Site
	}
	if g.meter {
		parts.Meter = s.Meter
	}
	if g.address {
		parts.Address = s.Address
	}
	return parts
}

// key returns a text that sorts as the member's group does.
func (g *grouping) key(m *Member) string {
	if !g.isSet {
		return m.Name
	}
	s := g.parts(m.Series)
	key := format.AppendName(make([]byte, 0, 64), s.Site, s.Meter, s.Address)
	for _, name := range g.labels {
		key = format.AppendPart(append(key, format.Separator...), m.label(name))
	}
	return string(key)
}

func token(key string) string { return base64.RawURLEncoding.EncodeToString([]byte(key)) }

func (g *grouping) parseToken(token string) (key string, err error) {
	decoded, err := base64.RawURLEncoding.DecodeString(token)
	if key = string(decoded); token != "" && (err != nil || strings.Count(key, format.Separator) != 2+len(g.labels)) {
		return "", errors.New("after: this is not the next of an earlier page with the same group_by")
	}
	return key, nil
}
