package testenv

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/demo/embedded"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// RedisServer is a server that belongs to one test, which may flush and stop it.
type RedisServer struct {
	Addr string

	t      testing.TB
	server restartable
}

type restartable interface {
	Start() error
	Kill()
}

// Redis starts an empty server. Arguments for it, such as "--maxmemory", "1mb",
// need a real one, so with any the test is skipped on embedded servers.
func Redis(t testing.TB, args ...string) *RedisServer {
	t.Helper()
	if len(args) > 0 {
		RequireReal(t)
	}
	switch mode() {
	case modeLocal:
		server, err := local.StartRedis(args...)
		must(t, "starting Redis", err)
		t.Cleanup(server.Close)
		return &RedisServer{Addr: server.Addr, t: t, server: server}
	case modeDocker:
		server := dockerRedis(t, args)
		return &RedisServer{Addr: server.addr, t: t, server: server}
	default:
		server := &embeddedRedis{addr: FreeAddr(t)}
		must(t, "starting Redis", server.Start())
		t.Cleanup(server.Kill)
		return &RedisServer{Addr: server.addr, t: t, server: server}
	}
}

// Client returns a new client, which is closed when the test ends.
func (r *RedisServer) Client() *redis.Client {
	return closing(r.t, redis.NewClient(&redis.Options{Addr: r.Addr, ContextTimeoutEnabled: true}))
}

// Stop ends the server as a crash would: all since the last Save is lost.
func (r *RedisServer) Stop() { r.server.Kill() }

// Start starts a stopped server on the same port, with what Save kept or else empty.
func (r *RedisServer) Start() {
	r.t.Helper()
	must(r.t, "restarting Redis", r.server.Start())
}

// Save takes the snapshot that Start goes back to. The embedded server has no
// snapshots, so there it skips the test.
func (r *RedisServer) Save() {
	r.t.Helper()
	RequireReal(r.t)
	must(r.t, "saving a snapshot", r.Client().Save(r.t.Context()).Err())
}

func closing[C interface{ Close() error }](t testing.TB, c C) C {
	t.Cleanup(func() { _ = c.Close() }) // the test may have closed it already
	return c
}

type embeddedRedis struct {
	addr    string
	running *embedded.Redis
}

func (e *embeddedRedis) Start() error {
	server, err := embedded.StartRedisOn(e.addr)
	if err == nil {
		e.running = server
	}
	return err
}

func (e *embeddedRedis) Kill() { e.running.Close() }
