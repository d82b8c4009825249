package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/waiting"
)

const welcomeText = `
Tallymeter demo. The broker, Redis and data live in this process, and nothing is kept.

  Page    %[1]s/
  Broker  %[2]s

Which configs can we delete?
  curl '%[1]s/v1/usage/config/report?days=30&state=unused&format=csv'

Who would mind if this one went?
  curl '%[1]s/v1/usage/config/key?key=payments.invoice.year_end_text'

What did each meter use last month, and which figures are not fit to bill?
  %[1]s/#readings
  curl '%[1]s/v1/consumption?from=%[3]s&to=%[4]s&format=csv'

Count a use, over HTTP or through Kafka, and read it back:
  curl '%[1]s/v1/usage' -H 'Content-Type: application/json' -d '{"key":"my.first.key"}'
  echo '{"key":"my.first.key","count":41}' | kcat -P -b %[2]s -t %[5]s
  curl '%[1]s/v1/usage/config/totals?key=my.first.key'

Press Ctrl-C to stop.
`

func printWelcome(out io.Writer, url, broker string, now time.Time) error {
	lastMonthEnd := now.AddDate(0, 0, -now.Day())
	_, err := fmt.Fprintf(out, welcomeText, url, broker, lastMonthEnd.Format("2006-01")+"-01", lastMonthEnd.Format(time.DateOnly), usageTopic)
	return err
}

// awaitCaughtUp returns once the consumer has applied all that is in the topics.
func awaitCaughtUp(ctx context.Context, url string) error {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/v1/status", nil)
	if err != nil {
		return err
	}
	for waiting.Sleep(ctx, 100*time.Millisecond) {
		reply, err := client.Do(request)
		if err != nil {
			return err
		}
		var status struct {
			CaughtUp bool `json:"caught_up"`
		}
		err = json.NewDecoder(reply.Body).Decode(&status)
		_ = reply.Body.Close() // it has been read
		if err != nil || status.CaughtUp {
			return err
		}
	}
	return ctx.Err()
}
