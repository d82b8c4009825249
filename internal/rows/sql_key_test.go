package rows

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
)

func TestAPageInTheMiddleOfATableIsFoundThroughTheIndex(t *testing.T) {
	leading := map[string]map[string]string{
		"sqlite":   {"TEXT COLLATE NOCASE": "'k%d'", "BLOB": "x'0%d'"},
		"postgres": {"TEXT": "'k%d'", "UUID": "'0000000%d-0000-4000-8000-000000000000'", "TIMESTAMPTZ": "'202%d-01-01'"},
		"mysql": {
			"VARCHAR(9) CHARACTER SET latin1": "'é%d'", "VARCHAR(9) COLLATE utf8mb4_bin": "'k%d'", "BINARY(16)": "x'0%d'", "DATETIME": "'202%d-01-01'",
			"ENUM('k3', 'k''s', 'k1', 'k0', 'k2')": "'k%d'",
		},
	}
	for _, db := range testenv.Databases(t) {
		tables := 0
		for column, spelling := range leading[db.Kind] {
			tables++
			table, values := fmt.Sprint("t", tables), []string(nil)
			for i := range 2000 {
				values = append(values, fmt.Sprintf("("+spelling+", %d, 1)", i%4, i))
			}
			for _, statement := range []string{
				fmt.Sprintf("CREATE TABLE %s (k %s NOT NULL, n INT NOT NULL, v INT, PRIMARY KEY (k, n))", table, column),
				"INSERT INTO " + table + " VALUES " + strings.Join(values, ", "),
				map[bool]string{true: "ANALYZE TABLE ", false: "ANALYZE "}[db.Kind == "mysql"] + table,
			} {
				if _, err := db.DB.Exec(statement); err != nil {
					t.Fatal(err)
				}
			}
			s, err := OpenSQL(t.Context(), Spec{DSN: db.DSN, Table: table, Columns: Columns{Lists: map[string][]string{"id": {"k", "n"}}, Time: "n", Value: "v"}})
			if err != nil {
				t.Fatal(err)
			}
			s.db.SetMaxOpenConns(1) // MySQL counts the rows that each connection has read
			middle, err := s.KeyAt(t.Context(), Span{}, 1400)
			if err != nil || !s.knownUnique {
				t.Fatalf("%s %s: the error is %v, and the key is known to be unique: %v", db.Kind, column, err, s.knownUnique)
			}
			if seeks, plan := seeksPage(t, s, db.Kind, middle); !seeks {
				t.Errorf("%s %s: %s", db.Kind, column, plan)
			}
			_ = s.Close()
		}
	}
}

// seeksPage reports whether the database goes straight to the ten rows after a key.
func seeksPage(t *testing.T, s *SQL, kind string, after Key) (seeks bool, plan string) {
	ask := func(query string, args ...any) [][]string {
		found, err := s.askCatalog(t.Context(), query, args...)
		if err != nil {
			t.Fatal(err)
		}
		return found
	}
	query, args := s.spanQuery(s.selected, Span{After: after})
	query += " LIMIT 10"
	switch kind {
	case "sqlite":
		plan = fmt.Sprint(ask("EXPLAIN QUERY PLAN "+query, args...))
		return strings.Contains(plan, "((k,n)>(?,?))") && !strings.Contains(plan, "TEMP B-TREE"), plan
	case "postgres":
		plan = fmt.Sprint(ask("EXPLAIN "+query, args...))
		return strings.Contains(plan, "Index Cond: (ROW(k, n) >") && !strings.Contains(plan, "Sort"), plan
	}
	rowsRead := func() (sum int) {
		for _, counter := range ask("SHOW SESSION STATUS WHERE Variable_name IN ('Handler_read_next', 'Handler_read_key')") {
			n, _ := strconv.Atoi(counter[1])
			sum += n
		}
		return sum
	}
	before, page := rowsRead(), ask(query)
	read := rowsRead() - before
	return len(page) == 10 && read >= 10 && read < 20, fmt.Sprintf("%d rows were read through an index for a page of %d", read, len(page))
}
