package api

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/internal/query/meters"
)

// listedValues is how many of a label's values /v1/meters gives.
const listedValues = 200

type metersReply struct {
	Timezone string          `json:"timezone"`
	Slot     string          `json:"slot"`
	Keep     string          `json:"keep"`
	Types    []typeJSON      `json:"types"`
	Tariffs  []tariffJSON    `json:"tariffs"`
	Labels   []labelJSON     `json:"labels"`
	Catalog  *catalogJSON    `json:"catalog"`
	Caveats  []caveat.Caveat `json:"caveats"`
}

type typeJSON struct {
	Name   string   `json:"name"`
	Meters []string `json:"meters"`
	Kind   string   `json:"kind"`
	Every  string   `json:"every"`
	Stamp  string   `json:"stamp"`
	Unit   string   `json:"unit"`
}

type tariffJSON struct {
	Name  string   `json:"name"`
	Bands []string `json:"bands"`
}

type labelJSON struct {
	Name   string   `json:"name"`
	Count  int      `json:"count"`
	Values []string `json:"values"`
}

type catalogJSON struct {
	Rows   int    `json:"rows"`
	Loaded string `json:"loaded"`
}

func (s *server) getMeters(c *call) error {
	if err := c.done(); err != nil {
		return err
	}
	config, fleet, layout := s.Meters.Config(), s.queries.Fleet(c.ctx), s.Store.Layout
	c.setCaveats(query.CatalogCauses(fleet).Caveats())
	reply := metersReply{
		Timezone: s.calendar.Zone().String(), Slot: layout.Slot.String(), Keep: "latest",
		Types: []typeJSON{}, Tariffs: []tariffJSON{}, Labels: []labelJSON{}, Caveats: c.caveats,
	}
	if layout.KeepAll {
		reply.Keep = "all"
	}
	for _, name := range slices.Sorted(maps.Keys(config.Types)) {
		t := config.Types[name]
		reply.Types = append(reply.Types, typeJSON{name, append([]string{}, t.Meters...), t.Kind, s.everyOf(t), meters.StampOf(t), t.Unit})
	}
	for _, name := range slices.Sorted(maps.Keys(config.Tariffs)) {
		bands := slices.Sorted(maps.Keys(config.Tariffs[name].Bands))
		reply.Tariffs = append(reply.Tariffs, tariffJSON{name, append(bands, consumption.OtherBand)})
	}
	for _, label := range fleet.Labels {
		values := append([]string{}, label.Values[:min(len(label.Values), listedValues)]...)
		reply.Labels = append(reply.Labels, labelJSON{label.Name, len(label.Values), values})
	}
	if s.Meters.HasCatalog() {
		reply.Catalog = &catalogJSON{len(fleet.Catalog().Entries), optionalTime(fleet.Loaded)}
	}
	return c.json(reply)
}

func (s *server) everyOf(t buckets.MeterType) string {
	return cmp.Or(t.Every, s.Store.Layout.Slot.String())
}

// describesMeters reports whether any type or a catalog is configured.
func (s *server) describesMeters() bool {
	return len(s.Meters.Config().Types) > 0 || s.Meters.HasCatalog()
}
