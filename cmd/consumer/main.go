// Command consumer applies Kafka's usage events and meter readings to Redis,
// exactly once, and serves the answers.
package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/config/setting"
)

func main() {
	var apiOnly, check, upgrade, purge, listCaveats bool
	program := app.NewCommand("consumer", "Applies usage events and meter readings from Kafka to Redis, exactly once, and serves the answers.")
	configFile := program.String("config", "", "A YAML or .properties `FILE`. TALLYMETER_* variables override its keys.")
	program.Switch(&apiOnly, "api-only", "Serve the API and the page without joining the consumer group.")
	program.Switch(&check, "check", "Try the configuration and each server, say what is wrong, and exit.")
	program.Switch(&upgrade, "upgrade", "Raise the app to the latest storage format, and to readings.keep: all if that is configured, and exit. "+
		"Older releases cannot use the app afterwards.")
	program.Switch(&purge, "purge-ignored", "Remove for good what Redis holds of the keys that usage.rules ignore, and exit. "+
		"In a category with too many services, remove the retired ones too.")
	program.Switch(&listCaveats, "caveats", "List every open caveat with its ID, and exit.")
	acknowledge := program.StringSlice("acknowledge", nil, "End the caveats with these `IDS` or codes, once they are put right or accepted, and exit.")
	continueFrom := program.String("continue-from", "", "Say where stopped partitions go on after a move to another Kafka cluster or a restore, "+
		"and exit. The `PLACE` is committed, start or end.")
	program.ParseArgs()
	app.Main(func(ctx context.Context, log *slog.Logger) error {
		cfg, err := config.Load(*configFile, os.Environ())
		if err != nil {
			return err
		}
		c := app.Consumer{Config: cfg, Logger: log, APIOnly: apiOnly}
		// An upgrade or a purge cannot be undone, so it must not run for someone who meant only to check.
		otherFlags := check || listCaveats || apiOnly || len(*acknowledge) > 0 || *continueFrom != ""
		if upgrade {
			if otherFlags || purge {
				return setting.Errorf("--upgrade", "takes no other flag than --config; nothing was changed")
			}
			return c.Upgrade(ctx, os.Stdout)
		}
		if purge {
			if otherFlags {
				return setting.Errorf("--purge-ignored", "takes no other flag than --config; nothing was changed")
			}
			return c.PurgeIgnored(ctx, os.Stdout)
		}
		if len(*acknowledge) > 0 {
			return c.Acknowledge(ctx, os.Stdout, *acknowledge)
		}
		if *continueFrom != "" {
			return c.ContinueFrom(ctx, os.Stdout, *continueFrom)
		}
		if listCaveats {
			return c.ListCaveats(ctx, os.Stdout)
		}
		if check {
			return c.Check(ctx, os.Stdout)
		}
		tuneCollector()
		return c.Run(ctx)
	})
}
