package embedded

import (
	"context"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// expiryTick is how far a key's expiry may be from its due time.
const expiryTick = time.Second

// Redis is a server that speaks Redis's protocol from memory.
type Redis struct {
	// Server gives control over the server: passwords, errors, its clock.
	Server *miniredis.Miniredis

	addr       string
	stopExpiry context.CancelFunc
}

// StartRedis starts a server on a free port.
func StartRedis() (*Redis, error) { return StartRedisOn("127.0.0.1:0") }

// StartRedisOn starts a server on addr.
func StartRedisOn(addr string) (*Redis, error) {
	server := miniredis.NewMiniRedis()
	if err := server.StartAddr(addr); err != nil {
		return nil, fmt.Errorf("starting the embedded Redis: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go expire(ctx, server)
	return &Redis{Server: server, addr: server.Addr(), stopExpiry: cancel}, nil
}

// expire ages keys with the wall clock. miniredis's own ClockTTL would walk
// every key on every command.
func expire(ctx context.Context, server *miniredis.Miniredis) {
	ticker := time.NewTicker(expiryTick)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			server.FastForward(now.Sub(last))
			last = now
		}
	}
}

// Addr is the server's host and port.
func (r *Redis) Addr() string { return r.addr }

// Close stops the server.
func (r *Redis) Close() {
	r.stopExpiry()
	r.Server.Close()
}
