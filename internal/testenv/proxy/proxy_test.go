package proxy_test

import (
	"bytes"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv"
)

// send writes inline Redis commands on a new connection.
func send(t *testing.T, addr, commands string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, commands) // a refused connection shows in the reply
	return conn
}

// want reads as many bytes as reply has, and with closed, expects no more to follow.
func want(t *testing.T, conn net.Conn, reply string, closed bool) {
	t.Helper()
	limit := int64(len(reply))
	if closed {
		limit++
	}
	got, err := io.ReadAll(io.LimitReader(conn, limit))
	if string(got) != reply || os.IsTimeout(err) {
		t.Fatalf("got %q, %v; want %q", got, err, reply)
	}
}

const (
	ping = "*1\r\n$4\r\nPING\r\n"
	incr = "*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n"
	pong = "+PONG\r\n"
)

func holds(text string) func([]byte) bool {
	return func(request []byte) bool { return bytes.Contains(request, []byte(text)) }
}

func TestDroppedReplyComesAfterTheWholePipelineRan(t *testing.T) {
	server := testenv.Redis(t)
	p := testenv.Proxy(t, server.Addr)
	dropped := p.DropReply(holds("INCR"))
	want(t, send(t, p.Addr(), ping), pong, false)
	want(t, send(t, p.Addr(), strings.Repeat(incr, 50)), "", true)
	<-dropped
	want(t, send(t, p.Addr(), incr), ":51\r\n", false)
}

func TestCutReplyKeepsItsStart(t *testing.T) {
	p := testenv.Proxy(t, testenv.Redis(t).Addr)
	cut := p.CutReply(holds("PING"), 3)
	want(t, send(t, p.Addr(), ping), "+PO", true)
	<-cut
}

func TestCutRefuseAndDelay(t *testing.T) {
	p := testenv.Proxy(t, testenv.Redis(t).Addr)
	conn := send(t, p.Addr(), ping)
	want(t, conn, pong, false)
	p.Cut()
	want(t, conn, "", true)

	p.Refuse(true)
	want(t, send(t, p.Addr(), incr), "", true)
	p.Refuse(false)

	const delay = 30 * time.Millisecond
	p.Delay(delay)
	start := time.Now()
	want(t, send(t, p.Addr(), incr), ":1\r\n", false)
	if took := time.Since(start); took < 2*delay {
		t.Errorf("a round trip took %s, want at least %s", took, 2*delay)
	}
}
