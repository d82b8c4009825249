// Package consumer runs Tallymeter's consumer inside another Go program.
//
// An embedded consumer is the same as the consumer command. It applies each Kafka
// record to Redis exactly once, shares the partitions with the other consumers of
// its group, and serves the HTTP API and the page.
package consumer

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"os"

	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/config"
)

// Config says how a consumer runs. docs/configuration.md describes every key.
// As with the command, TALLYMETER_* variables override both File and Settings.
type Config struct {
	// File is the path of a YAML or .properties file, or "" for none.
	File string
	// Settings override the file's. They are written as in a .properties file:
	// "kafka.brokers" might be "kafka1:9092,kafka2:9092".
	Settings map[string]string
	// Listener, if set, takes the place of http.listen. Serve closes it.
	Listener net.Listener
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Serve consumes and answers queries until ctx ends. It then writes what it has
// read to Redis, and returns nil. It waits for servers that are down and for topics
// that are missing. It returns an error if the configuration is wrong, or if a
// server refuses it.
func Serve(ctx context.Context, c Config) error {
	loaded, err := config.LoadWith(c.File, c.Settings, os.Environ())
	if err != nil {
		if c.Listener != nil {
			_ = c.Listener.Close() // err says more
		}
		return err
	}
	return app.Consumer{Config: loaded, Logger: cmp.Or(c.Logger, slog.Default()), Listener: c.Listener}.Run(ctx)
}
