package local

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// reserved keeps the sockets that mark ports as taken from being collected.
var reserved sync.Map

// FreeAddr returns a loopback address that stays free while this process lives,
// also while a server on it is stopped. Its port is below those that the kernel
// gives to outgoing connections, and holding the same port for UDP keeps other
// callers off it, in any process.
func FreeAddr() (addr string, err error) {
	for range 200 {
		addr = fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))
		var mark net.PacketConn
		if mark, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		var probe net.Conn
		// A trial listener could live on in a child that is being forked, so dial instead.
		if probe, err = net.Dial("tcp", addr); err != nil {
			reserved.Store(addr, mark)
			return addr, nil
		}
		_, _ = probe.Close(), mark.Close()
		err = fmt.Errorf("%s is in use", addr)
	}
	return "", fmt.Errorf("finding a free port: %w", err)
}

// fillAddrs gives each empty address a free one.
func fillAddrs(addrs ...*string) (err error) {
	for _, addr := range addrs {
		if *addr == "" {
			if *addr, err = FreeAddr(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Port returns the port of a host:port address.
func Port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
