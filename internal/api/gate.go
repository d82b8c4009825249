package api

import (
	"net/http"
	"time"
)

const (
	// maxGateWait lets a burst, such as that of a page being loaded, queue up.
	maxGateWait = 3 * time.Second
	// stalledAfter is how long a client may leave a part of its reply unread, and keep its place.
	stalledAfter = 20 * time.Millisecond
	// stalledPerPlace bounds the replies that wait for their clients, since each holds memory.
	stalledPerPlace = 8
)

// gate bounds how many handlers run at once. One that is waiting for its client to read does
// not count as running.
type gate struct{ running, stalled chan struct{} }

func newGate(places int) *gate {
	return &gate{running: make(chan struct{}, places), stalled: make(chan struct{}, places*stalledPerPlace)}
}

func (g *gate) around(h handler) handler {
	return func(c *call) error {
		select {
		case g.running <- struct{}{}:
			defer func() { <-g.running }()
			c.gate = g
			return h(c)
		case <-time.After(min(maxGateWait, c.timeout/2)):
			return &failure{http.StatusServiceUnavailable, "busy", "too many such requests are under way: try again shortly"}
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
	}
}

// yieldIfStalled is called before a write to the client, and its result after that write. If
// the write takes long, the handler's place goes to another, and the result waits to get one back.
func (g *gate) yieldIfStalled() (resume func()) {
	yielded := make(chan bool, 1)
	timer := time.AfterFunc(stalledAfter, func() {
		select {
		case g.stalled <- struct{}{}:
			<-g.running
			yielded <- true
		default:
			yielded <- false
		}
	})
	return func() {
		if !timer.Stop() && <-yielded {
			g.running <- struct{}{}
			<-g.stalled
		}
	}
}
