// Package proxy is a TCP proxy on loopback that fails on request, to stand
// between the product and a server.
package proxy

import (
	"net"
	"sync"
	"time"
)

// Proxy forwards connections to one address. Its methods may be called from any goroutine.
type Proxy struct {
	listener net.Listener
	target   string
	running  sync.WaitGroup

	mu       sync.Mutex
	links    map[*link]struct{}
	refusing bool
	delay    time.Duration
	fault    *fault // waits for its request
}

// fault is the loss of a reply, past its first keep bytes.
type fault struct {
	match func(request []byte) bool
	keep  int
	done  chan struct{}
}

// Start forwards a free loopback port to target, which need not be up yet.
func Start(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, links: map[*link]struct{}{}}
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// Addr is where clients connect.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close ends the proxy and all its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Refuse(true)
	p.running.Wait()
}

// Cut closes the connections that are open now.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.cut()
	}
}

// Refuse(true) closes the open connections, and each new one at once, until Refuse(false).
func (p *Proxy) Refuse(refuse bool) {
	p.mu.Lock()
	p.refusing = refuse
	p.mu.Unlock()
	if refuse {
		p.Cut()
	}
}

// Delay holds each read back for d, in both directions. Zero ends that.
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// DropReply lets the server run the next request that matches, discards the
// reply and cuts that connection, after which the returned channel is closed.
// It replaces a fault that still waits for its request.
//
// The proxy knows no protocol: match sees the latest 64 KiB or more of what the
// client has sent since the server last spoke. It must not call the proxy.
func (p *Proxy) DropReply(match func(request []byte) bool) <-chan struct{} {
	return p.CutReply(match, 0)
}

// CutReply is DropReply, but the first keep bytes that the server sends from then on get through.
func (p *Proxy) CutReply(match func(request []byte) bool, keep int) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = &fault{match: match, keep: keep, done: make(chan struct{})}
	return p.fault.done
}

func (p *Proxy) serve(client net.Conn) {
	server, err := net.DialTimeout("tcp", p.target, 5*time.Second)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{proxy: p, client: client, server: server, closed: make(chan struct{})}
	p.mu.Lock()
	p.links[l] = struct{}{}
	if p.refusing {
		l.cut()
	}
	p.mu.Unlock()

	l.run()

	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}
