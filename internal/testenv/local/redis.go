package local

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Redis is one server. Unless its arguments say otherwise, it writes to disk
// only on SAVE, so a restart goes back to that snapshot or to nothing.
type Redis struct {
	Addr string
	// Process is the latest run of the server.
	Process *Process

	dir  string
	args []string
}

// StartRedis starts the program that TALLYMETER_TEST_REDIS_SERVER names, by
// default redis-server, with further arguments such as "--maxmemory", "1mb".
func StartRedis(args ...string) (*Redis, error) {
	return startRedis("save \"\"\n", args...)
}

func startRedis(config string, args ...string) (*Redis, error) {
	r := &Redis{args: args}
	err := fillAddrs(&r.Addr)
	if err != nil {
		return nil, err
	}
	if r.dir, err = os.MkdirTemp("", "tallymeter-redis-"); err != nil {
		return nil, err
	}
	config += "bind 127.0.0.1\nport " + Port(r.Addr) + "\n"
	if err = os.WriteFile(r.configFile(), []byte(config), 0o600); err == nil {
		err = r.Start()
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Redis) configFile() string { return filepath.Join(r.dir, "redis.conf") }

// Start starts a stopped server again, on the same folder and port.
func (r *Redis) Start() error {
	path, err := Program(cmp.Or(os.Getenv("TALLYMETER_TEST_REDIS_SERVER"), "redis-server"))
	if err != nil {
		return err
	}
	cmd := exec.Command(path, append([]string{r.configFile()}, r.args...)...)
	cmd.Dir = r.dir
	process, err := serve(cmd, func(ctx context.Context) error { return RedisReady(ctx, r.Addr) })
	if err == nil {
		r.Process = process
	}
	return err
}

// Stop shuts the server down in good order.
func (r *Redis) Stop() { r.Process.stop(syscall.SIGTERM) }

// Kill ends the server as a crash would.
func (r *Redis) Kill() { r.Process.Kill() }

// Close ends the server and removes its data.
func (r *Redis) Close() {
	if r.Process != nil {
		r.Kill()
	}
	_ = os.RemoveAll(r.dir)
}

// RedisReady succeeds once the server has loaded its data. It needs no
// password, and unlike go-redis logs nothing while the port is closed.
func RedisReady(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	if _, err := conn.Write([]byte("PING\r\n")); err != nil {
		return err
	}
	reply, err := bufio.NewReader(conn).ReadString('\n')
	if strings.HasPrefix(reply, "-LOADING") {
		return fmt.Errorf("the server answers %s", reply)
	}
	return err
}
