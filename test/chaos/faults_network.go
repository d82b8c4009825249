package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tallymeter/tallymeter/internal/testenv/proxy"
)

// disturb breaks the links to one master and its replica, and to one broker,
// each for its own while.
func (w *world) disturb(ctx context.Context, dice *rand.Rand, set func(p *proxy.Proxy, broken bool)) error {
	w.network.Lock()
	defer w.network.Unlock()
	// The two swap roles, but stay a pair.
	pair := dice.IntN(len(w.cluster.Masters))
	broker := w.kafkaProxies[dice.IntN(brokers)]
	var disturbed sync.WaitGroup
	for _, p := range []*proxy.Proxy{w.proxies[w.cluster.Masters[pair]], w.proxies[w.cluster.Replicas[pair]], broker} {
		before, during := between(dice, 0, time.Second), between(dice, time.Second/2, 4*time.Second)
		if p == broker {
			before += time.Second // or there would be nothing to flush
		}
		disturbed.Go(func() {
			sleep(ctx, before)
			set(p, true)
			sleep(ctx, during)
			set(p, false)
		})
	}
	disturbed.Wait()
	return nil
}

func (w *world) cutConnections(ctx context.Context, dice *rand.Rand) error {
	return w.disturb(ctx, dice, (*proxy.Proxy).Refuse)
}

func (w *world) delayConnections(ctx context.Context, dice *rand.Rand) error {
	delay := between(dice, 100*time.Millisecond, 1500*time.Millisecond)
	return w.disturb(ctx, dice, func(p *proxy.Proxy, broken bool) {
		if broken {
			p.Delay(delay)
		} else {
			p.Delay(0)
		}
	})
}

// isFlushOf matches a call of the flush script that names a source.
func isFlushOf(source string) func([]byte) bool {
	return func(request []byte) bool {
		return bytes.Contains(request, []byte("\r\nevalsha\r\n")) && bytes.Contains(request, []byte("\r\n"+source))
	}
}

// isSeal matches a call of the script that stores a block. Unlike a flush, it names no index of series.
func isSeal(request []byte) bool {
	return bytes.Contains(request, []byte("#shared-bytes\r\n")) && bytes.Contains(request, []byte("#ledger\r\n")) &&
		!bytes.Contains(request, []byte("#sites\r\n"))
}

// isRequest looks at the API key, which follows a Kafka request's length.
func isRequest(key kmsg.Key) func([]byte) bool {
	return func(request []byte) bool {
		return len(request) >= 6 && kmsg.Key(binary.BigEndian.Uint16(request[4:])) == key
	}
}

// dropReplies lets servers do what they are asked, and keeps that from the client.
func (w *world) dropReplies(ctx context.Context, dice *rand.Rand) error {
	w.network.Lock()
	defer w.network.Unlock()
	nodesOf := func(pair int) []*proxy.Proxy {
		pair %= len(w.cluster.Masters)
		return []*proxy.Proxy{w.proxies[w.cluster.Masters[pair]], w.proxies[w.cluster.Replicas[pair]]}
	}
	pair := dice.IntN(len(w.cluster.Masters))
	var dropping sync.WaitGroup
	// An app in format 1 has no seals, so this waits no longer than the flushes do.
	sealing, stop := context.WithCancel(ctx)
	dropping.Go(func() { w.dropReply(sealing, "seals", isSeal, nodesOf(pair+1)...) })
	dropping.Go(func() {
		w.dropReply(ctx, "Kafka", isRequest(kmsg.Fetch), w.kafkaProxies...)
		w.dropReply(ctx, "Kafka", isRequest(kmsg.Produce), w.kafkaProxies...)
	})
	for _, source := range []string{w.topics.usage + "/", w.topics.readings + "/", "backfill:usage"} {
		w.dropReply(ctx, "flushes", isFlushOf(source), nodesOf(pair)...)
	}
	stop()
	dropping.Wait()
	return nil
}

// dropReply waits a while for one of the proxies to drop a reply.
func (w *world) dropReply(ctx context.Context, what string, match func([]byte) bool, proxies ...*proxy.Proxy) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	var waiting sync.WaitGroup
	for _, p := range proxies {
		waiting.Go(func() {
			select {
			case <-p.DropReply(match):
				w.report.effects.add("replies dropped: "+what, 1)
				cancel()
			case <-ctx.Done():
				p.DropReply(func([]byte) bool { return false })
			}
		})
	}
	waiting.Wait()
}
