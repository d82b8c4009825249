package producer

import (
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
	"github.com/tallymeter/tallymeter/schema"
)

func TestAKeyReadOnceAndHeldFor60DaysIsActive(t *testing.T) {
	end := time.Now()
	now := end.Add(-60 * 24 * time.Hour)
	b := newBuffer(1<<20, func() time.Time { return now })
	b.count("config", "forgotten", 1)
	b.count("config", "held", 1)
	b.hold("config", "held")
	var records []string
	for ; now.Before(end); now = now.Add(12 * time.Hour) {
		for _, event := range b.take() {
			record, err := schema.Marshal(event)
			if err != nil {
				t.Fatal(err)
			}
			records = append(records, string(record))
		}
	}

	stack := apptest.New(t)
	stack.Send(stack.Usage, 0, records...)
	server := stack.Start()
	server.CatchUp()
	server.Expect("/v1/usage/config/report", "keys.#.[key,state,count]", `[["forgotten","unused",0],["held","active",0]]`)
}
