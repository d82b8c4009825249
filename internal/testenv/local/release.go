package local

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ReleaseCommit is the first release, which every later one must be able to follow and to run beside.
const ReleaseCommit = "ff2b51fc461d84c9150645d113dae85fb2918b47"

// ModuleRoot returns the folder that holds go.mod.
func ModuleRoot() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(goMod))), err
}

// BuildRelease returns the folder with the first release's consumer and backfill.
// They are built from git's history once, and then kept in the cache folder.
func BuildRelease() (string, error) {
	folder := filepath.Join(CacheDir(), "builds", ReleaseCommit)
	if _, err := os.Stat(folder); err == nil {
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
	archive := filepath.Join(source, "source.tar")
	for _, command := range [][]string{
		{"git", "-C", root, "archive", "-o", archive, ReleaseCommit},
		{"tar", "-xf", archive},
		{"go", "build", "-buildvcs=false", "-o", "bin/", "./cmd/consumer", "./cmd/backfill"},
	} {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir, cmd.Env = source, append(os.Environ(), "CGO_ENABLED=0")
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(output))
		}
	}
	// The folder appears whole. If another test process was quicker, its folder serves.
	if err := os.Rename(filepath.Join(source, "bin"), folder); err != nil && !os.IsExist(err) {
		return "", err
	}
	return folder, nil
}
