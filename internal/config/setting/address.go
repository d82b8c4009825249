package setting

import (
	"net"
	"strconv"
	"strings"
)

// CheckServers checks that key lists at least one host:port. An address is never
// echoed, since a URL pasted in its place may hold a password.
func CheckServers(key string, addrs []string, example string) error {
	if len(addrs) == 0 {
		return Errorf(key, "needs at least one host:port, such as %s", example)
	}
	for i, addr := range addrs {
		if host, port, ok := splitAddress(addr); !ok || host == "" || port == 0 {
			return Errorf(key, "address %d must be host:port, such as %s, with no scheme or password", i+1, example)
		}
	}
	return nil
}

// CheckListen checks an address to listen on. Port 0 picks a free port.
func CheckListen(key, addr string) error {
	if _, _, ok := splitAddress(addr); !ok {
		return Errorf(key, "must be host:port, such as 127.0.0.1:8080, or :port for every interface")
	}
	return nil
}

func splitAddress(addr string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(addr)
	if err != nil || strings.ContainsAny(host, "/@,;\"' \t") {
		return "", 0, false
	}
	port, err = strconv.ParseUint(digits, 10, 16)
	return host, port, err == nil
}
