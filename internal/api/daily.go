package api

import (
	"context"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

type dailyReply struct {
	From    string          `json:"from"`
	To      string          `json:"to"`
	Days    []dayRow        `json:"days"`
	Caveats []caveat.Caveat `json:"caveats"`
}

type dayRow struct {
	Date  string           `json:"date"`
	Count usage.Count      `json:"count"`
	Keys  []usage.KeyCount `json:"keys,omitzero"`
}

func (s *server) getDaily(c *call) error {
	q, asCSV, part, byKey := s.usageQuery(c), c.wantsAnswerAsCSV(), c.page(0), c.choice("by", "key") != ""
	if err := c.done(); err != nil {
		return err
	}
	daily, caveats, err := s.queries.Daily(c.ctx, q, byKey)
	if err != nil {
		return err
	}
	c.setCaveats(caveats)
	var days []calendar.Day
	for day := daily.From; day <= q.To; day++ {
		days = append(days, day)
	}
	keyRows := 0
	if !byKey {
		days = cutPage(days, part)
	} else if part.limit > 0 {
		keyRows = min(daily.Rows, part.limit*len(days))
	} else {
		keyRows = daily.Rows
	}

	switch {
	case asCSV && byKey:
		return s.sendKeysByDay(c, q, days, daily, part)
	case asCSV:
		return sendCSV(c.csv(q.Category+"-daily", "date", "count"), days,
			func(day calendar.Day) []any { return []any{day, daily.Counts[day]} })
	case max(len(days), keyRows) > maxRows:
		return tooManyRows("ask for fewer days or keys")
	}
	reply := dailyReply{daily.From.String(), q.To.String(), make([]dayRow, len(days)), c.caveats}
	keyBytes := 0 // a key is repeated for each of its days
	for i, day := range days {
		reply.Days[i] = dayRow{Date: day.String(), Count: daily.Counts[day]}
		if byKey {
			if reply.Days[i], err = s.dayWithKeys(c.ctx, q, day, daily, part); err != nil {
				return err
			}
		}
		for _, k := range reply.Days[i].Keys {
			keyBytes += len(k.Key)
		}
		if keyBytes > maxReplyBytes {
			return tooManyBytes("ask for fewer days or keys")
		}
	}
	return c.json(reply)
}

// sendKeysByDay writes a CSV row for each day and key. It holds only one day's keys in memory
// at a time.
func (s *server) sendKeysByDay(c *call, q usage.Query, days []calendar.Day, daily usage.Daily, part page) error {
	t := c.csv(q.Category+"-daily", "date", "key", "count")
	for _, day := range days {
		row, err := s.dayWithKeys(c.ctx, q, day, daily, part)
		for i := 0; i < len(row.Keys) && err == nil; i++ {
			err = t.row(row.Date, row.Keys[i].Key, row.Keys[i].Count)
		}
		if err != nil {
			return err
		}
	}
	return t.close()
}

// dayWithKeys takes the day's count from the same read as its keys, so that they agree.
func (s *server) dayWithKeys(ctx context.Context, q usage.Query, day calendar.Day, daily usage.Daily, part page) (dayRow, error) {
	if daily.Counts[day].IsZero() {
		return dayRow{Date: day.String(), Keys: []usage.KeyCount{}}, nil
	}
	totals, err := s.queries.KeysOfDay(ctx, q, day, daily.Counts[day], part.top())
	return dayRow{day.String(), totals.Total, cutPage(totals.Keys, part)}, err
}
