// Package app wires the other packages together for the commands.
package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/tallymeter/tallymeter/internal/layout"
	"github.com/tallymeter/tallymeter/internal/setting"
)

// Version is set by the build.
var Version = "devel"

// Exit statuses.
const (
	exitFailed = 1
	exitWrong  = 2 // flags or configuration
)

// Parse fills flags, a struct with kong's tags, from the command line. It adds
// --help and --version, and exits after them or after a wrong flag.
func Parse(flags any, name, description string) *kong.Context {
	var common struct {
		Version kong.VersionFlag `help:"Print the version and exit."`
	}
	parser := kong.Must(flags, kong.Name(name), kong.Description(description), kong.Embed(&common),
		kong.WithHyphenPrefixedParameters(true), // a row ID may be negative
		kong.Vars{"version": fmt.Sprintf("tallymeter %s %s (storage format %d)", name, Version, layout.Format)})
	parsed, err := parser.Parse(os.Args[1:])
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\nRun %s --help for the flags.\n", name, err, name)
		os.Exit(exitWrong)
	}
	return parsed
}

// Main calls run with a context that ends at SIGTERM or an interrupt, and exits
// with the status for its error. A second signal ends the process at once.
func Main(run func(context.Context, *slog.Logger) error) {
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	slog.SetDefault(log)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	err := run(ctx, log)
	if err == nil || ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
	if isWrongSetting(err) {
		os.Exit(exitWrong)
	}
	os.Exit(exitFailed)
}

func isWrongSetting(err error) bool {
	var wrong *setting.Error
	return errors.As(err, &wrong)
}
