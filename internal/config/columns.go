package config

import (
	"strings"

	"github.com/tallymeter/tallymeter/backfill"
)

// The first release gave a job's columns the types string and []string, which Go programs rely
// on. The forms that came later are therefore kept in further fields of backfill.Columns.

// storeColumn stores a key that has the option "joined" or "named", and reports whether v had
// one of those later forms. If it did not, v belongs in the key's own field.
func (v value) storeColumn(c *backfill.Columns, k key) (stored bool, err error) {
	name := k.pattern[strings.LastIndex(k.pattern, ".")+1:]
	text := strings.TrimSpace(v.text)
	switch {
	case k.option == "named" && (k.row != "" || strings.HasPrefix(text, "{")):
		if name == "values" {
			return true, v.storeRows(&c.NamedValues, k.row)
		}
		return true, v.storeRows(&c.NamedAttributes, k.row)
	case k.option == "joined" && (v.isList || strings.HasPrefix(text, "[") && strings.Contains(text, ",")):
		if c.Lists == nil {
			c.Lists = map[string][]string{}
		}
		c.Lists[name] = v.list()
		return true, nil
	}
	return false, nil
}
