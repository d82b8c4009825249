package backfill_test

import (
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// pageBy gives the job a list of columns as its ID.
func (r *rig) pageBy(columns ...string) {
	r.job.Columns.ID, r.job.Columns.Lists = "", map[string][]string{"id": columns}
}

// createKeyed makes the usual table without its ID. Its rows are (site, at, v).
func (r *rig) createKeyed(rows ...string) {
	r.Helper()
	r.exec("CREATE TABLE t (site VARCHAR(20) NOT NULL, at " + r.dialect("DATETIME", "DATETIME", "TIMESTAMP") + " NOT NULL, v VARCHAR(20), PRIMARY KEY (site, at))")
	r.insert(rows...)
	r.pageBy("site", "at")
}

// runToEnd repeats a run until one is complete, and returns how many rows they all read.
func (r *rig) runToEnd(options backfill.RunOptions) (rows int) {
	r.Helper()
	for range 100 {
		results, err := r.loader().Run(r.Context(), options)
		r.must(err)
		if rows += int(results[0].Rows); results[0].Complete {
			return rows
		}
	}
	r.Fatalf("no run is complete\n%s", r.logs)
	return 0
}

// keyKinds are columns with values that the database orders in another way than their text or
// bytes, or that do not survive a careless trip through text.
var keyKinds = map[string][]struct{ column, values string }{
	"sqlite": {
		{"TEXT COLLATE NOCASE", `'b'; 'A'; 'C'; ''; 'é'; 'it''s'; '?'; '$1'`},
		{"BLOB", `x''; x'00'; x'0000'; x'ff'; x'80'; x'27'`},
		{"", `10; 9; 9.5; '8'; 'a'; x'00'; -1e300; 9007199254740993; 9007199254740992`},
		{"REAL", `0.1; 0.30000000000000004; 0.3; -0.5; 1e-7`},
		{"DATETIME", `'2024-01-01 10:00:00'; '2024-01-01T09:00:00Z'; '2024-01-01'; 1704067200`},
	},
	"mysql": {
		{"VARCHAR(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci", `'b'; 'A'; 'C'; ''; 'é'; 'f'; 'it''s'; '?'; 'a\\'; '😀'`},
		{"VARCHAR(9) CHARACTER SET latin1 COLLATE latin1_swedish_ci", `'Z'; 'ä'; 'å'; 'a'; 'Ö'`},
		{"VARCHAR(9) CHARACTER SET gbk", `'张'; '啊'; '一'; 'a'`},
		{"VARBINARY(16)", `x''; x'00'; x'0000'; x'ff'; x'80'; x'27'; x'5c'`},
		{"BINARY(16)", `x'00000000000000000000000000000001'; x'ff000000000000000000000000000000'; x'80e2'; x'20'`},
		{"DECIMAL(30,10)", `10000000000000000000.0000000001; 10000000000000000000.0000000002; 9; -0.5`},
		{"BIGINT UNSIGNED", `18446744073709551615; 18446744073709551614; 9; 10`},
		{"FLOAT", `0.1; 0.3; 16777216; 1.2345678; 1.2345679`},
		{"DOUBLE", `0.1; 0.30000000000000004; 0.3; -1e300`},
		{"ENUM('water', 'gas', 'power')", `'gas'; 'power'; 'water'`},
		{"DATETIME(6)", `'2024-01-01 10:00:00.000002'; '2024-01-01 10:00:00.000001'; '2023-12-31'`},
		{"TIMESTAMP(3)", `'2024-10-27 00:30:00.002'; '2024-10-27 01:30:00.001'; '2023-12-31'`},
		{"UUID", `'ffffffff-0000-1000-8000-000000000001'; '00000000-0000-1000-8000-000000000002'; '80000000-0000-4000-8000-000000000000'`},
	},
	"postgres": {
		{"TEXT", `'b'; 'A'; 'C'; ''; 'é'; 'it''s'; '?'; '$1'; 'a '; 'a'`},
		{`TEXT COLLATE "und-x-icu"`, `'b'; 'A'; 'C'; 'é'; 'f'; 'a'`},
		{"CHAR(4)", `'a'; 'a b'; 'B'`},
		{"UUID", `'ffffffff-0000-1000-8000-000000000001'; '00000000-0000-1000-8000-000000000002'; '80000000-0000-4000-8000-000000000000'`},
		{"BYTEA", `'\x'; '\x00'; '\x0000'; '\xff'; '\x80'; '\x5c'`},
		{"NUMERIC", `10000000000000000000.0000000001; 10000000000000000000.0000000002; 9; -0.5`},
		{"FLOAT4", `0.1; 0.3; 1.2345678; 1.2345679; 'NaN'`},
		{"TIMESTAMPTZ", `'2024-01-01 10:00:00.000002+05'; '2024-01-01 05:00:00.000001Z'; '2023-12-31'; 'infinity'`},
		{"INET", `'10.0.0.9'; '10.0.0.10'; '::1'`},
		{"medium", `'gas'; 'power'; 'water'`},
	},
}

// Uses show a row that is read twice, which readings would hide. Each row counts another power of 3.
func TestNoRowIsSkippedOrRepeatedWhateverTheKeysType(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(r *rig) {
		r.asUsage()
		r.settings.Shards, r.job.PageSize = 1, 2
		if r.db.Kind == "postgres" {
			r.exec("CREATE TYPE medium AS ENUM ('water', 'gas', 'power')")
		}
		for i, kind := range keyKinds[r.db.Kind] {
			r.job.Table = fmt.Sprint("t", i)
			_, err := r.db.DB.Exec(fmt.Sprintf("CREATE TABLE %s (k %s NOT NULL, n INT NOT NULL, site TEXT, at DATE, v BIGINT, PRIMARY KEY (k, n))", r.job.Table, kind.column))
			if err != nil && (r.db.Kind+kind.column == "mysqlUUID" || strings.Contains(kind.column, "icu")) {
				continue // not every server has these
			}
			r.must(err)
			var rows []string
			total, count := 0, 1
			for value := range strings.SplitSeq(kind.values, "; ") {
				for _, n := range []int{10, 9} {
					rows = append(rows, fmt.Sprintf("(%s, %d, 'a', '2024-01-01', %d)", value, n, count))
					total, count = total+count, 3*count
				}
			}
			r.exec("INSERT INTO " + r.job.Table + " VALUES " + strings.Join(rows, ", "))
			r.settings.App = fmt.Sprint("app", i)
			r.pageBy("k", "n")
			if read := r.runToEnd(backfill.RunOptions{MaxRows: 5}); read != len(rows) {
				r.Errorf("%s: %d rows were read, want %d", kind.column, read, len(rows))
			}
			r.wantUses(total)
			r.wantCaveat(true, "")
		}
		if strings.Contains(r.logs.String(), "WARN") {
			r.Errorf("there are warnings:\n%s", r.logs)
		}
	})
}

func TestOneColumnOfTextIsAKey(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(r *rig) {
		r.exec("CREATE TABLE t (id VARCHAR(9) PRIMARY KEY, site TEXT, at DATE, v INT)")
		r.insert("'9', 'a', '2024-01-01', 1", "'10', 'a', '2024-01-01', 2", "'x', 'b', '2024-01-01', 3")
		r.job.PageSize = 1
		r.run(everyJob, result{Rows: 3, Cursor: 3, Complete: true})
		r.wantReadings("a 2024-01-01T00:00:00Z 1", "b 2024-01-01T00:00:00Z 3")
		r.verify(everyRow, backfill.Verdict{Checked: 3, Superseded: 1})
	})
}

func TestAKeyThatWouldSkipRowsIsRefused(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(r *rig) {
		r.exec("CREATE TABLE t (site " + r.dialect("TEXT COLLATE NOCASE", "VARCHAR(9) COLLATE utf8mb4_general_ci", "TEXT") + ", at DATE, v INT)")
		r.insert("'a', '2024-01-01', 1", "'b', '2024-01-01', 2", r.dialect("'B'", "'B'", "'b'")+", '2024-01-01', 3", "'c', '2024-01-01', 4")
		r.pageBy("site", "at")
		for r.job.PageSize = 1; r.job.PageSize <= 4; r.job.PageSize++ {
			r.wantRefusal(everyJob, "columns.id", "is not unique")
		}
		r.wantLog("has no index")
		r.pageBy("site", "v")
		r.wantRefusal(backfill.RunOptions{StartID: big.NewInt(1)}, "columns.id", "--start-id")
		r.job.EndID = big.NewInt(2)
		r.wantRefusal(everyJob, "columns.id", "end_id")
		r.job.EndID = nil
		r.insert("'d', '2024-01-01', NULL")
		r.wantRefusal(everyJob, "columns.id", "is NULL")
		r.job.Where = "v IS NOT NULL"
		r.run(everyJob, result{Rows: 4, Cursor: 4, Complete: true})
	})
}

func TestALaterRunFindsNewRowsWhereverTheirKeysSort(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.createKeyed("'b', '2024-01-01', 1", "'d', '2024-01-01', 2", "'f', '2024-01-01', 3")
	r.run(backfill.RunOptions{MaxRows: 2}, result{Rows: 2, Cursor: 2})
	r.wantCaveat(true, "has not reached its last row")
	r.insert("'a', '2024-01-01', 4")
	r.runToEnd(everyJob)
	want := []string{"a 2024-01-01T00:00:00Z 4", "b 2024-01-01T00:00:00Z 1", "d 2024-01-01T00:00:00Z 2", "f 2024-01-01T00:00:00Z 3"}
	r.wantReadings(want...)

	r.insert("'b', '2024-01-02', 5")
	r.runToEnd(backfill.RunOptions{Progress: func(string, int64, float64) { r.wantCaveat(true, "") }})
	r.wantReadings(append(want, "b 2024-01-02T00:00:00Z 5")...)
	r.wantCaveat(true, "")
	r.verify(backfill.VerifyOptions{Sample: 9}, backfill.Verdict{Checked: 5})
}

func TestAUseThatAppearsBehindTheCursorFlagsAnswers(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.asUsage()
	r.createKeyed("'b', '2024-01-01', 1", "'b', '2024-02-20', 10", "'d', '2024-02-20', 100")
	r.runToEnd(everyJob)

	// Archived rows, rows that the stream counts and rows after the cursor are no cause for doubt.
	r.exec("DELETE FROM t WHERE at < '2024-02'")
	r.insert("'a', '2025-06-01', 1000", "'e', '2024-02-20', 10000")
	r.runToEnd(everyJob)
	r.wantUses(10111)
	r.wantCaveat(true, "")

	r.insert("'c', '2024-02-20', 100000")
	r.runToEnd(everyJob)
	r.wantUses(10111)
	r.wantCaveat(true, "has gained rows among those that the job had already read, at least 1")
}

func TestRowsThatAShardHasLostAndTheTableHasArchivedFlagAnswers(t *testing.T) {
	t.Parallel()
	for _, usage := range []bool{false, true} {
		r := sqliteRig(t)
		if usage {
			r.asUsage()
		}
		r.createKeyed("'a', '2024-01-01', 1", "'a', '2024-02-20', 2", "'b', '2024-02-20', 3")
		r.runToEnd(everyJob)
		r.dropShard(1)
		r.runToEnd(everyJob)
		r.wantCaveat(true, "")

		r.exec("DELETE FROM t WHERE at < '2024-02'")
		r.runToEnd(everyJob)
		r.wantCaveat(true, "")
		r.dropShard(2)
		r.runToEnd(everyJob)
		r.wantCaveat(true, "Redis lacks some rows of the backfill j, and its table no longer has them")
	}
}

func TestARejectedRowIsListedOnceWithItsKey(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.createKeyed("'a', '2024-01-01', 1", "'b', '2024-01-01', 'broken'")
	r.runToEnd(everyJob)
	r.insert("'a', '2024-01-02', 2")
	r.runToEnd(everyJob)
	rejects, err := r.store().Ledger.Rejects(t.Context())
	r.must(err)
	if len(rejects) != 1 || rejects[0].Offset != "2" || !strings.HasPrefix(rejects[0].Message, `the row with the key "(b, 2024-01-01)": `) {
		t.Errorf("the rejections are %+v", rejects)
	}
}

// The tables are those of ThingsBoard, with the columns that matter here, and the view is the one in docs/inputs.md.
func TestThingsBoardsTelemetryLoadsResumesAndVerifies(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Postgres(t))
	const first, second = "'f3a1c2d0-7b1e-11ee-9c1a-0242ac120002'", "'0b9e4f60-7b1f-11ee-9c1a-0242ac120002'"
	r.exec(`CREATE TABLE device (id uuid PRIMARY KEY, name varchar(255));
		CREATE TABLE key_dictionary (key varchar(255) PRIMARY KEY, key_id serial UNIQUE);
		CREATE TABLE ts_kv (entity_id uuid NOT NULL, key int NOT NULL, ts bigint NOT NULL, bool_v boolean, str_v varchar(10000000),
			long_v bigint, dbl_v double precision, json_v json, PRIMARY KEY (entity_id, key, ts)) PARTITION BY RANGE (ts);
		CREATE TABLE ts_kv_2024_01 PARTITION OF ts_kv FOR VALUES FROM (1704067200000) TO (1706745600000);
		CREATE TABLE ts_kv_2024_02 PARTITION OF ts_kv FOR VALUES FROM (1706745600000) TO (1709251200000);
		INSERT INTO device VALUES (` + first + `, 'Boiler'), (` + second + `, 'Pump');
		INSERT INTO key_dictionary (key) VALUES ('energy'), ('firmware');
		INSERT INTO ts_kv (entity_id, key, ts, str_v, long_v, dbl_v) VALUES
			(` + first + `, 1, 1704067200000, NULL, 9007199254740993, NULL), (` + first + `, 1, 1706745600123, NULL, NULL, 0.1),
			(` + first + `, 2, 1704067200000, 'v1.2', NULL, NULL), (` + second + `, 1, 1706745600000, NULL, NULL, 1e-7),
			(` + second + `, 1, 1704067200000, NULL, 7, NULL), ('13814000-1dd2-11b2-8080-808080808080', 1, 1704067200000, NULL, 5, NULL);

		CREATE VIEW meter_reading AS
		SELECT t.entity_id, t.key, t.ts, d.name AS device, k.key AS name, coalesce(t.long_v::text, t.dbl_v::text) AS value
		FROM ts_kv t JOIN device d ON d.id = t.entity_id JOIN key_dictionary k ON k.key_id = t.key
		WHERE t.long_v IS NOT NULL OR t.dbl_v IS NOT NULL`)
	r.settings.Keep, r.job.Table, r.job.PageSize, r.job.TimeFormat = "all", "meter_reading", 2, "unix_ms"
	r.job.Columns = backfill.Columns{Time: "ts", Site: "device", Meter: "name", Value: "value"}
	r.pageBy("entity_id", "key", "ts")
	r.run(backfill.RunOptions{MaxRows: 3}, result{Rows: 3, Cursor: 3})
	r.verify(everyRow, backfill.Verdict{Checked: 4, Missing: 1})
	r.run(everyJob, result{Rows: 1, Cursor: 4, Complete: true})
	r.wantReadings("Boiler 2024-01-01T00:00:00Z 9007199254740993", "Boiler 2024-02-01T00:00:00.123Z 0.1",
		"Pump 2024-01-01T00:00:00Z 7", "Pump 2024-02-01T00:00:00Z 0.0000001")
	r.verify(backfill.VerifyOptions{Extra: true}, backfill.Verdict{Checked: 4})
}
