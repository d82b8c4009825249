package config

import (
	"encoding"
	"errors"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// value is a setting as it was written. It stays text until the key's type is known, so
// that a password 007 is not read as 7.
type value struct {
	text   string
	items  []string
	isList bool
	isNull bool
	// isMapping marks a YAML mapping, whose entries are settings of their own.
	isMapping bool
	origin    string // the file and line, or the variable
}

// store parses v into target. Errors say what is allowed, and do not quote the value.
func (v value) store(target reflect.Value, k key) error {
	if table, ok := target.Addr().Interface().(*map[string][]string); ok {
		return v.storeListRows(table, k.row)
	}
	if list, ok := target.Addr().Interface().(*[]string); ok {
		*list = v.list()
		return nil
	}
	if table, ok := target.Addr().Interface().(*map[string]string); ok {
		return v.storeRows(table, k.row)
	}
	if v.isList {
		return errors.New("takes one value, not a list; put quotes around text that starts with [")
	}
	if v.isNull {
		return nil
	}
	text := strings.TrimSpace(v.text)
	if k.option == "bytes" {
		var size setting.Size
		err := size.UnmarshalText([]byte(text))
		target.SetInt(int64(size))
		return err
	}
	var err error
	switch p := target.Addr().Interface().(type) {
	case *setting.Secret:
		*p = setting.Secret(v.text)
	case *string:
		*p = text
	case *bool:
		*p, err = parseBool(text)
	case *time.Duration:
		*p, err = parseDuration(text)
	case **big.Int:
		*p, err = parseID(text)
	case encoding.TextUnmarshaler:
		err = p.UnmarshalText([]byte(text))
	case *float64:
		if *p, err = strconv.ParseFloat(text, 64); err != nil {
			err = errors.New("must be a number such as 0.001")
		}
	default:
		n, bad := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, target.Type().Bits())
		if bad != nil {
			return errors.New("must be a whole number, in digits")
		}
		target.SetInt(n)
	}
	return err
}

// storeRows sets one row of a table. If row is empty, v is the whole table as a YAML mapping,
// which is how a variable gives names that its own name could not spell.
func (v value) storeRows(table *map[string]string, row string) error {
	rows := map[string]string{}
	switch {
	case row != "" && v.isList:
		return errors.New("takes one value, not a list; put quotes around text that starts with [")
	case row != "":
		rows[row] = v.text
	case len(v.items) > 0 || yaml.Unmarshal([]byte(v.text), &rows) != nil:
		return errors.New(`takes names with a text for each, as in {"db.*": "read by the nightly job"}`)
	}
	for name, text := range rows {
		if *table == nil {
			*table = map[string]string{}
		}
		(*table)[name] = strings.TrimSpace(text)
	}
	return nil
}

// storeListRows is storeRows for a table whose rows are lists.
func (v value) storeListRows(table *map[string][]string, row string) error {
	if row != "" {
		if *table == nil {
			*table = map[string][]string{}
		}
		(*table)[row] = v.list()
		return nil
	}
	wrong := errors.New(`takes names with a text or a list for each, as in {time: meta.ts, site: [region, id]}`)
	var rows map[string]yaml.Node
	if len(v.items) > 0 || yaml.Unmarshal([]byte(v.text), &rows) != nil {
		return wrong
	}
	for name, node := range rows {
		var item value
		if name == "" || !item.readNode(&node) {
			return wrong
		}
		if err := item.storeListRows(table, name); err != nil {
			return err
		}
	}
	return nil
}

// list reads text as items between commas, with or without YAML's brackets.
func (v value) list() []string {
	var items []string
	if v.isList {
		for _, item := range v.items {
			items = append(items, strings.TrimSpace(item))
		}
		return items
	}
	text := strings.TrimSpace(v.text)
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.Trim(item, " \t\r\n\"'"); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

func parseDuration(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	if digits, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(digits, 10, 64); err == nil && days <= uint64(math.MaxInt64/day) {
			return time.Duration(days) * day, nil
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, errors.New("must be a duration with a unit, such as 200ms, 10s, 5m, 1h30m or 2d")
	}
	return d, nil
}

func parseID(text string) (*big.Int, error) {
	if text == "" || text == "null" {
		return nil, nil
	}
	id, ok := new(big.Int).SetString(strings.ReplaceAll(text, "_", ""), 10)
	if !ok {
		return nil, errors.New("must be a whole number, in digits, or null")
	}
	return id, nil
}
