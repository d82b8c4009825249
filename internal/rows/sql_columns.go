package rows

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
)

// tableColumn is a column that a job names, as the table has it.
type tableColumn struct {
	Column
	typeName string
	// declared is the type as MySQL shows it, such as "int(6) zerofill". The driver drops such details.
	declared string
}

// findColumns looks the job's columns up, and decides what a page's query selects.
func (s *SQL) findColumns(ctx context.Context, spec Spec) error {
	var wanted []Column
	for _, name := range spec.Columns.IDs() {
		wanted = append(wanted, Column{Key: "columns.id", Name: name})
	}
	cells := Mapping{Columns: spec.Columns, Only: spec.Only}.Selected()
	keys, end := len(wanted), len(wanted)+len(cells)
	wanted = append(wanted, cells...)
	if spec.Columns.Updated != "" {
		wanted = append(wanted, Column{Key: "columns.updated", Name: spec.Columns.Updated})
	}
	found, err := s.lookUp(ctx, spec.Table, wanted)
	if err != nil {
		return err
	}
	if err := s.chooseKey(ctx, found[:keys]); err != nil {
		return err
	}
	if spec.Columns.Updated != "" {
		s.updated = s.newKeyColumn(found[end].Name, found[end].typeName)
	}
	selected := s.chooseCells(spec, found[keys:end])
	if !s.about.ByKey {
		s.selected = strings.Join(append([]string{s.id}, selected...), ", ")
		return nil
	}
	for i := range s.key {
		c := &s.key[i]
		if c.at = slices.Index(selected, c.exact); c.at < 0 {
			c.at, selected = len(selected), append(selected, c.exact)
		}
	}
	s.selected = strings.Join(selected, ", ")
	return nil
}

// lookUp finds each column's type, and its name in the table's own letter case.
func (s *SQL) lookUp(ctx context.Context, table string, wanted []Column) ([]tableColumn, error) {
	present, err := s.columnTypes(ctx, "*")
	var refused *Fault
	if errors.As(asFault("table", err), &refused) {
		// A user who is granted only some columns may not ask for all.
		var quoted []string
		for _, c := range wanted {
			quoted = append(quoted, s.db.QuoteColumn(c.Name))
		}
		if present, err = s.columnTypes(ctx, strings.Join(quoted, ", ")); err != nil {
			return nil, refused
		}
	}
	if err != nil {
		return nil, err
	}
	declared, err := s.declaredTypes(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, c := range present {
		names = append(names, c.Name())
	}
	found := make([]tableColumn, len(wanted))
	for i, c := range wanted {
		at := slices.Index(names, c.Name)
		if at < 0 {
			at = slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, c.Name) })
		}
		found[i].Column = c
		if at >= 0 {
			found[i].Name, found[i].typeName, found[i].declared = names[at], present[at].DatabaseTypeName(), declared[names[at]]
		} else if _, err := s.columnTypes(ctx, s.db.QuoteColumn(c.Name)); err != nil || s.db.Kind != sqldb.SQLite { // SQLite does not list its rowid column
			return nil, &Fault{c.Key, fmt.Sprintf("%s has no column %q; its columns are %s", table, c.Name, strings.Join(names, ", "))}
		}
	}
	return found, nil
}

// chooseKey decides whether the table is paged by an integer or by key.
func (s *SQL) chooseKey(ctx context.Context, columns []tableColumn) error {
	if s.db.Kind == sqldb.MySQL {
		found, err := s.askCatalog(ctx, "SELECT @@character_set_results")
		if err != nil {
			return err
		}
		s.speaksUTF8 = len(found) > 0 && found[0][0] == "utf8mb4"
	}
	var quoted []string
	for _, c := range columns {
		column := s.newKeyColumn(c.Name, c.typeName)
		if c.typeName == "ENUM" {
			column.members = len(enumMember.FindAllString(c.declared, -1))
		}
		s.key, quoted = append(s.key, column), append(quoted, column.quoted)
	}
	s.id = strings.Join(quoted, ", ")
	integers, err := s.holdsIntegers(ctx, columns[0].typeName)
	s.about.ByKey = !integers
	return err
}

// chooseCells returns the expression that selects each cell.
func (s *SQL) chooseCells(spec Spec, columns []tableColumn) (selected []string) {
	for i, c := range columns {
		quoted := s.db.QuoteColumn(c.Name)
		if s.db.Kind == sqldb.SQLite {
			quoted = "+" + quoted // an expression has no declared type, so the driver leaves times as they are written
		}
		if c.holdsNames() && zeroFilledType.MatchString(c.declared) {
			s.ZeroFilled = append(s.ZeroFilled, c.Name)
			if spec.KeepZeros {
				quoted = "CONCAT(" + quoted + ")"
				s.about.CellOptions = []string{"keep_zeros"}
			}
		}
		if spec.DecimalComma && c.holdsNumbers() {
			s.commas = append(s.commas, i)
		}
		t := typeOf(s.db.Kind, c.typeName)
		s.binary = s.binary || t == float32Bits && s.db.Kind == sqldb.MySQL
		s.types, selected = append(s.types, t), append(selected, quoted)
	}
	return selected
}

func (c Column) holdsNumbers() bool {
	return slices.Contains([]string{"columns.value", "columns.values", "columns.count"}, c.Key)
}

// holdsNames reports whether a column's text is stored as it is, and not as a number or a time.
func (c Column) holdsNames() bool { return !c.holdsNumbers() && c.Key != "columns.time" }

func (s *SQL) columnTypes(ctx context.Context, columns string) ([]*sql.ColumnType, error) {
	rows, err := s.db.QueryContext(ctx, "SELECT "+columns+" FROM "+s.table+" LIMIT 0")
	if err != nil {
		return nil, err
	}
	types, err := rows.ColumnTypes()
	return types, errors.Join(err, rows.Close(), rows.Err())
}

var (
	zeroFilledType = regexp.MustCompile(`(?i)^\w*int\b.*\bzerofill\b`)
	enumMember     = regexp.MustCompile(`'(?:[^']|'')*'`)
)

// declaredTypes returns each column's type as MySQL shows it, and nothing for other databases.
func (s *SQL) declaredTypes(ctx context.Context) (map[string]string, error) {
	if s.db.Kind != sqldb.MySQL {
		return nil, nil
	}
	// A server that only speaks MySQL's protocol may lack the statement.
	columns, err := s.askCatalog(ctx, "SHOW COLUMNS FROM "+s.table)
	declared := map[string]string{}
	for _, column := range columns {
		declared[column[0]] = column[1]
	}
	return declared, err
}
