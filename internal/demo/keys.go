package demo

import (
	"math"
	"math/rand/v2"
	"strings"
	"time"
)

// usageDays is longer than the report's 30 days, so that the report has data for its whole
// window, and some keys were last used before it.
const usageDays = 45

// key is something whose uses are counted.
type key struct {
	// A key's group is the service that owns it.
	category, group, name string
	created               time.Time
	readers               []service
	// listed keys are in the catalog.
	listed bool
	// The key is used about perDay times on a weekday by each reader in production.
	// If lastUse is set, its uses stop after that day.
	perDay  float64
	lastUse time.Time
}

var liveKeys = []struct{ category, group, names string }{
	{"config", "checkout", "timeout retry.max cart.max_items tax.provider coupon.stacking currency.default address.validation express.enabled"},
	{"config", "search", "page_size ranking.model typo.tolerance suggest.limit index.alias cache.ttl synonyms.url facets.max"},
	{"config", "payments", "gateway.url gateway.timeout 3ds.threshold refund.window_days wallet.enabled fraud.score_limit payout.schedule"},
	{"config", "accounts", "session.ttl password.min_length mfa.required lockout.attempts oauth.providers avatar.max_bytes"},
	{"config", "catalog", "image.cdn stock.low_mark price.rounding reviews.enabled feed.batch_size variants.max"},
	{"config", "shipping", "carriers free.threshold label.format cutoff.hour tracking.poll_interval returns.window_days"},
	{"config", "notify", "email.sender sms.provider push.batch_size quiet_hours digest.cron"},
	{"API", "", "/v2/products /v2/search /v2/cart /v2/sessions /v2/orders /v2/payments /v2/reviews /v2/shipments /v2/refunds"},
	{"page", "", "/ /search /product /cart /checkout /account /orders /help /returns"},
}

// unusualKeys give the report something to find. age is the number of days since the key was
// created, and idle the number since its last use.
var unusualKeys = []struct {
	name      string
	age, idle int
	perDay    float64
	unlisted  bool
	// reader takes the place of the service that owns the key.
	reader service
}{
	{name: "accounts.legacy_sso.url", age: 1400},
	{name: "checkout.banner.black_friday", age: 760},
	{name: "payments.gateway.v1_fallback", age: 980},
	{name: "search.solr.hosts", age: 1650},
	{name: "catalog.image.webp_rollout", age: 300, idle: 42, perDay: 900},
	{name: "shipping.holiday.surcharge", age: 410, idle: 39, perDay: 250},
	{name: "checkout.ab_test.one_page", age: 120, idle: 36, perDay: 2600},
	{name: "notify.sms.old_template", age: 530, idle: 33, perDay: 70},
	{name: "search.ranking.shadow_model", age: 90, idle: 12, perDay: 1800},
	{name: "accounts.admin.theme", age: 1500, idle: 41, perDay: 30, reader: oldAdmin},
	// Its only reader has gone silent, so it may still be in use.
	{name: "payments.invoice.year_end_text", age: 700, idle: 34, perDay: 20, reader: invoicing},
	// It is active, but unused in production.
	{name: "checkout.fake_cards.enabled", age: 240, perDay: 600, reader: service{name: "checkout", env: staging}},
	// A rule keeps it.
	{name: keptKey, age: 820},
	// These are too new to be called unused.
	{name: "checkout.gift_wrap.enabled", age: 6},
	{name: "payments.instalments.max", age: 2},
	// This service never reports, so its keys may well be in use.
	{name: "warehouse.pick.batch_size", age: 600},
	{name: "warehouse.printer.host", age: 600},
	{name: "warehouse.shift.start", age: 450},
	// Misspelt in some service's code.
	{name: "checkout.timout", age: 17, perDay: 40, unlisted: true},
}

func newKeys(now time.Time) []key {
	random := rand.New(rand.NewPCG(1, 1))
	ago := func(days int) time.Time { return midnight(now).AddDate(0, 0, -days) }
	var keys []key
	for _, group := range liveKeys {
		for rank, name := range strings.Fields(group.names) {
			k := key{category: group.category, group: group.group, name: name, created: ago(200 + random.IntN(900))}
			k.perDay = (4000 + 20000*random.Float64()) / math.Pow(float64(rank+1), 1.6)
			if k.group != "" {
				k.name, k.listed = k.group+"."+name, true
			}
			k.readers = readersOf(k)
			keys = append(keys, k)
		}
	}
	for _, unusual := range unusualKeys {
		group, _, _ := strings.Cut(unusual.name, ".")
		k := key{category: "config", group: group, name: unusual.name, created: ago(unusual.age), listed: !unusual.unlisted, perDay: unusual.perDay}
		if unusual.idle > 0 {
			k.lastUse = ago(unusual.idle)
		}
		if k.readers = readersOf(k); unusual.reader.name != "" {
			k.readers = []service{unusual.reader}
		}
		keys = append(keys, k)
	}
	return keys
}

var weekdayFactor = [...]float64{time.Sunday: 0.48, 1, 1.06, 1.03, 0.98, 0.88, 0.55}

// uses draws how often a service uses k in a span that begins at start.
func (k key) uses(random *rand.Rand, reader service, start time.Time, span time.Duration) int64 {
	if start.Before(k.created) || !k.lastUse.IsZero() && midnight(start).After(k.lastUse) {
		return 0
	}
	expected := k.perDay * span.Hours() / 24 * weekdayFactor[start.Weekday()] * (0.75 + random.Float64()/2)
	if reader.env == staging {
		expected /= 20
	}
	return int64(expected + random.Float64())
}

func midnight(t time.Time) time.Time { return t.Truncate(24 * time.Hour) }
