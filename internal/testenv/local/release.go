package local

import (
	"bytes"
	_ "embed" // the finder's source
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ReleaseCommit is the first release, which every later one must be able to follow and to run beside.
const ReleaseCommit = "ff2b51fc461d84c9150645d113dae85fb2918b47"

//go:embed testdata/finder.go
var finderSource []byte

// ModuleRoot returns the folder that holds go.mod.
func ModuleRoot() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(goMod))), err
}

// BuildRelease returns the folder with the first release's consumer and backfill, and with
// finder, a program that uses its Finder. They are built from git's history once, and then kept in
// the cache folder.
func BuildRelease() (string, error) {
	folder := filepath.Join(CacheDir(), "builds", ReleaseCommit)
	if _, err := os.Stat(filepath.Join(folder, "finder")); err == nil {
		return folder, nil
	}
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(folder), 0o755); err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(filepath.Dir(folder), "source-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(source) }()
	if err := os.Mkdir(filepath.Join(source, "finder"), 0o755); err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(source, "finder", "main.go"), finderSource, 0o600); err != nil {
		return "", err
	}
	archive := filepath.Join(source, "source.tar")
	for _, command := range [][]string{
		{"git", "-C", root, "archive", "-o", archive, ReleaseCommit},
		{"tar", "-xf", archive},
		{"go", "build", "-buildvcs=false", "-o", "bin/", "./cmd/consumer", "./cmd/backfill", "./finder"},
	} {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir, cmd.Env = source, append(os.Environ(), "CGO_ENABLED=0")
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(output))
		}
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	// Each program appears whole, and the last shows that all are there.
	for _, program := range []string{"consumer", "backfill", "finder"} {
		if err := os.Rename(filepath.Join(source, "bin", program), filepath.Join(folder, program)); err != nil {
			return "", err
		}
	}
	return folder, nil
}
