package api

import (
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/report"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

type keyReply struct {
	Key        string          `json:"key"`
	Groups     []string        `json:"groups"`
	State      report.State    `json:"state"`
	Reason     string          `json:"reason"`
	Note       string          `json:"note"`
	Count      usage.Count     `json:"count"`
	LastUsed   *string         `json:"last_used"`
	From       string          `json:"from"`
	CountsFrom string          `json:"counts_from"`
	Readers    []readerRow     `json:"readers"`
	Caveats    []caveat.Caveat `json:"caveats"`
}

type readerRow struct {
	Service  string `json:"service"`
	Env      string `json:"env"`
	LastUsed string `json:"last_used"`
}

func (s *server) getKey(c *call) error {
	window, key := c.window(), c.text("key")
	if err := c.done(); err != nil {
		return err
	}
	if key == "" {
		return badParameter("key: is required, as in key=checkout.timeout")
	}
	r, err := s.queries.Report(c.ctx, window, key)
	if err != nil {
		return err
	}
	v := r.Verdict(key)
	c.setCaveats(v.Caveats)
	reply := keyReply{
		Key: key, Groups: append([]string{}, v.Groups...), State: v.State, Reason: v.Reason, Note: v.Note, Count: v.Count,
		LastUsed: dateOrNull(v.LastUsed), From: r.From.String(), CountsFrom: r.CountsFrom.String(), Readers: []readerRow{}, Caveats: v.Caveats,
	}
	for _, read := range v.Readers {
		reply.Readers = append(reply.Readers, readerRow{Service: read.Service, Env: read.Env, LastUsed: s.timeText(read.Time)})
	}
	return c.json(reply)
}
