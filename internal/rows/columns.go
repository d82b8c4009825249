package rows

// Columns names the column of each field of a record. It has the fields of
// backfill.Columns, which documents them.
type Columns struct {
	ID, Time, Updated            string
	Site, Meter, Address, Value  string
	Values, Attributes           []string
	NamedValues, NamedAttributes map[string]string
	Erase                        string
	Key, Category, Count         string
	Service, Env                 string
	Lists                        map[string][]string
}

// IDs returns the columns by which a table's rows are paged.
func (c Columns) IDs() []string { return c.list("id", c.ID) }

// list returns the columns of a field that may have several.
func (c Columns) list(field, single string) []string {
	if columns, ok := c.Lists[field]; ok || single == "" {
		return columns
	}
	return []string{single}
}

// Column is a column's name, with the job's setting that gave it.
type Column struct{ Key, Name string }

// Selected returns the columns that a Source must put in a page, in order. The
// ID is not among them.
func (c Columns) Selected() []Column {
	columns, _ := c.arrange()
	return columns
}

// columnIndexes says where a page has each field. A field with no column is at -1.
type columnIndexes struct {
	time, site, meter, address, value, key, category, count int
	values, attributes                                      int // the first of each
}

func (c Columns) arrange() (columns []Column, at columnIndexes) {
	add := func(key string, names ...string) int {
		if len(names) == 0 || names[0] == "" {
			return -1
		}
		for _, name := range names {
			columns = append(columns, Column{Key: "columns." + key, Name: name})
		}
		return len(columns) - len(names)
	}
	at = columnIndexes{
		time: add("time", c.Time), site: add("site", c.Site), meter: add("meter", c.Meter), address: add("address", c.Address),
		value: add("value", c.Value), key: add("key", c.Key), category: add("category", c.Category), count: add("count", c.Count),
		values: add("values", c.Values...), attributes: add("attributes", c.Attributes...),
	}
	return columns, at
}
