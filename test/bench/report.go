package main

import (
	"fmt"
	"io"
	"strings"
)

// report is the tables of docs/performance.md.
type report struct {
	rows  [][]string
	peers [][]string
	runs  []namedSample
	notes []string
}

type namedSample struct {
	name string
	sample
}

func (r *report) find(name string) (sample, bool) {
	for _, run := range r.runs {
		if run.name == name {
			return run.sample, true
		}
	}
	return sample{}, false
}

// goal is a target. The zero goal marks a row that is only reported.
type goal struct {
	text string
	met  func(float64) bool
}

func atLeast(times float64) goal {
	return goal{fmt.Sprintf("%g×", times), func(x float64) bool { return x >= times }}
}

func atMost(limit float64, unit string) goal {
	return goal{fmt.Sprintf("at most %g%s", limit, unit), func(x float64) bool { return x <= limit }}
}

func (g goal) verdict(figure float64) string {
	switch {
	case g.met == nil:
		return ""
	case g.met(figure):
		return g.text + ", met"
	}
	return g.text + ", **missed**"
}

// ratio adds a row whose target is for the ratio between the sides.
func (r *report) ratio(work, ours, baseline string, ratio float64, g goal) {
	digits := 2
	if ratio >= 10 {
		digits = 0
	}
	r.rows = append(r.rows, []string{work, ours, baseline, fmt.Sprintf("%.*f×", digits, ratio), g.verdict(ratio)})
}

// race adds a row that compares two rates.
func (r *report) race(work string, ours sample, baseline string, theirs sample, g goal) {
	r.ratio(work, perSecond(ours), baseline+": "+perSecond(theirs), ours.rate()/theirs.rate(), g)
}

// figure adds a row whose target is for Tallymeter's own figure.
func (r *report) figure(work, ours, beside string, figure float64, g goal) {
	r.rows = append(r.rows, []string{work, ours, beside, "", g.verdict(figure)})
}

func perSecond(s sample) string {
	if s.rate() >= 1e6 {
		return fmt.Sprintf("%.2fM/s", s.rate()/1e6)
	}
	return fmt.Sprintf("%.1fk/s", s.rate()/1e3)
}

func (t timing) String() string { return fmt.Sprintf("p50 %.3g ms, p99 %.3g ms", t.p50, t.p99) }

func (r *report) print(out io.Writer) {
	table := func(rows [][]string, header ...string) {
		_, _ = fmt.Fprintf(out, "\n| %s |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)))
		for _, row := range rows {
			_, _ = fmt.Fprintf(out, "| %s |\n", strings.Join(row, " | "))
		}
	}
	if len(r.peers) > 0 {
		table(r.peers, "query", "route", "Tallymeter", "VictoriaMetrics", "ClickHouse", "beside VictoriaMetrics, at most 1×", "beside ClickHouse, at most 1.5×")
	}
	table(r.rows, "work", "Tallymeter", "beside", "ratio", "target")
	var costs [][]string
	for _, run := range r.runs {
		row := []string{run.name, fmt.Sprintf("%.0f", run.records), fmt.Sprintf("%.2f", run.seconds)}
		for _, seconds := range run.cpu {
			row = append(row, fmt.Sprintf("%.2f", seconds))
		}
		costs = append(costs, append(row, fmt.Sprintf("%.0f", run.peakMiB)))
	}
	table(costs, "run", "records or queries", "seconds", "its CPU s", "Redis CPU s", "Kafka CPU s", "MariaDB CPU s", "its peak MiB")
	for _, note := range r.notes {
		_, _ = fmt.Fprintf(out, "\n%s\n", note)
	}
}
