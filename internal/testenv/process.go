package testenv

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// Program returns the path of an installed program. If it is missing the test
// fails on local servers, and is skipped on others, which promise to need none.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := local.Program(name)
	if err != nil && mode() != modeLocal {
		t.Skip(err)
	}
	must(t, "finding a program", err)
	return path
}

var builds sync.Map // package path to its func() (string, error)

// Build compiles a command, named from the module's root as in "./cmd/consumer",
// and returns its path. A test binary builds each command once.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(pkg) }))
	path, err := once.(func() (string, error))()
	must(t, "building "+pkg, err)
	return path
}

// build writes to a fixed place in the cache folder, since the binary must
// outlive the test that asked first and nothing could remove it afterwards.
func build(pkg string) (string, error) {
	root, err := local.ModuleRoot()
	if err != nil {
		return "", err
	}
	variant := sha256.Sum256([]byte(filepath.Join(root, pkg) + os.Getenv("GOFLAGS")))
	path := filepath.Join(local.CacheDir(), "builds", fmt.Sprintf("%x", variant[:6]), filepath.Base(pkg))
	// Another package's tests may be running the binary, so replace it in one step.
	fresh := fmt.Sprintf("%s.%d", path, os.Getpid())
	cmd := exec.Command("go", "build", "-o", fresh, pkg)
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, os.Rename(fresh, path)
}

// Process is a program that a test started. It is killed when the test ends,
// and its output is logged if the test failed.
type Process struct {
	*local.Process
	t testing.TB
}

// Start runs a program in the background.
func Start(t testing.TB, path string, args ...string) *Process {
	t.Helper()
	return StartCmd(t, exec.Command(path, args...))
}

// StartCmd is Start for a command with its own environment, folder or input.
func StartCmd(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	// The product would read these as configuration keys.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "TALLYMETER_TEST_") })
	p, err := local.Start(cmd)
	must(t, "running a program", err)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("output of %s:\n%s", cmd, p.Output())
		}
	})
	return &Process{Process: p, t: t}
}

// Signal sends sig, and fails the test if the process has ended.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	must(p.t, "sending "+sig.String(), p.Process.Signal(sig))
}

// Wait returns the exit status, or -1 if a signal ended the process. It fails
// the test if the process does not end.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.Done():
	case <-time.After(patience):
		p.t.Fatalf("process %d still runs after %s", p.Pid(), patience)
	}
	return p.Process.Wait()
}
