package keyfile

import (
	"os"
	"strings"
	"testing"
)

func TestPatternsFindEveryFileOrFail(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"git/top.yml", "git/a/x.yml", "git/a/deep/y.yml", "git/b/x.json", "git/.git/z.yml", "volume/..data/v.yml", "broken/ok.yml"} {
		write(t, path, "")
	}
	for link, target := range map[string]string{"git/a/up": "..", "current": "git/b", "volume/v.yml": "..data/v.yml", "broken/gone.yml": "nowhere"} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	for patterns, want := range map[string]string{
		"git/*/*.yml":            "git/a/x.yml",
		"git/**/*.yml":           "git/a/deep/y.yml git/a/x.yml git/top.yml",
		"git/b/** ./git/b/x.*":   "git/b/x.json",
		"current/*":              "current/x.json",
		"volume/**/*.yml":        "volume/v.yml",
		"git/top.yml git/*.yaml": "error: no file matches",
		"git":                    "error: no file matches",
		"broken/*.yml":           "error: broken/gone.yml is a link to something that does not exist",
	} {
		files, err := Find(t.Context(), strings.Fields(patterns))
		var paths []string
		for _, file := range files {
			paths = append(paths, file.Path)
		}
		got := strings.Join(paths, " ")
		if got != want && (err == nil || !strings.HasPrefix("error: "+err.Error(), want)) {
			t.Errorf("%s: got %s (%v), want %s", patterns, got, err, want)
		}
	}
}
