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
	program := app.NewCommand("demo", "Runs Tallymeter on an embedded broker and Redis, with generated data. It keeps nothing.")
	listen := program.String("listen", "127.0.0.1:8080", "The loopback `HOST:PORT` of the page and the API.")
	program.ParseArgs()
	app.Main(func(ctx context.Context, _ *slog.Logger) error {
		// Routine log lines would bury the commands to try.
		log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
		return demo.Run(ctx, *listen, os.Stdout, log)
	})
}
