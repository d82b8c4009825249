package demo

import (
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/query/report"
)

const (
	production = "prod"
	staging    = "staging"
	keptKey    = "payments.gateway.standby_url"
)

// service reads keys in one environment, and reports its uses.
type service struct {
	name, env string
	// It reports nothing from silentFrom days ago until silentUntil days ago, both included.
	// A silentFrom of 0 means that it always reports.
	silentFrom, silentUntil int
}

var (
	storefront = service{name: "storefront", env: production}
	// Its reporting broke, and nobody has noticed.
	invoicing = service{name: "invoicing", env: production, silentFrom: 11}
	// It was shut down, and the rules say so.
	oldAdmin = service{name: "old-admin", env: production, silentFrom: 24}
	// Two days of silence are too few to put any key in doubt.
	searchInStaging = service{name: "search", env: staging, silentFrom: 17, silentUntil: 16}
)

var rules = report.Rules{
	Keep:    map[string]string{keptKey: "It is read only when the main payment gateway fails."},
	Retired: []string{oldAdmin.name},
}

// otherReaders read a key besides the service that owns it.
var otherReaders = map[string][]service{
	"checkout.timeout":           {storefront, {name: "checkout", env: staging}},
	"checkout.currency.default":  {storefront, invoicing},
	"catalog.image.cdn":          {storefront},
	"catalog.image.webp_rollout": {storefront},
	"accounts.session.ttl":       {storefront, oldAdmin},
	"search.page_size":           {storefront, searchInStaging},
}

func readersOf(k key) []service {
	if k.group == "" {
		return []service{storefront}
	}
	return slices.Concat([]service{{name: k.group, env: production}}, otherReaders[k.name])
}

func (s service) isSilent(day, now time.Time) bool {
	daysAgo := int(midnight(now).Sub(midnight(day)) / (24 * time.Hour))
	return s.silentFrom > 0 && s.silentUntil <= daysAgo && daysAgo <= s.silentFrom
}
