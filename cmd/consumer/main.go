// Command consumer applies Kafka's usage events and meter readings to Redis,
// exactly once, and serves the answers.
package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/config"
)

func main() {
	var flags struct {
		Config  string `placeholder:"FILE" help:"A YAML or .properties file. TALLYMETER_* variables override its keys."`
		APIOnly bool   `name:"api-only" help:"Serve the API and the page without joining the consumer group."`
		Check   bool   `help:"Try the configuration and each server, say what is wrong, and exit."`

		Caveats     bool     `help:"List every open caveat with its ID, and exit."`
		Acknowledge []string `placeholder:"ID" help:"End the caveats with these IDs or codes, once they are put right or accepted, and exit."`

		ContinueFrom string `placeholder:"committed|start|end" help:"Say where stopped partitions go on after a move to another Kafka cluster or a restore, and exit."`
	}
	app.Parse(&flags, "consumer", "Applies usage events and meter readings from Kafka to Redis, exactly once, and serves the answers.")
	app.Main(func(ctx context.Context, log *slog.Logger) error {
		cfg, err := config.Load(flags.Config, os.Environ())
		if err != nil {
			return err
		}
		c := app.Consumer{Config: cfg, Logger: log, APIOnly: flags.APIOnly}
		if len(flags.Acknowledge) > 0 {
			return c.Acknowledge(ctx, os.Stdout, flags.Acknowledge)
		}
		if flags.ContinueFrom != "" {
			return c.ContinueFrom(ctx, os.Stdout, flags.ContinueFrom)
		}
		if flags.Caveats {
			return c.ListCaveats(ctx, os.Stdout)
		}
		if flags.Check {
			return c.Check(ctx, os.Stdout)
		}
		return c.Run(ctx)
	})
}
