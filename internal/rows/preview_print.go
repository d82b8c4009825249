package rows

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// PreviewSummary is a Preview with its times in a zone. It is meant for JSON.
type PreviewSummary struct {
	*Preview
	First []previewRecord `json:"first"`
	From  string          `json:"from,omitempty"`
	Until string          `json:"until,omitempty"`
	// Names is the number of series or keys.
	Names  int             `json:"names"`
	Causes []*previewCause `json:"rejections"`
}

// Summary returns what Print shows, but for the list of series or keys.
func (p *Preview) Summary(zone *time.Location) PreviewSummary {
	format := func(ms int64) string { return time.UnixMilli(ms).In(zone).Format(time.RFC3339Nano) }
	s := PreviewSummary{Preview: p, First: append([]previewRecord{}, p.first...), Names: len(p.names), Causes: append([]*previewCause{}, p.causes...)}
	for i := range s.First {
		s.First[i].Time = format(s.First[i].time)
	}
	if p.Records > 0 {
		s.From, s.Until = format(p.from), format(p.until)
	}
	slices.SortStableFunc(s.Causes, func(a, b *previewCause) int { return cmp.Compare(b.Count, a.Count) })
	return s
}

// Print writes the first records, then the series or keys, the range of time, and the rejections by cause.
func (p *Preview) Print(w io.Writer, zone *time.Location) error {
	var out bytes.Buffer
	s, encoder := p.Summary(zone), json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if p.Records > 0 {
		out.WriteString("The first records:\n")
	}
	for _, record := range s.First {
		out.WriteString("  ")
		if err := encoder.Encode(record); err != nil {
			return err
		}
	}
	fmt.Fprintf(&out, "Records: %d", p.Records)
	if p.Records > 0 {
		fmt.Fprintf(&out, ", from %s to %s", s.From, s.Until)
	}
	out.WriteString("\n")
	p.printNames(&out)
	for i, count := range []int64{p.Blank, p.Filtered, p.PastCutoff} {
		if count > 0 {
			fmt.Fprintf(&out, "%s: %d\n", []string{"Blank", "Filtered", "Left to the stream"}[i], count)
		}
	}
	fmt.Fprintf(&out, "Rejected: %d\n", p.Rejected)
	for _, c := range s.Causes {
		fmt.Fprintf(&out, "  %d as %s, first at %s: %s\n", c.Count, c.Reason, c.Where, c.Message)
	}
	_, err := w.Write(out.Bytes())
	return err
}

func (p *Preview) printNames(out *bytes.Buffer) {
	title, labels, more := "Series", []string{"site", "meter", "address"}, ""
	if p.usage {
		title, labels = "Keys", []string{"category", "key"}
	}
	if len(p.names) == maxPreviewNames {
		more = " or more"
	}
	if len(p.names) > 0 {
		fmt.Fprintf(out, "%s: %d%s\n", title, len(p.names), more)
	}
	for i, name := range slices.Sorted(maps.Keys(p.names)) {
		if i == previewNames {
			fmt.Fprintf(out, "  and %d more\n", len(p.names)-i)
			break
		}
		out.WriteString(" ")
		for j, part := range strings.Split(name, nameSeparator)[:len(labels)] {
			if part != "" {
				fmt.Fprintf(out, " %s %q", labels[j], part)
			}
		}
		fmt.Fprintf(out, ": %d\n", *p.names[name])
	}
}
