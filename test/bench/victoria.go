package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// victoria is a single VictoriaMetrics server, whose cache of results is off.
type victoria struct {
	*local.Process
	url string
}

func (b *bench) startVictoria() *victoria {
	addr := must(local.FreeAddr())
	v := &victoria{url: "http://" + addr}
	v.Process = spawn(nil, peerProgram("victoria-metrics/usr/bin/victoria-metrics"), "-httpListenAddr="+addr,
		"-storageDataPath="+must(os.MkdirTemp(b.dir, "victoria")), "-retentionPeriod=50y", "-search.disableCache",
		"-http.disableResponseCompression") // Tallymeter does not compress its replies either.
	await(v.Process, pollEvery, func() bool {
		reply, err := http.Get(v.url + "/health")
		return err == nil && reply.Body.Close() == nil
	})
	return v
}

// loadReadings imports each series whole, and waits until the parts are merged.
func (v *victoria) loadReadings(data dataSet) {
	type line struct {
		Metric     map[string]string `json:"metric"`
		Values     []json.Number     `json:"values"`
		Timestamps []int64           `json:"timestamps"`
	}
	lines := map[buckets.Series]*line{}
	data(func(s buckets.Series, at time.Time, value string) {
		if lines[s] == nil {
			lines[s] = &line{Metric: map[string]string{"__name__": "kwh", "site": s.Site, "meter": s.Meter, "address": s.Address}}
		}
		l := lines[s]
		l.Values, l.Timestamps = append(l.Values, json.Number(value)), append(l.Timestamps, at.UnixMilli())
	})
	var body bytes.Buffer
	for _, l := range lines {
		check(json.NewEncoder(&body).Encode(l))
	}
	reply := must(http.Post(v.url+"/api/v1/import", "application/json", &body))
	check(reply.Body.Close())
	expect("the status of the import", reply.StatusCode, http.StatusNoContent)
	fetch(v.url + "/internal/force_flush")
	fetch(v.url + "/internal/force_merge")
	await(v.Process, pollEvery, says(v.Process, "has been successfully finished"))
}

// ask returns the figures in the reply of a query or an export, and how long it took. The
// figure of an instant is named by its site. Any other is named by the time that lies so far before its own.
func (v *victoria) ask(path string, before time.Duration) (figures, float64) {
	began := time.Now()
	body := fetch(v.url + "/api/v1/" + strings.NewReplacer(" ", "%20", `"`, "%22").Replace(path))
	took, got := millisSince(began), figures{}
	for replies := json.NewDecoder(bytes.NewReader(body)); replies.More(); {
		var reply struct {
			Values     []json.Number
			Timestamps []int64
			Data       struct {
				Result []struct {
					Metric struct{ Site string }
					Value  []json.Number
					Values [][]json.Number
				}
			}
		}
		check(replies.Decode(&reply))
		for i, value := range reply.Values {
			got[fmt.Sprint(reply.Timestamps[i]/1000)] = value.String()
		}
		for _, series := range reply.Data.Result {
			if series.Value != nil {
				got[series.Metric.Site] = series.Value[1].String()
			}
			for _, point := range series.Values {
				got[fmt.Sprintf("%.0f", must(point[0].Float64())-before.Seconds())] = point[1].String()
			}
		}
	}
	return got, took
}
