package api

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// unreadReply is a client that reads nothing until its channel is closed.
type unreadReply struct {
	http.ResponseWriter
	reads chan struct{}
}

func (r unreadReply) Write(part []byte) (int, error) {
	<-r.reads
	return len(part), nil
}

func TestStalledDownloadsGiveUpTheirPlacesUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, reads := newGate(1), make(chan struct{})
		ask := func(w http.ResponseWriter) error {
			c := &call{ctx: t.Context(), w: w, timeout: time.Hour, timer: time.NewTimer(time.Hour)}
			return g.around(func(c *call) error { return c.json("reply") })(c)
		}
		var downloads sync.WaitGroup
		stall := func() {
			downloads.Go(func() {
				if err := ask(unreadReply{httptest.NewRecorder(), reads}); err != nil {
					t.Errorf("a download: %v", err)
				}
			})
			time.Sleep(time.Second)
		}
		for range stalledPerPlace {
			stall()
		}
		if err := ask(httptest.NewRecorder()); err != nil {
			t.Errorf("beside %d stalled downloads: %v", stalledPerPlace, err)
		}
		stall()
		var refusal *failure
		if err := ask(httptest.NewRecorder()); !errors.As(err, &refusal) {
			t.Errorf("beside one more: got %v, want the refusal", err)
		}
		close(reads)
		downloads.Wait()
		if len(g.running)+len(g.stalled) > 0 {
			t.Errorf("%d places and %d stalled replies are left", len(g.running), len(g.stalled))
		}
	})
}
