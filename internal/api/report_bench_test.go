package api_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

// BenchmarkReportPage asks what the page asks, of 100,000 keys that are each used on two days.
func BenchmarkReportPage(b *testing.B) {
	s := newSite(b)
	l, err := format.NewLayout("app", format.Settings{Shards: 64, Timezone: "Asia/Shanghai", BucketSlots: 128})
	s.must(err)
	s.Store = store.New(s.client, l, s.Store.Retention)
	s.flush(func(batch *change.Batch, from *change.Source) {
		for i := range 200_000 {
			use := schema.Use{Key: fmt.Appendf(nil, "service-%d.setting-%d", i/2%300, i/2), Count: uint64(i%1000 + 1)}
			batch.AddUsage(from, &schema.Usage{Category: []byte("config"), Time: s.start(i % 35), Uses: []schema.Use{use}})
		}
	})
	b.ReportAllocs()
	for b.Loop() {
		s.want(s.get(reportRoute+"?limit=25"), http.StatusOK, `"total":100000`)
	}
}
