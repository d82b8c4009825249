// Package app wires the other packages together for the commands, and owns how they
// read their flags and exit. A command exits with status 0 when it is done or is asked
// to stop, with 1 after a failure, and with 2 for a wrong flag or configuration.
package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// Version is set by make build and by the Dockerfile.
var Version string

// buildVersion is Version, or else the module's version, which go install records.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && Version == "" {
		return strings.Trim(info.Main.Version, "()")
	}
	return Version
}

// Exit statuses.
const (
	exitFailed = 1
	exitWrong  = 2 // flags or configuration
)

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
