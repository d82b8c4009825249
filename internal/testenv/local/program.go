package local

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Program finds a program by name or path, also where Debian keeps servers off
// a normal user's PATH.
func Program(name string) (string, error) {
	postgres, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name)
	for _, candidate := range append([]string{name, "/usr/sbin/" + name}, postgres...) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed: run scripts/install-servers", name)
}

// CacheDir is where scripts/install-servers puts what Debian does not have.
func CacheDir() string {
	base := os.Getenv("XDG_CACHE_HOME")
	if base == "" {
		base = filepath.Join(os.Getenv("HOME"), ".cache")
	}
	return filepath.Join(base, "tallymeter")
}
