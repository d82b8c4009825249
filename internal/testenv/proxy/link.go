package proxy

import (
	"net"
	"sync"
	"time"
)

const (
	window = 64 << 10
	// quiet is how long a server must be silent for its reply to count as whole.
	// Cutting at the first byte would keep the rest of a pipeline from running.
	quiet = 100 * time.Millisecond
)

// link is one client's connection and the proxy's own to the server.
type link struct {
	proxy          *Proxy
	client, server net.Conn
	closed         chan struct{}
	closeOnce      sync.Once

	// Guarded by proxy.mu.
	request []byte
	fault   *fault
}

func (l *link) run() {
	var requests sync.WaitGroup
	requests.Go(func() { l.pump(l.client, l.server, l.inspectRequest) })
	l.pump(l.server, l.client, l.inspectReply)
	requests.Wait()
	if l.fault != nil {
		close(l.fault.done)
	}
}

func (l *link) cut() {
	l.closeOnce.Do(func() {
		close(l.closed)
		_, _ = l.client.Close(), l.server.Close()
	})
}

// pump copies what inspect lets through, until either side fails.
func (l *link) pump(from, to net.Conn, inspect func([]byte) []byte) {
	defer l.cut()
	buf := make([]byte, window)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		l.proxy.mu.Lock()
		data, delay := inspect(buf[:n]), l.proxy.delay
		l.proxy.mu.Unlock()
		if delay > 0 {
			select {
			case <-time.After(delay):
			case <-l.closed:
			}
		}
		if _, err := to.Write(data); err != nil {
			return
		}
	}
}

func (l *link) inspectRequest(data []byte) []byte {
	waiting := l.proxy.fault
	if waiting == nil || l.fault != nil {
		return data
	}
	l.request = append(l.request[max(0, len(l.request)-window):], data...)
	if waiting.match(l.request) {
		l.fault, l.proxy.fault = waiting, nil
	}
	return data
}

func (l *link) inspectReply(data []byte) []byte {
	l.request = nil
	if l.fault == nil {
		return data
	}
	kept := min(len(data), l.fault.keep)
	l.fault.keep -= kept
	if kept < len(data) {
		_ = l.server.SetReadDeadline(time.Now().Add(quiet + l.proxy.delay)) // its passing ends the link
	}
	return data[:kept]
}
