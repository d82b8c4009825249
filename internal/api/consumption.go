package api

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/query"
)

const narrowRows = "shorten the range, lower limit, use a larger step"

func (s *server) getConsumption(c *call) error {
	from, to := s.timeRange(c.params)
	selection := query.Selection{Filter: c.nameFilter(), From: from, To: to, Field: c.text("field")}
	request := buckets.ConsumptionRequest{
		Step: c.text("step"), Offset: c.text("offset"), Kind: c.text("kind"), Every: c.text("every"), Stamp: c.text("stamp"),
		Labels: c.labels(), Units: c.list("unit"), GroupBy: c.list("group_by"), Peak: c.text("peak"),
		Top: c.number("top", 0, 1, maxRows), Statuses: c.list("status"),
		Page: &buckets.ConsumptionPage{Limit: c.limit(defaultSeries), After: c.text("after")},
	}
	tariff, asCSV := c.text("tariff"), c.wantsAnswerAsCSV()
	if err := c.done(); err != nil {
		return err
	}
	switch {
	case from == math.MinInt64 || to == math.MaxInt64:
		return badParameter("give both from and to, such as from=2026-11-01&to=2026-11-30, or give days")
	case request.Top > 0 && request.Page.After != "":
		return badParameter("top gives its rows in one page, so it cannot be given with after")
	}
	answer, err := s.queries.Consumption(c.ctx, selection, request, tariff)
	if err != nil {
		return err
	}
	format := newRowFormat(request, tariff != "", answer.Labels)
	if asCSV {
		return sendRowsAsCSV(c, s.consumptionFile(selection, request, tariff), format, answer)
	}
	return sendRowsAsJSON(c, format, answer, request.Page)
}

// sendRowsAsJSON builds the whole reply before it sends any, so that a failure is an error reply.
func sendRowsAsJSON(c *call, format *rowFormat, answer *query.Consumption, page *buckets.ConsumptionPage) error {
	var body heldReply
	defer body.release()
	body.makeRoom()
	body.add(`{"rows":[`)
	rows := 0
	for row, err := range answer.Rows {
		if err != nil {
			return err
		}
		body.makeRoom()
		body.add(between(rows, ","))
		format.addJSON(&body.replyText, row)
		switch rows++; {
		case rows > maxRows:
			return tooManyRows(narrowRows)
		case body.size() > maxReplyBytes:
			return tooManyBytes(narrowRows)
		}
	}
	c.setCaveats(answer.Caveats())
	caveats, _ := json.Marshal(c.caveats) // strings cannot fail
	body.addString(`],"next":`, page.Next)
	body.add(`,"caveats":` + string(caveats) + "}\n")
	return body.sendJSON(c)
}

// consumptionFile names a file for what it holds, as in consumption_S1_2026-11-01_2026-11-30_by-day.
func (s *server) consumptionFile(selection query.Selection, r buckets.ConsumptionRequest, tariff string) string {
	parts := []string{"consumption"}
	add := func(prefix string, values ...string) {
		if text := strings.Join(values, "+"); text != "" {
			parts = append(parts, prefix+fileNamePart(text))
		}
	}
	filter := selection.Filter
	for _, values := range [][]string{filter.Sites, {filter.SitePrefix}, filter.Meters, filter.Addresses, {filter.AddressPrefix}, {selection.Field}, r.Units} {
		add("", values...)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Labels)) {
		add(fileNamePart(name)+"-", r.Labels[name]...)
	}
	subject := len(parts)
	add("", s.calendar.DayOf(selection.From).String())
	add("", s.calendar.DayOf(max(selection.To-1, selection.From)).String())
	if r.Step != "all" {
		add("by-", r.Step)
	}
	add("per-", r.GroupBy...)
	add("tariff-", tariff)
	add("", r.Statuses...)
	if r.Top > 0 {
		add("top-", strconv.Itoa(r.Top))
	}
	// File systems allow 255 bytes. The dates matter more than the last of many filters.
	for ; subject > 1 && len(strings.Join(parts, "_")) > 240; subject-- {
		parts = slices.Delete(parts, subject-1, subject)
	}
	return strings.Join(parts, "_")
}

// fileNamePart returns the start of a text, with only characters that every system allows in a name.
func fileNamePart(text string) string {
	const maxBytes = 40
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '+' {
			return r
		}
		return '-'
	}, strings.ToValidUTF8(text[:min(len(text), maxBytes)], ""))
}
