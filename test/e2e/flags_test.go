package e2e

import (
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
)

// runProgram returns a program's exit status and output.
func runProgram(t *testing.T, program string, args ...string) (int, string) {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Env = []string{}
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		noError(t, err)
	}
	return cmd.ProcessState.ExitCode(), string(output)
}

func TestCommandLinesMeanWhatTheyDidInTheFirstRelease(t *testing.T) {
	t.Parallel()
	flagName := regexp.MustCompile(`--[a-z-]+`)
	// A line that is understood goes on to read the configuration, which is missing.
	const missing = "no-such-file.yaml"
	for _, line := range []string{
		"consumer --help", "consumer -h", "consumer --version", "consumer --api-only --check", "consumer --api-only=no --check=TRUE",
		"consumer extra", "consumer --no-such-flag", "consumer --check=perhaps",
		"backfill --help", "backfill run --help", "backfill verify --help", "backfill schedule -h", "backfill status --help", "backfill verify --version",
		"backfill", "backfill run --clear --force --json=yes", "backfill --max-rows 5 run", "backfill --start-id -5 --end-id=7 --max-time 30m",
		"backfill --job status --job a,b", "backfill --json verify --sample=3 --repair", "backfill --job a schedule", "backfill status",
		"backfill --max-rows 5 status", "backfill status --sample 3", "backfill --repair", "backfill bogus", "backfill run status",
		"backfill --max-rows many", "backfill --max-time 30",
	} {
		name, rest, _ := strings.Cut(line, " ")
		args := append(strings.Fields(rest), "--config", missing)
		wantStatus, old := runProgram(t, testenv.Release(t, name), args...)
		status, output := runProgram(t, testenv.Build(t, "./cmd/"+name), args...)
		if status != wantStatus || strings.Contains(output, missing) != strings.Contains(old, missing) {
			t.Errorf("%s: status %d and %q, where the release gives %d and %q", line, status, output, wantStatus, old)
		}
		if strings.HasPrefix(old, "Usage:") {
			for _, flag := range flagName.FindAllString(old, -1) {
				if !strings.Contains(output, flag) {
					t.Errorf("%s no longer tells of %s", line, flag)
				}
			}
		}
	}
}
