package api

import (
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// params reads a query strictly. Each getter marks its name as known and keeps
// the first fault, which done returns.
type params struct {
	values url.Values
	known  []string
	fault  error
}

func parseParams(query string) *params {
	values, err := url.ParseQuery(query)
	p := &params{values: values}
	if err != nil {
		p.refuse("the query cannot be read (%v): in a value, write %% as %%25 and ; as %%3B", err)
	}
	return p
}

// refuse notes a fault, unless there is one already.
func (p *params) refuse(format string, args ...any) {
	if p.fault == nil {
		p.fault = badParameter(format, args...)
	}
}

// done returns the first fault, or else names a parameter that no getter asked for.
func (p *params) done() error {
	for _, name := range slices.Sorted(maps.Keys(p.values)) {
		if len(p.known) == 0 {
			p.refuse("unknown parameter %.80q: this route takes none", name)
		} else if !p.isKnown(name) {
			p.refuse("unknown parameter %.80q: this route takes %s", name, strings.Join(p.known, ", "))
		}
	}
	return p.fault
}

// A parameter that begins with labelPrefix filters by a label. anyLabel stands for them all.
const (
	labelPrefix = "label."
	anyLabel    = labelPrefix + "NAME"
)

func (p *params) isKnown(name string) bool {
	if strings.HasPrefix(name, labelPrefix) {
		name = anyLabel
	}
	return slices.Contains(p.known, name)
}

// labels returns the values of each parameter label.NAME, by NAME.
func (p *params) labels() map[string][]string {
	p.list(anyLabel)
	labels := map[string][]string{}
	for parameter := range p.values {
		if name, found := strings.CutPrefix(parameter, labelPrefix); found {
			labels[name] = p.list(parameter)
		}
	}
	return labels
}

// duration returns a length of time above 0, or 0 if the parameter is absent.
func (p *params) duration(name string) time.Duration {
	if !p.has(name) {
		return 0
	}
	text := p.text(name)
	length, err := time.ParseDuration(text)
	if digits, inDays := strings.CutSuffix(text, "d"); inDays {
		var days int
		days, err = strconv.Atoi(digits)
		length = time.Duration(min(max(days, 0), maxDays)) * 24 * time.Hour
	}
	if err != nil || length <= 0 {
		p.refuse("%s: %.80q is not a length of time above 0, such as 3d, 36h or 90m", name, text)
	}
	return length
}

// has reports whether a parameter is given, even empty.
func (p *params) has(name string) bool { return len(p.list(name)) > 0 }

// list returns the values of a parameter that may be repeated.
func (p *params) list(name string) []string {
	if !p.isKnown(name) {
		p.known = append(p.known, name)
	}
	for _, value := range p.values[name] {
		if !utf8.ValidString(value) {
			p.refuse("%s: %.80q is not valid UTF-8", name, value)
		}
	}
	return p.values[name]
}

// text returns a parameter that may be given once, or "".
func (p *params) text(name string) string {
	values := p.list(name)
	if len(values) == 0 {
		return ""
	}
	if len(values) > 1 {
		p.refuse("%s: given %d times, and may be given once", name, len(values))
	}
	return values[0]
}

// choice returns one of allowed, or "" if the parameter is absent.
func (p *params) choice(name string, allowed ...string) string {
	value := p.text(name)
	if p.has(name) && !slices.Contains(allowed, value) {
		p.refuse("%s: %.80q is not one of %s", name, value, strings.Join(allowed, ", "))
		return ""
	}
	return value
}

// number returns a whole number from least to most, or absent.
func (p *params) number(name string, absent, least, most int) int {
	if !p.has(name) {
		return absent
	}
	n, err := strconv.Atoi(p.text(name))
	if err != nil || n < least || n > most {
		p.refuse("%s: %.80q is not a whole number from %d to %d", name, p.text(name), least, most)
		return absent
	}
	return n
}

// wantsCSV reads format.
func (p *params) wantsCSV() bool { return p.choice("format", "json", "csv") == "csv" }

// limit reads limit, where 0 is all. CSV has no default limit.
func (p *params) limit(absent int) int {
	if p.wantsCSV() {
		absent = 0
	}
	return p.number("limit", absent, 0, math.MaxInt32)
}

// page is a part of a list.
type page struct{ offset, limit int }

func (p *params) page(defaultLimit int) page {
	return page{limit: p.limit(defaultLimit), offset: p.number("offset", 0, 0, math.MaxInt32)}
}

// cutPage returns the page's items, and never nil.
func cutPage[T any](items []T, p page) []T {
	items = items[min(p.offset, len(items)):]
	if len(items) == 0 {
		return []T{}
	}
	if p.limit > 0 {
		return items[:min(p.limit, len(items))]
	}
	return items
}
