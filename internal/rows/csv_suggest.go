package rows

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/rows/csvfile"
	"github.com/tallymeter/tallymeter/schema"
)

// sampledRows is how many rows SuggestJob looks at.
const sampledRows = 2000

var (
	clockOnly = regexp.MustCompile(`^\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?$`)
	// These match headings.
	timeHeading   = regexp.MustCompile(`(?i)time|date|stamp|^ts$`)
	seriesHeading = regexp.MustCompile(`(?i)^(meter|device|sensor|site|serial|ean|mpan|z[aä]hler)[ _-]?(|id|no|number|nummer|name|code)$|^id$|[ _]id$|^eancode`)
	notInJobName  = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
)

// sampleColumn is one column of a file's first rows.
type sampleColumn struct {
	heading string
	name    string // for the mapping, in YAML
	cells   []string
	isUsed  bool
}

// mostly reports whether at least four in five of the cells that are not blank pass a test.
func (c *sampleColumn) mostly(test func(string) bool) bool {
	passed, filled := 0, 0
	for _, cell := range c.cells {
		if !schema.IsBlank([]byte(cell)) {
			if filled++; test(cell) {
				passed++
			}
		}
	}
	return passed > 0 && 5*passed >= 4*filled
}

func isNumber(cell string) bool {
	_, pointErr := schema.ParseNumber([]byte(cell), ".")
	_, commaErr := schema.ParseNumber([]byte(cell), ",")
	return pointErr == nil || commaErr == nil
}

func (c *sampleColumn) holdsTimes() bool {
	return c.mostly(func(cell string) bool {
		_, isShort := parseShortDate([]byte(cell))
		_, err := schema.ParseTime(cell, time.UTC)
		return isShort || err == nil && (!isNumber(cell) || timeHeading.MatchString(c.heading))
	})
}

func (c *sampleColumn) holdsAmounts() bool {
	return !seriesHeading.MatchString(c.heading) && c.mostly(func(cell string) bool {
		return isNumber(cell) && (len(cell) < 12 || strings.ContainsAny(cell, ".,"))
	})
}

type sample []*sampleColumn

// take returns the names of up to limit columns that pass a test and that no field has yet.
func (s sample) take(limit int, test func(*sampleColumn) bool) (names []string) {
	for _, c := range s {
		if len(names) < limit && !c.isUsed && test(c) {
			c.isUsed, names = true, append(names, c.name)
		}
	}
	return names
}

// repeats counts the rows that agree with an earlier row in the used columns and in extra, which may be nil.
func (s sample) repeats(extra *sampleColumn) int {
	seen := map[string]bool{}
	for row := range s[0].cells {
		var key []string
		for _, c := range s {
			if c.isUsed || c == extra {
				key = append(key, c.cells[row])
			}
		}
		seen[strings.Join(key, nameSeparator)] = true
	}
	return len(s[0].cells) - len(seen)
}

// SuggestJob returns a configuration with a job to start from, made from a file's header and first
// rows. It is meant for a person to check. settings are further keys of the job, of which empty ones are left out.
func SuggestJob(spec CSVSpec, settings [][2]string) (string, error) {
	s, err := readSample(spec)
	if err != nil {
		return "", CSVFault(spec.Name, err)
	}
	times := s.take(1, (*sampleColumn).holdsTimes)
	if at := slices.IndexFunc(s, func(c *sampleColumn) bool { return c.isUsed }); at >= 0 && !s[at].mostly(func(cell string) bool { return strings.Contains(cell, ":") }) {
		times = append(times, s[at:].take(1, func(c *sampleColumn) bool { return c.mostly(clockOnly.MatchString) })...)
	} else if at < 0 {
		if times = s.take(1, func(c *sampleColumn) bool { return timeHeading.MatchString(c.heading) }); times == nil {
			times = s.take(1, func(*sampleColumn) bool { return true })
		}
	}
	isText := func(c *sampleColumn) bool {
		return !c.holdsAmounts() && !c.holdsTimes() && !c.mostly(clockOnly.MatchString) && c.mostly(func(string) bool { return true })
	}
	series := s.take(1, func(c *sampleColumn) bool {
		return isText(c) && seriesHeading.MatchString(c.heading) && strings.Contains(strings.ToLower(c.heading), "meter")
	})
	if series == nil {
		series = s.take(1, func(c *sampleColumn) bool { return isText(c) && seriesHeading.MatchString(c.heading) })
	}
	// Rows that share a time are told apart by further columns.
	series = append(series, s.take(4, func(c *sampleColumn) bool { return isText(c) && 2*s.repeats(c) < s.repeats(nil) })...)
	amounts := s.take(schema.MaxValues, (*sampleColumn).holdsAmounts)

	name, _, _ := strings.Cut(filepath.Base(spec.Name), ".")
	name = cmp.Or(strings.Trim(notInJobName.ReplaceAllString(name, "-"), "-"), "export")
	name = strconv.Quote(name[:min(len(name), 64)])
	var job strings.Builder
	job.WriteString("# The header does not have the records' own field names, so the file needs a job. This one is made from\n" +
		"# its first rows. Save it as job.yaml, check it, and try it with: backfill --config job.yaml --dry-run\n" +
		"backfill:\n  jobs:\n    " + name + ":\n")
	for _, setting := range settings {
		if setting[1] != "" {
			fmt.Fprintf(&job, "      %s: %q\n", setting[0], setting[1])
		}
	}
	job.WriteString("      columns:\n")
	writeField(&job, "time", times)
	writeField(&job, "meter", series)
	if len(amounts) == 0 {
		job.WriteString("        # No column holds numbers. For uses, set kind: usage and before, and name the column key in place of meter.\n")
	} else if len(amounts) == 1 {
		writeField(&job, "value", amounts)
	} else {
		writeField(&job, "values", amounts)
	}
	if len(series) == 0 {
		job.WriteString("      constants: {meter: " + name + "}\n")
	}
	s.writeUnused(&job)
	return job.String(), nil
}

func writeField(job *strings.Builder, field string, names []string) {
	if len(names) == 1 {
		fmt.Fprintf(job, "        %s: %s\n", field, names[0])
	} else if len(names) > 1 {
		fmt.Fprintf(job, "        %s: [%s]\n", field, strings.Join(names, ", "))
	}
}

func (s sample) writeUnused(job *strings.Builder) {
	title := "# These columns are not used. The key only chooses rows by one, as in only: {Unit: [kWh]}.\n"
	for _, c := range s {
		if c.isUsed {
			continue
		}
		var examples []string
		for _, cell := range c.cells {
			if quoted := fmt.Sprintf("%.40q", cell); len(examples) < 3 && cell != "" && !slices.Contains(examples, quoted) {
				examples = append(examples, quoted)
			}
		}
		fmt.Fprintf(job, "%s#   %s: %s\n", title, c.name, cmp.Or(strings.Join(examples, ", "), "empty"))
		title = ""
	}
}

func readSample(spec CSVSpec) (s sample, err error) {
	reader, err := spec.Open(csvfile.Options{Encoding: spec.Encoding})
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	if reader.Width() == 0 {
		return nil, csvfile.ErrEmpty
	}
	for i := range reader.Width() {
		c := &sampleColumn{name: strconv.Quote(strconv.Itoa(i + 1))}
		if reader.Header != nil {
			c.heading = reader.Header[i]
		}
		// A heading cannot name its column if it stands twice, or reads as a column's number or as a list.
		if _, twice := reader.Column(c.heading); twice == nil && c.heading != "" && columnNumber(c.heading) == 0 && c.heading[0] != '[' {
			c.name = strconv.Quote(c.heading)
		}
		s = append(s, c)
	}
	for range sampledRows {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, csvfile.ErrTooWide) {
			return nil, err
		}
		for i, c := range s {
			c.cells = append(c.cells, string(cells[i]))
		}
	}
	return s, nil
}
