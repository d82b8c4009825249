package api

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/erases"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// EraseTopic returns once Kafka has the erases. It fails with kafka.ErrExpires if Kafka would not keep them.
type EraseTopic interface {
	Publish(ctx context.Context, some []erases.Erase) error
}

// eraseFilter reads the series to erase. An empty value, which an unset variable in a script
// gives, must never widen it.
func (p *params) eraseFilter() readings.Filter {
	filter := readings.Filter{
		readings.BySite:    {OneOf: p.list("site"), Prefix: p.text("site_prefix")},
		readings.ByMeter:   {OneOf: p.list("meter")},
		readings.ByAddress: {OneOf: p.list("address"), Prefix: p.text("address_prefix")},
	}
	for _, name := range []string{"site", "site_prefix", "address_prefix"} {
		if slices.Contains(p.list(name), "") {
			p.refuse("%s: is empty; nothing was erased", name)
		}
	}
	return filter
}

func namesSomething(c readings.Condition) bool {
	return c.Prefix != "" || len(c.OneOf) > 0 && !slices.Contains(c.OneOf, "")
}

// deleteSeries erases the matching series up to now.
func (s *server) deleteSeries(c *call, topic EraseTopic) error {
	filter, until := c.eraseFilter(), s.Now().UnixMilli()
	if err := c.done(); err != nil {
		return err
	}
	if !slices.ContainsFunc(filter[:], namesSomething) {
		return badParameter("say which series to erase, with a site, meter, address, site_prefix or address_prefix that is not empty")
	}
	if topic == nil {
		return &failure{http.StatusBadRequest, "disabled", "readings.erase_topic is not set, so a replay would bring the readings back: " +
			"set it to a topic that never expires"}
	}
	app, err := s.Store.Ledger.Survey(c.ctx)
	if err != nil {
		return err
	}
	if app.Format < 2 {
		return &failure{http.StatusBadRequest, "disabled", "the app is in format 1, so programs of the first release can write to it, " +
			"and they would bring erased readings back: run consumer --upgrade first"}
	}
	caveats, err := s.unseenSeries(c.ctx, filter)
	if err != nil {
		return err
	}
	plan, err := s.Store.PlanErases(c.ctx, filter, until)
	if errors.Is(err, store.ErrTooManyErases) {
		return badParameter("%v", err)
	} else if err != nil {
		return err
	}
	// A client that leaves from here on does not cut its erase short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), c.timeout)
	defer cancel()
	if err := topic.Publish(ctx, plan.Erases); errors.Is(err, kafka.ErrExpires) {
		return &failure{http.StatusBadRequest, "disabled", err.Error() + "; nothing was erased"}
	} else if err != nil {
		return &failure{http.StatusServiceUnavailable, "unavailable", kafka.Explain(err).Error() + "; the erase may be incomplete, so send it again"}
	}
	return c.jsonStatus(http.StatusAccepted, struct {
		Series  int             `json:"series"`
		Later   int             `json:"later"`
		Until   string          `json:"until"`
		Caveats []caveat.Caveat `json:"caveats"`
	}{plan.Series, plan.Later, s.timeText(until), caveats})
}

// unseenSeries says why Redis may not yet hold every series of a filter. Those are not counted,
// and a prefix does not erase them.
func (s *server) unseenSeries(ctx context.Context, filter readings.Filter) ([]caveat.Caveat, error) {
	names := func(by readings.By) caveat.Names { return caveat.Names(filter[by]) }
	causes, err := s.queries.Caveats.Causes(ctx, caveat.Readings)
	causes = causes.Touching(caveat.Question{
		Sites: names(readings.BySite), Meters: names(readings.ByMeter), Addresses: names(readings.ByAddress), From: math.MinInt64, To: math.MaxInt64,
	})
	return slices.DeleteFunc(causes, func(c caveat.Cause) bool {
		return c.Code != caveat.Lagging && c.Code != caveat.BackfillIncomplete
	}).Caveats(), err
}
