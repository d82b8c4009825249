package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tallymeter/tallymeter/internal/conn/waiting"
)

const (
	// throttleMemory is how long a throttle is still reported after it has passed.
	// A quota lets bursts through, and an alert must not end with each of them.
	throttleMemory = 15 * time.Second
	// A refused fetch is repeated at half its size, down to this.
	smallestFetchBytes = 64 << 10
)

// ErrThrottled says that a broker is reachable, but slows this client down to keep it within a
// quota.
var ErrThrottled = errors.New("throttled by a Kafka quota")

// throttle remembers the latest time that a broker told a client to pause.
type throttle struct {
	mu    sync.Mutex
	until time.Time
	quota string
}

func (t *throttle) note(pause time.Duration, quota string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if until := time.Now().Add(pause); until.After(t.until) {
		t.until, t.quota = until, quota
	}
}

// recent returns an ErrThrottled that names the quota, or nil if no throttle is recent.
func (t *throttle) recent() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.until) > throttleMemory {
		return nil
	}
	return fmt.Errorf("%w: to go faster, raise %s for this Kafka user or for the client ID %q", ErrThrottled, t.quota, clientID)
}

// OnBrokerThrottle implements kgo.HookBrokerThrottle. franz-go does the waiting itself.
func (t *throttle) OnBrokerThrottle(_ kgo.BrokerMetadata, pause time.Duration, _ bool) {
	t.note(pause, "producer_byte_rate or request_percentage")
}

// Throttled returns an ErrThrottled if a broker has lately made the client pause.
func (c *Client) Throttled() error { return c.throttle.recent() }

// Throttled returns an ErrThrottled if a broker has lately made the publisher pause.
func (p *Publisher) Throttled() error { return p.throttle.recent() }

// throttlePause returns for how long the broker will ignore the connection that brought reply.
func throttlePause(reply kmsg.Response) time.Duration {
	if throttled, ok := reply.(kmsg.ThrottleResponse); ok {
		if millis, afterReply := throttled.Throttle(); afterReply {
			return time.Duration(millis) * time.Millisecond
		}
	}
	return 0
}

// waitOutThrottle records a throttle, and reports whether req must be sent again. Only a fetch
// must, because a broker returns no records to a client that is over its quota. It then sleeps
// for the pause, or fails at once if ctx would end first.
func (c *Client) waitOutThrottle(ctx context.Context, req kmsg.Request, reply kmsg.Response) (again bool, err error) {
	pause := throttlePause(reply)
	if pause <= 0 {
		return false, nil
	}
	fetch, isFetch := req.(*kmsg.FetchRequest)
	if !isFetch {
		c.throttle.note(pause, "request_percentage")
		return false, nil
	}
	c.throttle.note(pause, "consumer_byte_rate or request_percentage")
	if slices.ContainsFunc(reply.(*kmsg.FetchResponse).Topics, func(t kmsg.FetchResponseTopic) bool { return len(t.Partitions) > 0 }) {
		return false, nil
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < pause {
		return false, c.Throttled()
	}
	// A smaller reply may fit in what is left of the quota.
	fetch.MaxBytes = min(fetch.MaxBytes, max(fetch.MaxBytes/2, smallestFetchBytes))
	return waiting.Sleep(ctx, pause), ctx.Err()
}
