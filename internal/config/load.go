package config

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/config/setting"
)

const maxFileSize = setting.MiB

// Load returns the defaults, overridden by the file at path, if path is not empty, and
// then by environ, which has the form of os.Environ. The result is validated. Every error
// is a *setting.Error.
func Load(path string, environ []string) (Config, error) { return LoadWith(path, nil, environ) }

// LoadWith is Load with further values, by dotted key, which override the file's.
func LoadWith(path string, values map[string]string, environ []string) (Config, error) {
	s := settings{}
	if path != "" {
		if err := s.readFile(path); err != nil {
			return Config{}, err
		}
	}
	if err := s.addDotted(values, "Settings"); err != nil {
		return Config{}, err
	}
	env := newEnvironment(environ)
	if err := s.readEnvironment(env); err != nil {
		return Config{}, err
	}
	c := Default()
	for _, name := range sortedKeys(s) {
		a := s[name]
		if err := a.apply(&c, env); err != nil {
			return Config{}, setting.Errorf(name, "%w (%s)", err, a.origin)
		}
	}
	if err := c.Validate(); err != nil {
		return Config{}, err
	}
	return c, nil
}

// settings holds the last word on each key, by dotted name. Nothing is parsed before all
// sources are read, so a value that is overridden cannot fail.
type settings map[string]assignment

type assignment struct {
	value
	key   key
	entry string // what stands for the key's *
}

func (a assignment) apply(c *Config, env environment) error {
	at := func(fields []int, change func(reflect.Value) error) error {
		return update(reflect.ValueOf(c).Elem(), fields, a.entry, change)
	}
	if a.key.section || a.isMapping {
		return at(a.key.fields, func(reflect.Value) error { return nil }) // makes the entry of a map
	}
	v, err := env.expand(a)
	if err != nil {
		return err
	}
	stored := false
	if a.key.option == "joined" || a.key.option == "named" {
		err = at(a.key.fields[:len(a.key.fields)-1], func(columns reflect.Value) (err error) {
			stored, err = v.storeColumn(columns.Addr().Interface().(*backfill.Columns), a.key)
			return err
		})
	}
	if stored {
		return err
	}
	return at(a.key.fields, func(target reflect.Value) error { return v.store(target, a.key) })
}

func (s settings) add(k key, entry string, v value) error {
	name := k.name(entry)
	if k.section && (len(v.items) > 0 || v.text != "" && v.text != "{}") {
		if strings.Contains(entry, ".") { // a catalog's misspelt key looks like a dotted category
			return unknownKey(name, v.origin)
		}
		return setting.Errorf(name, "is a section, not a value; it takes %s (%s)", allowedNear(name+"."), v.origin)
	}
	s[name] = assignment{v, k, entry}
	return nil
}

// keyLike stops before a value that a missing space has glued to its key.
var keyLike = regexp.MustCompile(`^[^:=\s]*`)

func unknownKey(name, origin string) error {
	return setting.Errorf(keyLike.FindString(name), "unknown key (%s); allowed here: %s", origin, allowedNear(name))
}

func (s settings) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return setting.Errorf("--config", "%w", err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, int64(maxFileSize)+1))
	switch {
	case err != nil:
		return setting.Errorf("--config", "%w", err)
	case len(data) > int(maxFileSize):
		return setting.Errorf(path, "is larger than %s, the limit for a configuration", maxFileSize)
	case strings.EqualFold(filepath.Ext(path), ".properties"):
		return s.readProperties(path, data)
	default:
		return s.readYAML(path, data)
	}
}

func (s settings) readProperties(path string, data []byte) error {
	if !utf8.Valid(data) {
		return setting.Errorf(path, "is not UTF-8; save it in that encoding")
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The library ends a continued line at the LF of a CRLF.
	file, err := loader.LoadBytes(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")))
	if err != nil {
		return setting.Errorf(path, `%w (write a backslash as \\)`, err)
	}
	for _, name := range file.Keys() {
		// Java's rules would take the row a:b=text for the row a with the text b=text.
		if k, _, _ := findDotted(name); k.row != "" {
			cutShort := regexp.MustCompile(regexp.QuoteMeta(strings.ReplaceAll(name, ":", `\:`)) + `:\S`)
			if cutShort.Match(data) {
				return setting.Errorf(name, `a colon ends the name here; write a colon in a name as \:, and put = before the value (%s)`, path)
			}
		}
	}
	return s.addDotted(file.Map(), path)
}

func (s settings) addDotted(values map[string]string, origin string) error {
	for _, name := range sortedKeys(values) {
		k, entry, known := findDotted(name)
		if !known {
			return unknownKey(name, origin)
		}
		if err := s.add(k, entry, value{text: values[name], origin: origin}); err != nil {
			return err
		}
	}
	return nil
}
