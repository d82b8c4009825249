package backfill_test

import (
	"bytes"
	"fmt"
	"math/big"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func TestSQLIDsMayHaveGapsAndSpanAll64Bits(t *testing.T) {
	onEachDatabase(t, func(r *rig) {
		for _, c := range []struct {
			column string
			ids    []string
		}{
			{"BIGINT", []string{"-9223372036854775808", "-5", "0", "1", "2", "3", "1000000000000", "9223372036854775806", "9223372036854775807"}},
			{r.dialect("", "BIGINT UNSIGNED", "NUMERIC(20)"), []string{"0", "1", "9223372036854775807", "9223372036854775808", "18446744073709551614", "18446744073709551615"}},
		} {
			if c.column == "" {
				continue
			}
			r.must(r.client.FlushAll(r.Context()).Err())
			r.exec("DROP TABLE IF EXISTS t")
			r.exec("CREATE TABLE t (id " + c.column + " PRIMARY KEY, site VARCHAR(30), at DATE, v INT)")
			var want []string
			for _, id := range c.ids {
				r.insert(fmt.Sprintf("%s, '%[1]s', '2024-01-01', 1", id))
				want = append(want, id+" 2024-01-01T00:00:00Z 1")
			}
			r.job.PageSize, r.job.Workers, r.job.OverlapRows = 2, 3, 2
			n, last := len(c.ids), c.ids[len(c.ids)-1]
			r.run(backfill.RunOptions{MaxRows: 1}, result{Rows: 1, Cursor: c.ids[0], Complete: false})
			r.run(everyJob, result{Rows: n - 1, Cursor: last, Complete: true})
			r.run(everyJob, result{Rows: 2, Cursor: last, Complete: true})
			r.wantReadings(want...)
			r.verify(backfill.VerifyOptions{Sample: 100}, backfill.Verdict{Checked: int64(n)})
		}
	})
}

func TestTheOverlapLoadsALateCommit(t *testing.T) {
	onEachDatabase(t, func(r *rig) {
		r.create("12, 'b', '2024-01-01', 12")
		r.run(everyJob, result{Rows: 1, Cursor: 12, Complete: true})
		r.insert("11, 'a', '2024-01-01', 11")
		r.run(everyJob, result{Rows: 2, Cursor: 12, Complete: true})
		r.wantReadings("a 2024-01-01T00:00:00Z 11", "b 2024-01-01T00:00:00Z 12")
	})
}

func TestSQLTimeColumnsAreReadInTheRightZone(t *testing.T) {
	onEachDatabase(t, func(r *rig) {
		r.settings.Timezone, r.settings.Slot, r.job.Timezone = "America/New_York", "1h", "Asia/Shanghai"
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, site CHAR(4), v INT, wall " + r.dialect("DATETIME", "DATETIME(3)", "TIMESTAMP") +
			", zoned " + r.dialect("TIMESTAMP", "TIMESTAMP NULL", "TIMESTAMPTZ") + ", day DATE, seconds BIGINT, millis BIGINT)")
		// The writing session is in a zone of its own.
		r.exec(r.dialect("", "SET time_zone = '-03:00'; ", "") + "INSERT INTO t VALUES (1, 's', 1, '2024-03-08 10:00:00.250', " +
			r.dialect("'2024-03-07T23:00:00-03:00'", "'2024-03-07 23:00:00'", "'2024-03-07 23:00:00-03'") + ", '2024-03-08', 1709863200, 1709863200250)")
		for column, want := range map[string]string{
			"wall": "2024-03-08T02:00:00.25Z", "zoned": "2024-03-08T02:00:00Z", "day": "2024-03-07T16:00:00Z",
			"seconds": "2024-03-08T02:00:00Z", "millis": "2024-03-08T02:00:00.25Z",
		} {
			r.settings.App, r.job.Columns.Time = column, column
			r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
			r.wantReadings("s " + want + " 1")
		}
	})
}

func TestSQLRowsThatAreBadAreRejectedOnceByID(t *testing.T) {
	onEachDatabase(t, func(r *rig) {
		r.create("1, 'a', '2024-01-01', 1", "3, 'c', NULL, 3", "4, 'd', '2024-01-01', NULL", "5, 'e', '2024-01-01', 0")
		r.exec(r.dialect("", "SET sql_mode = ''; ", "") + "INSERT INTO t VALUES (2, 'b', " + r.dialect("'0000-00-00'", "'0000-00-00'", "'infinity'") + ", 2)")
		r.run(everyJob, result{Rows: 5, Rejected: 3, Cursor: 5, Complete: true})
		r.run(everyJob, result{Rows: 5, Rejected: 3, Cursor: 5, Complete: true})
		r.wantReadings("a 2024-01-01T00:00:00Z 1", "e 2024-01-01T00:00:00Z 0")
		rejects, err := r.store().Ledger.Rejects(r.Context())
		r.must(err)
		var got []string
		for _, reject := range rejects {
			got = append(got, fmt.Sprint(reject.Source, " ", reject.Offset, " ", reject.Reason))
		}
		slices.Sort(got)
		if want := []string{"backfill:j 2 bad_time", "backfill:j 3 missing_field", "backfill:j 4 missing_field"}; !slices.Equal(got, want) {
			r.Errorf("got %q, want %q", got, want)
		}
		r.verify(everyRow, backfill.Verdict{Checked: 2})
	})
}

func TestSQLValuesKeepTheirExactDigits(t *testing.T) {
	onEachDatabase(t, func(r *rig) {
		// SQLite keeps a DECIMAL as a double, so exact digits need text.
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, site VARCHAR(9), at DATE, v " + r.dialect("TEXT", "DECIMAL(20,6)", "DECIMAL(20,6)") +
			", f " + r.dialect("FLOAT", "FLOAT", "REAL") + ", d DOUBLE PRECISION, q VARCHAR(9))")
		r.insert("1, 'a', '2024-01-01', '12345678901234.123456', 0.1, 0.1, 'good'", "2, 'b', '2024-01-01', '-0.500000', 15630.45, NULL, NULL")
		r.job.Columns.Values, r.job.Columns.Attributes = []string{"f", "d"}, []string{"q"}
		r.run(everyJob, result{Rows: 2, Cursor: 2, Complete: true})
		r.wantReadings("a 2024-01-01T00:00:00Z 12345678901234.123456 [{d 0.1} {f 0.1}] [{q good}]", "b 2024-01-01T00:00:00Z -0.5 [{f 15630.45}] []")
		r.verify(everyRow, backfill.Verdict{Checked: 2})
	})
}

func TestNoResultDependsOnTheBloomFilter(t *testing.T) {
	onEachDatabase(t, func(r *rig) {
		sites := 100
		if testenv.Real() && r.db.Kind == "mysql" {
			sites = 3334
		}
		r.settings.BucketSlots = 2
		rows, want := grid(sites, 4) // 2024-01-01 is an odd day, so each site has three buckets
		r.create(rows...)
		for _, expected := range []int64{10, 1_000_000} {
			r.settings.App, r.config.Bloom.ExpectedBuckets = fmt.Sprint("app", expected), expected
			r.run(everyJob, result{Rows: 4 * sites, Cursor: 4 * sites, Complete: true})
			keys := r.client.Keys(r.Context(), r.settings.App+":*#r:s7\x00*").Val()
			r.must(r.client.Del(r.Context(), keys[0]).Err())
			r.run(everyJob, result{Rows: 4 * sites, Cursor: 4 * sites, Complete: true})
			r.wantReadings(want...)
		}
		if sites == 100 {
			r.wantOnlyBlocks()
		}
	})
}

func TestTheStreamsCorrectionStays(t *testing.T) {
	onEachDatabase(t, func(r *rig) {
		r.create("1, 'a', '2024-01-01 18:00:00', 1", "2, 'b', '2024-01-01', 2", "3, 'c', '2024-01-01', 3", "4, 'd', '2024-01-01', 4")
		r.stream(`{"site":"a","time":"2024-01-01","value":10}`, `{"site":"c","time":"2024-01-01","value":3}`)
		r.run(everyJob, result{Rows: 4, Cursor: 4, Complete: true})
		r.stream(`{"site":"b","time":"2024-01-01","erase":true}`)
		r.run(everyJob, result{Rows: 4, Cursor: 4, Complete: true})
		r.verify(backfill.VerifyOptions{Repair: true}, backfill.Verdict{Checked: 4, Superseded: 2})
		r.run(backfill.RunOptions{Clear: true}, result{Rows: 4, Cursor: 4, Complete: true})
		r.wantReadings("a 2024-01-01T00:00:00Z 10", "c 2024-01-01T00:00:00Z 3", "d 2024-01-01T00:00:00Z 4")
	})
}

func TestSQLPageIsReadAgainAfterADroppedConnection(t *testing.T) {
	testenv.RequireReal(t)
	onEachDatabase(t, func(r *rig) {
		if r.db.Kind == "sqlite" {
			r.Skip("has no connection")
		}
		rows, want := grid(100, 20)
		r.create(rows...)
		dsn, err := url.Parse(r.db.DSN)
		r.must(err)
		proxy := testenv.Proxy(r, dsn.Host)
		r.job.DSN, r.job.PageSize = strings.Replace(r.db.DSN, dsn.Host, proxy.Addr(), 1), 500
		// PostgreSQL's statement is prepared in one round trip, and runs in the next.
		prepared := r.db.Kind == "mysql"
		cut := proxy.CutReply(func(request []byte) bool {
			page := bytes.Contains(request, []byte("LIMIT 501"))
			defer func() { prepared = prepared || page }()
			return prepared && (page || r.db.Kind == "postgres")
		}, 4000)
		r.run(everyJob, result{Rows: 2000, Cursor: 2000, Complete: true})
		<-cut
		r.wantLog("waiting to try again")
		r.wantReadings(want...)

		r.settings.App, r.job.Retries = "other", 0
		refuse := func(string, int64, float64) { proxy.Refuse(true) }
		if results, err := r.loader().Run(r.Context(), backfill.RunOptions{Progress: refuse}); err == nil || results[0].Complete {
			r.Fatalf("a lost database gave %+v, %v", results, err)
		}
		if run := r.status().Runs[0]; run.State != "failed" || run.Cursor == nil || !strings.HasPrefix(run.SpotCheck, "not possible") {
			r.Errorf("the log of runs has %+v", run)
		}
	})
}

func TestSQLIDColumnMustBeUniqueAndNeverNull(t *testing.T) {
	onEachDatabase(t, func(r *rig) {
		r.exec("CREATE TABLE t (id INT, site VARCHAR(9), at DATE, v INT)")
		r.insert("1, '1', '2024-01-01', 1", "2, '2', '2024-01-01', 2", "3, '10', '2024-01-01', 3")
		r.run(everyJob, result{Rows: 3, Cursor: 3, Complete: true})
		r.wantLog("has no index")

		r.insert("2, '3', '2024-01-01', 4")
		for r.job.PageSize = 1; r.job.PageSize < 5; r.job.PageSize++ {
			r.wantRefusal(everyJob, "columns.id", "not unique", "ID 2")
		}
		r.insert("NULL, '4', '2024-01-01', 5")
		r.wantRefusal(everyJob, "columns.id", "NULL")
	})
}

func TestSQLNamesMayBeReservedWords(t *testing.T) {
	onEachDatabase(t, func(r *rig) {
		r.exec("CREATE TABLE `group` (`order` INT PRIMARY KEY, `key` VARCHAR(9), `Read Time` DATE, `a.b` INT)")
		r.exec("INSERT INTO `group` VALUES (1, 'a?', '2024-01-01', 7), (2, 'b', '2024-01-01', 8)")
		r.job.Table, r.job.Columns = "group", backfill.Columns{ID: "order", Site: "KEY", Time: "Read Time", Value: "a.b"}
		r.job.Where = r.dialect("`key`", "`key`", `"key"`) + " = 'a?' OR 1 = 0 -- a note"
		r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
		r.wantReadings("a? 2024-01-01T00:00:00Z 7")
		if strings.Contains(r.logs.String(), "no index") {
			r.Error(r.logs)
		}
	})
}

func TestWrongSettingsAreNamedBeforeAnyWrite(t *testing.T) {
	onEachDatabase(t, func(r *rig) {
		r.create("1, 'a', '2024-01-01', 1")
		good := r.job
		r.config.Jobs["a"] = good
		for key, change := range map[string]func(){
			"j.table": func() { r.job.Table = "absent" },
			"j.where": func() { r.job.Where = "absent = 1" },
			"j.dsn": func() {
				r.job.DSN = strings.Replace(good.DSN, r.dialect("test.db", "@", "@"), r.dialect("absent.db", "x@", "x@"), 1)
			},
			`j.columns.value: t has no column "kwh"; its columns are id, site, at, v`: func() { r.job.Columns.Value = "kwh" },
		} {
			r.job = good
			change()
			r.wantRefusal(everyJob, key)
		}
		r.job = good
		r.wantRefusal(backfill.RunOptions{Jobs: []string{"k"}}, "[a, j]")
		r.wantRefusal(backfill.RunOptions{StartID: big.NewInt(1)}, "--job")
		if n := r.client.DBSize(r.Context()).Val(); n != 0 {
			r.Errorf("Redis has %d keys", n)
		}
	})
}
