package backfill

import (
	"context"
	"strings"

	"github.com/tallymeter/tallymeter/internal/rows"
)

// openSQL opens the table that a job's DSN and Table name. It warns of what
// would make the load slow, or change a name.
func openSQL(ctx context.Context, j *job) (rows.Source, error) {
	s := j.settings
	t, err := rows.OpenSQL(ctx, rows.Spec{
		DSN: s.DSN, Table: s.Table, Where: s.Where, Columns: j.mapping.Columns, Only: s.Only, KeepZeros: s.KeepZeros, DecimalComma: s.Decimal == ",",
	})
	if err != nil {
		return nil, err
	}
	if t.Describe().ByKey && (s.StartID != nil || s.EndID != nil) {
		_ = t.Close() // it was only read
		return nil, j.refuse("columns.id", "is not one integer column, so start_id and end_id cannot bound it: use where")
	}
	if t.Unindexed {
		j.logger.Warn("the ID column has no index that the database will use, so each page may read the whole table: create one",
			"table", s.Table, "column", strings.Join(j.mapping.Columns.IDs(), ", "))
	}
	if len(t.ZeroFilled) > 0 && !s.KeepZeros {
		j.logger.Warn("names in ZEROFILL columns lose their leading zeros, so 000042 is stored as 42: to keep them, set backfill.jobs."+j.name+".keep_zeros to true",
			"columns", t.ZeroFilled)
	}
	return t, nil
}
