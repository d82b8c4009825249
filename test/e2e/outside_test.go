package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// Go refuses the import of an internal package here, as it would in a user's program.
func TestAnotherModuleCanRunTheExamples(t *testing.T) {
	if testenv.Real() {
		t.Skip("the examples bring their own servers, so the run on embedded servers covers them")
	}
	t.Parallel()
	const module = "github.com/tallymeter/tallymeter"
	root, err := local.ModuleRoot()
	noError(t, err)
	outside := t.TempDir()
	write := func(name, text string) {
		noError(t, os.MkdirAll(filepath.Dir(filepath.Join(outside, name)), 0o755))
		noError(t, os.WriteFile(filepath.Join(outside, name), []byte(text), 0o644))
	}
	requirements := strings.Replace(fileText(t, filepath.Join(root, "go.mod")), module, "example.test/outside", 1)
	write("go.mod", requirements+"\nrequire "+module+" v0.0.0\nreplace "+module+" => \""+root+"\"\n")
	for _, name := range []string{"go.sum", "consumer/example_test.go", "backfill/example_test.go", "buckets/example_test.go"} {
		write(name, fileText(t, filepath.Join(root, name)))
	}
	cmd := exec.Command("go", "test", "-v", "-vet=off", "./...")
	cmd.Dir = outside
	output, err := cmd.CombinedOutput()
	if err != nil || strings.Count(string(output), "--- PASS: Example") < 3 {
		t.Errorf("%v\n%s", err, output)
	}
}
