package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// checkAccess refuses requests that may not be served.
func (s *server) checkAccess(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	open := s.Config.Token == ""
	// Digests are compared, so that the time taken does not tell the token's length either.
	want := sha256.Sum256([]byte(s.Config.Token))
	hasToken := func(r *http.Request) bool {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(token)))
		return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer")
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		versioned := strings.HasPrefix(r.URL.Path, "/v1/")
		if versioned {
			w.Header().Set("Cache-Control", "no-store")
		}
		switch {
		case open && !isLoopback(r.Host):
			// Otherwise a foreign page whose host name resolves to 127.0.0.1 would count as
			// our own origin.
			(&failure{http.StatusForbidden, "forbidden_host", "without http.token, the Host must be localhost or a loopback address"}).send(w)
		case origins.Check(r) != nil:
			(&failure{http.StatusForbidden, "forbidden_origin", "a page of another origin may not write"}).send(w)
		case !open && versioned && !hasToken(r):
			w.Header().Set("WWW-Authenticate", "Bearer")
			(&failure{http.StatusUnauthorized, "unauthorized", "send http.token in the header Authorization: Bearer TOKEN"}).send(w)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
