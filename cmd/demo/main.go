// Command demo runs the whole product on embedded servers, with generated data or the user's own files.
package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/demo"
)

func main() {
	program := app.NewCommand("demo", "Runs Tallymeter on an embedded broker and Redis, with generated data or with your own CSV files. It keeps nothing.")
	listen := program.String("listen", "127.0.0.1:8080", "The loopback `HOST:PORT` of the page and the API.")
	var own demo.OwnFiles
	program.FileFlags(&own.File)
	program.Lookup("timezone").Usage = "The `ZONE` of the months, and of the times in the files that carry none. Default: that of --config, else UTC."
	program.StringVar(&own.ConfigFile, "config", "", "Load the CSV files of the jobs in this `FILE`, and take its timezone, types and tariffs.")
	program.StringVar(&own.Kind, "kind", "", "The `KIND` of your meters: register, net, counter or interval.")
	program.StringVar(&own.Every, "every", "", "The `TIME` between two readings of a meter, such as 15m. Default: 1d.")
	program.ParseArgs()
	app.Main(func(ctx context.Context, _ *slog.Logger) error {
		// Routine log lines would bury the commands to try.
		if own != (demo.OwnFiles{}) {
			return own.Run(ctx, *listen, os.Stdout, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
		}
		log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
		return demo.Run(ctx, *listen, os.Stdout, log)
	})
}
