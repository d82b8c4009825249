package keyfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxFiles = 20_000
	// maxVisits bounds the search, in which links can lead to one folder by many paths.
	maxVisits = 1_000_000
)

// ErrNoMatch says that a pattern matches no file.
var ErrNoMatch = errors.New("no file matches")

// File is a file as it was when it was found.
type File struct {
	Path string
	Info fs.FileInfo
}

// Same reports whether two searches found the same files, none of them replaced or written to.
func Same(a, b []File) bool {
	return slices.EqualFunc(a, b, func(a, b File) bool {
		return a.Path == b.Path && os.SameFile(a.Info, b.Info) && a.Info.Size() == b.Info.Size() && a.Info.ModTime().Equal(b.Info.ModTime())
	})
}

// CheckPattern says why Find would refuse a pattern. It does no I/O.
func CheckPattern(pattern string) error {
	if pattern == "" {
		return errors.New("a pattern is empty")
	}
	if strings.ContainsAny(pattern, "{}") {
		return fmt.Errorf("%q has braces; give one pattern for each choice", pattern)
	}
	for part := range strings.SplitSeq(filepath.ToSlash(pattern), "/") {
		if part != "**" && strings.Contains(part, "**") {
			return fmt.Errorf("%q must have ** alone between slashes, as in config/**/*.yaml", pattern)
		}
		if _, err := filepath.Match(part, ""); err != nil {
			return fmt.Errorf("%q has a [ or \\ that is not closed", pattern)
		}
	}
	return nil
}

// Find returns the files that match any pattern, ordered by path. Patterns are those of
// filepath.Match, and ** stands for any number of folders. As in a shell, wildcards skip names that
// start with a dot, such as .git and the ..data of a Kubernetes volume.
//
// Unlike filepath.Glob, it fails if a folder cannot be read or a pattern matches nothing.
func Find(ctx context.Context, patterns []string) ([]File, error) {
	s := search{found: map[string]File{}}
	for _, pattern := range patterns {
		s.matches = 0
		start, parts := splitPattern(pattern)
		if err := s.visit(ctx, start, parts, nil); err != nil {
			return nil, err
		}
		if s.matches == 0 {
			full, _ := filepath.Abs(pattern)
			return nil, fmt.Errorf("%w %s; a pattern names files, as in config/**/*.yaml", ErrNoMatch, cmp.Or(full, pattern))
		}
	}
	return slices.SortedFunc(maps.Values(s.found), func(a, b File) int { return strings.Compare(a.Path, b.Path) }), nil
}

func splitPattern(pattern string) (start string, parts []string) {
	pattern, start = filepath.Clean(pattern), "."
	if filepath.IsAbs(pattern) {
		start = filepath.VolumeName(pattern) + string(filepath.Separator)
		pattern = pattern[len(start):]
	}
	if parts = strings.Split(pattern, string(filepath.Separator)); parts[len(parts)-1] == "**" {
		parts = append(parts, "*")
	}
	return start, parts
}

type search struct {
	found           map[string]File
	matches, visits int
}

// visit finds the files below path that match parts. above has the folders that ** has entered.
func (s *search) visit(ctx context.Context, path string, parts []string, above []fs.FileInfo) error {
	if s.visits++; s.visits > maxVisits {
		return fmt.Errorf("the patterns reach more than %d files and folders; make them narrower", maxVisits)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, missing := os.Lstat(path); missing == nil && (len(parts) == 0 || len(above) == 0) {
			return fmt.Errorf("%s is a link to something that does not exist", path)
		}
		return nil
	}
	switch {
	case err != nil:
		return err
	case len(parts) == 0:
		return s.add(File{path, info})
	case !info.IsDir():
		return nil
	case !strings.ContainsAny(parts[0], `*?[\`):
		return s.visit(ctx, filepath.Join(path, parts[0]), parts[1:], above)
	}
	pattern, rest := parts[0], parts[1:]
	if pattern == "**" {
		if slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, info) }) {
			return nil // a link leads back up
		}
		above = append(slices.Clip(above), info)
		if err := s.visit(ctx, path, rest, above); err != nil {
			return err
		}
		rest = parts
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		matched, _ := filepath.Match(pattern, entry.Name()) // CheckPattern has passed
		if !matched || entry.Name()[0] == '.' && pattern[0] != '.' {
			continue
		}
		if err := s.visit(ctx, filepath.Join(path, entry.Name()), rest, above); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) add(file File) error {
	if file.Info.IsDir() {
		return nil
	}
	if !file.Info.Mode().IsRegular() { // opening a pipe would block
		return fmt.Errorf("%s is not a regular file", file.Path)
	}
	s.matches++
	if s.found[file.Path] = file; len(s.found) > maxFiles {
		return fmt.Errorf("the patterns match more than %d files, which is the limit", maxFiles)
	}
	return nil
}
