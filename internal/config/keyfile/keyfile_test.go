package keyfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
)

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// keysOf returns the keys of a file, ordered by name and without repeats.
func keysOf(t *testing.T, name, text string) ([]Key, error) {
	t.Helper()
	var keys []Key
	err := Read(write(t, filepath.Join(t.TempDir(), name), text), func(key Key) error {
		keys = append(keys, key)
		return nil
	})
	slices.SortStableFunc(keys, func(a, b Key) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(keys, func(a, b Key) bool { return a.Name == b.Name }), err
}

func wantNames(t *testing.T, name, text string, want []string) {
	t.Helper()
	keys, err := keysOf(t, name, text)
	var got []string
	for _, key := range keys {
		got = append(got, key.Name)
	}
	if err != nil || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%s: got %q (%v), want %q, from\n%s", name, got, err, want, text)
	}
}

// The .keys files have the names that the property source loaders of Spring Boot 3.5.16 gave for
// the samples, without spring.config.activate.on-profile.
func TestNamesAreThoseOfSpringHoweverTheFileIsSaved(t *testing.T) {
	for _, name := range []string{"application.yml", "application.properties"} {
		text, want := sample(t, name), strings.Split(strings.TrimSpace(sample(t, name+".keys")), "\n")
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		for _, saved := range []string{
			text, "\ufeff" + text, utf16, strings.TrimSuffix(text, "\n"), "# caf\xe9 in ISO 8859-1\n" + text,
			strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"),
		} {
			wantNames(t, strings.ToUpper(name), saved, want)
		}
	}
}

// randomTree returns a value to encode, and adds the name of each leaf to names.
func randomTree(random *rand.Rand, name string, depth int, names map[string]bool) any {
	switch kind := random.IntN(4); {
	case depth == 0 || depth < 4 && kind == 0:
		tree := map[string]any{}
		for _, i := range random.Perm(6)[:1+random.IntN(4)] {
			key := []string{"a", "maxSize", "x y", "größe", "404", "on"}[i]
			tree[key] = randomTree(random, strings.TrimPrefix(name+"."+key, "."), depth+1, names)
		}
		return tree
	case depth < 4 && kind == 1:
		list := make([]any, 1+random.IntN(3))
		for i := range list {
			list[i] = randomTree(random, fmt.Sprint(name, "[", i, "]"), depth+1, names)
		}
		return list
	}
	names[name] = true
	return []any{nil, 1.5, "a: b\nc: d", []any{}, true}[random.IntN(5)]
}

func TestEveryLeafOfATreeIsAKey(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		names := map[string]bool{}
		tree := randomTree(random, "", 0, names)
		for name, encode := range map[string]func(any) ([]byte, error){"a.json": json.Marshal, "a.yaml": yaml.Marshal} {
			text, err := encode(tree)
			if err != nil {
				t.Fatal(err)
			}
			wantNames(t, name, string(text), slices.Collect(maps.Keys(names)))
		}
	}
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	want := []Key{{Name: "a,b", Created: "2026-03-08", Group: "shop"}, {Name: "name"}}
	for _, text := range []string{
		"\"a,b\",2026-03-08,shop\nname\n",
		"key,created,group\n\"a,b\", 2026-03-08, shop\n,,\n\nname,,\n",
		"Service;Value;Created At;Config Key\nshop;hunter2;2026-03-08;a,b\n;;;name\n",
		"key\tcreated\tgroup\na,b\t2026-03-08\tshop\nname\t\t\n",
		"Our configs\n;;\nkey;created;group\na,b;2026-03-08;shop\nname\n",
		"sep=;\nkey;created;group\na,b;2026-03-08;shop\nkey;created;group\nname\n",
	} {
		if got, err := keysOf(t, "a.csv", text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v (%v)", text, got, err)
		}
	}
	wantNames(t, "a.csv", "sep=,\n# Exported today\na\nname\nkey\n", []string{"a", "key", "name"})
}

func TestKeysThatMayBeNeededUnreadHaveAWarning(t *testing.T) {
	for name, text := range map[string]string{
		"a.yml":        "warned: &w {a: 1}\nb: {<<: *w}\nwarned2: &v 1\nc: *v\nd: &unreferenced 1\n",
		"a.properties": "warnedé=1\nb\\u00e9=é\n",
	} {
		keys, err := keysOf(t, name, text)
		if err != nil || len(keys) < 2 {
			t.Fatal(keys, err)
		}
		for _, key := range keys {
			if strings.HasPrefix(key.Name, "warned") != (key.Warning != "") {
				t.Errorf("%s: %s has the warning %q", name, key.Name, key.Warning)
			}
		}
	}
}

func TestAnErrorNamesTheFileAndLineButNoValue(t *testing.T) {
	multiplying := "a: &a {}\nb: &b {<<: [" + strings.Repeat("*a,", 2000) + "]}\nc: [" + strings.Repeat("*b,", 2000) + "]\n"
	for _, c := range [][3]string{
		{"a.yml", "a: 1\nb: *hunter2\n", "line 2: .*names no anchor"},
		{"a.yml", "a: 1\nb: @hunter2\n", "line 2: .*put quotes"},
		{"a.yml", "a:\n  b: 1\n\tc: hunter2\n", "line [23]: .*indent with spaces"},
		{"a.yml", "a: 1\n---\nb: \"hunter2\n", "line [34]: "},
		{"a.yml", "a: 1\n---\nhunter2\n", "line 3: a document must"},
		{"a.yml", "a: 1\nb: {{ hunter2 }}\n", "line 2: a key must be text"},
		{"a.yml", "a: 1\nb: hunter2\x07\n", "line 2: has a control character"},
		{"a.yml", "a: 1\n<<: hunter2\n", "line 2: << takes"},
		{"a.yml", "a: &a {b: *a}\n", "line 1: a key is longer"},
		{"a.yml", "a: [" + strings.Repeat("1,", maxYAMLItems+1) + "]", "line 1: the file has more than 500000"},
		{"a.yml", multiplying, `line \d+: aliases make`},
		{"a.yml", "a: 1\ncaf\xe9: hunter2\n", "line 2: a key is not UTF-8"},
		{"a.properties", "a=1\nb\\u12=hunter2\n", `line 2: \\u needs four`},
		{"a.properties", "a=1\n" + strings.Repeat("hunter2", 999), "line 2: a key is longer"},
		{"a.properties", "a=1\n<<<<<<< HEAD\nb=hunter2\n", "line 2: starts a merge conflict"},
		{"a.properties", "a\x00=\x001\x00", "line 1: has a zero byte"},
		{"a.properties", strings.Repeat("#", int(maxFileSize)+1), "is larger than 8 ?MiB"},
		{"a.json", "{\n\"a\": hunter2}", "line 2: is not valid JSON"},
		{"a.json", "{\"a\": 1,\n\"b\": \"hunter2", "line 2: is not valid JSON"},
		{"a.json", "{}\n{\"a\": 1}", "line 2: is not valid JSON"},
		{"a.json", `["hunter2"]`, "line 1: must be a JSON object"},
		{"a.csv", "title\nkey,value\na,\"hunter2\nb,2\n", "line 3: .*quote"},
		{"a.csv", "key,value\na,1,hunter2\n", "line 2: has 3 columns where 2"},
		{"a.csv", "a,,shop\nkey,created\n", "line 2: looks like a header"},
		{"a.csv", "a\n\"b\nc\"\n", "line 2: a key has a line break"},
		{"a.csv", "key,group\n,shop\n", "line 2: a key is empty"},
		{"a.csv", "", "line 1: the file is empty"},
		{"a.csv", "a,,caf\xe9\n", "line 1: a group is not UTF-8"},
		{"a.toml", "a = 'hunter2'", "a catalog's files must end in"},
	} {
		_, err := keysOf(t, c[0], c[1])
		if err == nil || !regexp.MustCompile(c[0]+": "+c[2]).MatchString(err.Error()) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%.60q: got %v, want %s", c[1], err, c[2])
		}
	}
}

// FuzzParse checks that every error has a line, and that the line ends do not change the keys.
func FuzzParse(f *testing.F) {
	f.Add(sample(f, "application.yml"))
	f.Add(sample(f, "application.properties"))
	f.Add(`{"a":{"b":[1,{"c":null},[]]}}`)
	f.Add("title\nkey;created;group\n\"a;b\";2026-03-08;shop\n")
	f.Fuzz(func(t *testing.T, text string) {
		for extension, format := range parsers {
			keysIn := func(data []byte) (keys []Key, err error) {
				err = parse(format, data, func(key Key) error {
					if keys = append(keys, key); len(keys) > 10_000 {
						t.Skip("aliases multiply the keys")
					}
					return nil
				})
				return keys, err
			}
			keys, err := keysIn([]byte(text))
			if err != nil && !strings.HasPrefix(err.Error(), "line ") {
				t.Fatalf("%s: %v has no line", extension, err)
			}
			if err != nil || strings.ContainsAny(text, "\r\ufffd") { // U+FFFD also matches the mark of UTF-16
				continue
			}
			if again, err := keysIn(bytes.ReplaceAll([]byte("\ufeff"+strings.TrimPrefix(text, "\ufeff")), []byte("\n"), []byte("\r\n"))); err != nil || !slices.Equal(keys, again) {
				t.Fatalf("%s: %v became %v (%v)", extension, keys, again, err)
			}
		}
	})
}
