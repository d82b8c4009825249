// Package testenv gives tests their servers, so that one suite runs on all of
// them. TALLYMETER_TEST_SERVERS chooses which:
//
//	embedded  stand-ins inside the test's process (the default)
//	local     real servers as child processes; a missing program fails the test
//	docker    real servers in containers
//
// Whatever a test is given ends with that test. See docs/testing.md.
package testenv

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
	"github.com/tallymeter/tallymeter/internal/testenv/proxy"
)

const (
	modeEmbedded = "embedded"
	modeLocal    = "local"
	modeDocker   = "docker"
)

// patience bounds every wait. Only a failing test uses it up, so it is long
// enough for a loaded machine and the race detector.
var patience = 90 * time.Second

func mode() string {
	mode := cmp.Or(os.Getenv("TALLYMETER_TEST_SERVERS"), modeEmbedded)
	if mode != modeEmbedded && mode != modeLocal && mode != modeDocker {
		panic(fmt.Sprintf("TALLYMETER_TEST_SERVERS is %q: want embedded, local or docker", mode))
	}
	return mode
}

// Real reports whether tests get real servers.
func Real() bool { return mode() != modeEmbedded }

// RequireReal skips a test that the embedded servers cannot run.
func RequireReal(t testing.TB) {
	t.Helper()
	if !Real() {
		t.Skip("needs real servers: run make test-real")
	}
}

// RequireLong skips a test that takes minutes, unless TALLYMETER_TEST_LONG is set.
func RequireLong(t testing.TB) {
	t.Helper()
	if os.Getenv("TALLYMETER_TEST_LONG") == "" {
		t.Skip("takes minutes: set TALLYMETER_TEST_LONG=1")
	}
}

// requireLocal skips a test that needs servers as processes of this machine.
func requireLocal(t testing.TB) {
	t.Helper()
	if mode() != modeLocal {
		t.Skip("needs real servers as local processes: run make test-real")
	}
}

// Eventually retries check until it returns nil, and otherwise fails the test
// with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still failing after %s: %v", patience, err)
		}
		time.Sleep(pause)
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Name returns a new name for an app, topic, group or database: the test's, in
// lower-case letters, digits and hyphens, with a random ending.
func Name(t testing.TB) string {
	name := notInName.ReplaceAllString(strings.ToLower(t.Name()), "-")
	return name[:min(len(name), 30)] + "-" + strings.ToLower(rand.Text()[:10])
}

// DataFile returns the path of a file in the folder that TALLYMETER_TEST_DATA
// names, and skips the test if none is named.
func DataFile(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("TALLYMETER_TEST_DATA")
	if dir == "" {
		t.Skipf("needs the data set %s: set TALLYMETER_TEST_DATA to its folder", name)
	}
	path := filepath.Join(dir, name)
	_, err := os.Stat(path)
	must(t, "TALLYMETER_TEST_DATA", err)
	return path
}

// FreeAddr returns a loopback address that nothing listens on and no other test is given.
func FreeAddr(t testing.TB) string {
	t.Helper()
	addr, err := local.FreeAddr()
	must(t, "reserving an address", err)
	return addr
}

// Proxy starts a proxy in front of target, for the test to break connections with.
func Proxy(t testing.TB, target string) *proxy.Proxy {
	t.Helper()
	p, err := proxy.Start(target)
	must(t, "starting a proxy", err)
	t.Cleanup(p.Close)
	return p
}

func must(t testing.TB, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", doing, err)
	}
}
