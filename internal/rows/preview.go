package rows

import (
	"errors"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/schema"
)

const (
	previewRecords = 5
	previewNames   = 10
	// maxPreviewNames bounds the memory for counting series or keys.
	maxPreviewNames = 200_000
	maxPreviewCause = 20
)

// Preview sums up what a source's rows or messages would become. The zero value is empty.
type Preview struct {
	Records    int64 `json:"records"`
	Rejected   int64 `json:"rejected"`
	Blank      int64 `json:"blank"`
	Filtered   int64 `json:"filtered"`
	PastCutoff int64 `json:"left_to_stream"`

	first       []previewRecord
	from, until int64
	usage       bool
	names       map[string]*int64 // the records of each series or key
	name        []byte
	causes      []*previewCause
}

type previewRecord struct {
	Site       string                    `json:"site,omitempty"`
	Meter      string                    `json:"meter,omitempty"`
	Address    string                    `json:"address,omitempty"`
	Category   string                    `json:"category,omitempty"`
	Time       string                    `json:"time"`
	Value      *schema.Decimal           `json:"value,omitempty"`
	Values     map[string]schema.Decimal `json:"values,omitempty"`
	Attributes map[string]string         `json:"attributes,omitempty"`
	Erase      bool                      `json:"erase,omitempty"`
	Counts     map[string]uint64         `json:"counts,omitempty"`
	Gauges     map[string]float64        `json:"gauges,omitempty"`
	Service    string                    `json:"service,omitempty"`
	Env        string                    `json:"env,omitempty"`

	time int64
}

// previewCause is the rejections that have one reason and are about one field.
type previewCause struct {
	Reason schema.Reason `json:"reason"`
	Count  int64         `json:"count"`
	// Where and Message are those of the first.
	Where   string `json:"where"`
	Message string `json:"message"`

	field string
}

// AddReading counts a checked reading.
func (p *Preview) AddReading(r *schema.Reading) {
	if len(p.first) < previewRecords {
		shown := previewRecord{
			Site: string(r.Site), Meter: string(r.Meter), Address: string(r.Address), time: r.Time, Erase: r.Erase,
			Values: map[string]schema.Decimal{}, Attributes: map[string]string{},
		}
		if value := r.Value; r.HasValue {
			shown.Value = &value
		}
		for _, field := range r.Values {
			shown.Values[strings.Clone(field.Name)] = field.Value
		}
		for _, a := range r.Attributes {
			shown.Attributes[strings.Clone(a.Name)] = strings.Clone(a.Value)
		}
		p.first = append(p.first, shown)
	}
	p.addTime(r.Time)
	p.addName(r.Site, r.Meter, r.Address)
}

// AddUsage counts a checked usage record.
func (p *Preview) AddUsage(u *schema.Usage) {
	if p.usage = true; len(p.first) < previewRecords {
		shown := previewRecord{
			Category: string(u.Category), time: u.Time, Service: string(u.Service), Env: string(u.Env),
			Counts: map[string]uint64{}, Gauges: map[string]float64{},
		}
		for _, use := range u.Uses {
			shown.Counts[string(use.Key)] += use.Count
		}
		for _, gauge := range u.Gauges {
			shown.Gauges[string(gauge.Key)] = gauge.Value
		}
		p.first = append(p.first, shown)
	}
	p.addTime(u.Time)
	for _, use := range u.Uses {
		p.addName(u.Category, use.Key)
	}
}

func (p *Preview) addTime(ms int64) {
	if p.Records++; p.Records == 1 {
		p.from, p.until, p.names = ms, ms, map[string]*int64{}
	}
	p.from, p.until = min(p.from, ms), max(p.until, ms)
}

func (p *Preview) addName(parts ...[]byte) {
	p.name = p.name[:0]
	for _, part := range parts {
		p.name = append(append(p.name, part...), nameSeparator...)
	}
	if count := p.names[string(p.name)]; count != nil {
		*count++
	} else if len(p.names) < maxPreviewNames {
		p.names[string(p.name)] = new(int64(1))
	}
}

// nameSeparator is in no valid UTF-8.
const nameSeparator = "\xff"

// Skip counts a row or message that gave no record. where says which one it is, as in "line 7".
func (p *Preview) Skip(cause error, where string) {
	switch {
	case errors.Is(cause, ErrBlank):
		p.Blank++
	case errors.Is(cause, ErrFiltered):
		p.Filtered++
	case errors.Is(cause, ErrPastCutoff):
		p.PastCutoff++
	default:
		p.Rejected++
		r := RejectionOf(cause)
		field, _, _ := strings.Cut(r.Message, ":")
		at := slices.IndexFunc(p.causes, func(c *previewCause) bool {
			return c.Reason == r.Reason && (c.field == field || len(p.causes) >= maxPreviewCause)
		})
		if at < 0 {
			at, p.causes = len(p.causes), append(p.causes, &previewCause{Reason: r.Reason, Where: where, Message: r.Message, field: field})
		}
		p.causes[at].Count++
	}
}
