package testenv

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

var releaseFolder = sync.OnceValues(local.BuildRelease)

// Release returns the path of the first release's consumer, backfill or finder. Without
// git's history the test fails on local servers, and is skipped on others.
func Release(t testing.TB, program string) string {
	t.Helper()
	if err := exec.Command(Program(t, "git"), "cat-file", "-e", local.ReleaseCommit).Run(); err != nil {
		err = fmt.Errorf("git does not have the commit %.7s: use a clone with its whole history, or run git fetch --unshallow", local.ReleaseCommit)
		if mode() != modeLocal {
			t.Skip(err)
		}
		t.Fatal(err)
	}
	folder, err := releaseFolder()
	must(t, "building the first release", err)
	return filepath.Join(folder, program)
}
