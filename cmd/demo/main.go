// Command demo runs the whole product on embedded servers and generated data.
package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/demo"
)

func main() {
	var flags struct {
		Listen string `default:"127.0.0.1:8080" placeholder:"HOST:PORT" help:"The loopback address of the page and the API. Default: ${default}."`
	}
	app.Parse(&flags, "demo", "Runs Tallymeter on an embedded broker and Redis, with generated data. It keeps nothing.")
	app.Main(func(ctx context.Context, _ *slog.Logger) error {
		// Routine log lines would bury the commands to try.
		log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
		return demo.Run(ctx, flags.Listen, os.Stdout, log)
	})
}
