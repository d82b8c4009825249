package config

import (
	"net"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// HTTP is how the API, the page and the metrics are served.
type HTTP struct {
	// Listen is the address of the API, the page and the metrics. Default: 127.0.0.1:8080.
	Listen string `key:"listen"`
	// Token is the bearer token for /v1. Default: none, which is allowed on loopback only.
	Token setting.Secret `key:"token"`
	// QueryTimeout ends a query that takes longer. Default: 30s. More allows larger
	// queries, which then keep others waiting for longer.
	QueryTimeout time.Duration `key:"query_timeout"`
	// MaxQueries is how many heavy queries run at once. Default: 4. More serves more
	// readers, with memory and Redis time taken from ingestion.
	MaxQueries int `key:"max_queries"`
}

// Validate returns a *setting.Error for the first wrong key.
func (c HTTP) Validate() error {
	if err := setting.CheckListen("http.listen", c.Listen); err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(c.Listen)
	local := strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
	switch {
	case c.Token == "" && !local:
		return setting.Errorf("http.token", "is required, because http.listen (%s) is not a loopback address", c.Listen)
	case strings.ContainsFunc(string(c.Token), func(r rune) bool { return r <= ' ' || r > '~' }):
		return setting.Errorf("http.token", "must be printable ASCII with no space or line break, to fit in a header")
	case c.QueryTimeout <= 0:
		return setting.Errorf("http.query_timeout", "must be a duration above 0, such as 30s")
	case c.MaxQueries < 1:
		return setting.Errorf("http.max_queries", "must be 1 or more")
	}
	return nil
}
