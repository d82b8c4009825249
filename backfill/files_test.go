package backfill_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

const readingsHeader, usesHeader = "site,time,value", "key,time,count"

// fileRig is a rig whose job reads the files of a folder.
type fileRig struct {
	*rig
	dir string
}

func newFileRig(t *testing.T, kind string) fileRig {
	t.Parallel()
	r := fileRig{newRig(t, testenv.Database{}), t.TempDir()}
	r.job = backfill.DefaultJob()
	r.job.Kind, r.job.File = kind, filepath.Join(r.dir, "*.csv*")
	if kind == "usage" {
		r.job.Before = "2025-01-01"
	}
	return r
}

func (r fileRig) write(name string, lines ...string) {
	r.Helper()
	content := []byte(strings.Join(lines, "\n") + "\n")
	if strings.HasSuffix(name, ".gz") {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(content)
		r.must(errors.Join(err, w.Close()))
		content = packed.Bytes()
	}
	r.must(os.WriteFile(filepath.Join(r.dir, name), content, 0o600))
}

func (r fileRig) remove(name string) { r.must(os.Remove(filepath.Join(r.dir, name))) }

// load runs the job to its end, and checks how many rows that took.
func (r fileRig) load(options backfill.RunOptions, rows int64) backfill.Result {
	r.Helper()
	results, err := r.loader().Run(r.Context(), options)
	r.must(err)
	if results[0].Rows != rows || !results[0].Complete {
		r.Fatalf("got %+v, want a complete run of %d rows\n%s", results[0], rows, r.logs)
	}
	return results[0]
}

func (r fileRig) wantOpenCaveats(want string) {
	r.Helper()
	causes, err := (&caveat.Source{Store: r.store(), Now: time.Now}).All(r.Context())
	r.must(err)
	var codes []string
	for _, c := range causes {
		codes = append(codes, string(c.Code))
	}
	if got := strings.Join(codes, " "); got != want {
		r.Fatalf("got the caveats %+v, want %q", causes, want)
	}
}

func TestAJobTakesUpNewFilesAndCorrections(t *testing.T) {
	r := newFileRig(t, "readings")
	r.write("b.csv", readingsHeader, "a,2024-01-01,1", "a,2024-01-02,2")
	r.load(everyJob, 2)
	r.load(everyJob, 0)
	r.write("a.csv.gz", "value;time;site", "3,5;13/01/2024;a", "7;02/01/2024;a")
	r.load(everyJob, 2)
	corrected := []string{"a 2024-01-01T00:00:00Z 1", "a 2024-01-02T00:00:00Z 7", "a 2024-01-13T00:00:00Z 3.5"}
	r.wantReadings(corrected...)

	// Neither a copy of the old file nor its archive takes the correction back.
	r.write("copy.csv", readingsHeader, "a,2024-01-01,1", "a,2024-01-02,2")
	r.write("b.csv.gz", readingsHeader, "a,2024-01-01,1", "a,2024-01-02,2")
	r.remove("b.csv")
	r.load(everyJob, 0)
	r.wantReadings(corrected...)
	r.verify(everyRow, backfill.Verdict{Checked: 4, Superseded: 1})
}

func TestAFileOfUsesNeverCountsTwice(t *testing.T) {
	r := newFileRig(t, "usage")
	r.write("a.csv", usesHeader, "k,2024-01-13,1", "k,2024-01-14,10")
	r.load(everyJob, 2)
	r.write("copy.csv.gz", usesHeader, "k,2024-01-13,1", "k,2024-01-14,10")
	r.write("resaved.csv", "Uses", "", "Count;Key;Time", "1;k;13.01.2024", "10;k;14.01.2024")
	r.load(everyJob, 0)
	r.write("a.csv", usesHeader, "k,2024-01-13,1", "k,2024-01-14,10", "k,2024-01-15,100")
	r.load(everyJob, 1)
	r.wantUses(111)

	r.config.Jobs["other"] = r.job
	r.load(only("other"), 0)
	r.must(r.loader().Forget(t.Context(), "j"))
	r.load(only("j"), 0)
	r.write("sorted.csv", usesHeader, "k,2024-01-14,10", "k,2024-01-13,1")
	r.wantRefusal(only("j"), "sorted.csv could count uses twice", "--force")
	r.wantUses(111)

	r.write("sorted.csv", usesHeader, "another server's,2024-01-14,1000")
	r.load(backfill.RunOptions{Jobs: []string{"j"}, Force: true}, 1)
	r.load(only("j"), 0)
	r.wantUses(1111)
}

func TestAFileOfUsesThatTheStreamMayHaveCountedIsRefused(t *testing.T) {
	r := newFileRig(t, "usage")
	r.stream(`{"key":"k","time":"2024-01-14","count":10}`)
	r.write("a.csv", usesHeader, "k,2024-01-13,1", "k,2024-01-14,10")
	r.wantRefusal(everyJob, "j.before", "a.csv could be counted twice")
	r.job.Before = "2024-01-14"
	r.load(everyJob, 2)
	r.wantUses(11)
}

func TestAnAmbiguousFileStopsTheRunBeforeAnyWrite(t *testing.T) {
	r := newFileRig(t, "readings")
	r.write("a.csv", readingsHeader, "a,2024-01-01,1")
	r.write("b.csv", "site;time;value", "b;01/02/2026;381,000")
	r.wantRefusal(everyJob, "j.time_format", "b.csv: line 2", `"%d/%m/%Y" or "%m/%d/%Y"`)
	r.job.TimeFormat = "%d/%m/%Y"
	r.wantRefusal(everyJob, "j.decimal", `"381,000"`)
	if keys := r.client.DBSize(t.Context()).Val(); keys != 0 {
		t.Fatalf("the refused runs left %d keys", keys)
	}
	r.remove("a.csv")
	r.job.Decimal = ","
	r.load(everyJob, 1)
	r.wantReadings("b 2026-02-01T00:00:00Z 381")
}

func TestRejectedAndHalfLoadedFilesFlagAnswersUntilTheyAreMended(t *testing.T) {
	r := newFileRig(t, "readings")
	r.write("a.csv", readingsHeader, "a,2024-01-01,1", "a,2024-01-02,two", "a,2024-01-03,N/A", "a,2024-01-04,4")
	r.run(backfill.RunOptions{MaxRows: 1}, result{Rows: 1, Cursor: 1_000_000_000_001})
	r.wantOpenCaveats("backfill_incomplete")
	if got := r.load(everyJob, 3); got.Rejected != 1 || got.Blank != 1 {
		t.Fatalf("got %+v, want a rejected row and a blank one", got)
	}
	r.wantLog("a.csv, line 3")
	r.wantOpenCaveats("records_rejected")

	r.write("b.csv", readingsHeader, "b,2024-01-01,1")
	r.load(everyJob, 1)
	r.wantOpenCaveats("records_rejected")
	r.write("a.csv", readingsHeader, "a,2024-01-01,1", "a,2024-01-02,2", "a,2024-01-04,4")
	r.load(everyJob, 3)
	r.wantOpenCaveats("")
}

func TestAnotherExportUnderTheSameNameIsNoCorrection(t *testing.T) {
	r := newFileRig(t, "readings")
	r.write("export.csv", readingsHeader, "a,2024-01-01,1", "a,2024-01-02,two")
	r.load(everyJob, 2)
	r.write("export.csv", readingsHeader, "b,2024-01-01,1", "b,2024-01-02,2")
	r.load(everyJob, 2)
	r.wantOpenCaveats("records_rejected")
	if _, err := r.loader().Verify(t.Context(), backfill.VerifyOptions{Prune: true}); !strings.Contains(fmt.Sprint(err), "an earlier content of") {
		t.Fatalf("the prune gave %v", err)
	}
	r.wantRefusal(backfill.RunOptions{Clear: true}, "would also wipe the readings of", "--force")
	r.wantReadings("a 2024-01-01T00:00:00Z 1", "b 2024-01-01T00:00:00Z 1", "b 2024-01-02T00:00:00Z 2")
	r.load(backfill.RunOptions{Clear: true, Force: true}, 2)

	r.write("export.csv", readingsHeader, "b,2024-01-01,5")
	r.load(everyJob, 1)
	r.verify(backfill.VerifyOptions{Prune: true}, backfill.Verdict{Checked: 1, Extra: 1, Pruned: 1})
	r.wantReadings("b 2024-01-01T00:00:00Z 5")
}

func TestAHalfLoadedFileCannotVanishUnseen(t *testing.T) {
	r := newFileRig(t, "readings")
	r.write("a.csv", readingsHeader, "a,2024-01-01,1", "a,2024-01-02,2")
	r.run(backfill.RunOptions{MaxRows: 1}, result{Rows: 1, Cursor: 1_000_000_000_001})
	r.remove("a.csv")
	r.wantRefusal(everyJob, "a.csv is only partly loaded")
	r.write("a.csv", readingsHeader, "a,2024-02-01,3")
	r.load(everyJob, 1)
	r.wantOpenCaveats("backfill_incomplete")
}

func TestARunWarnsOfDifferentValuesAtOneTime(t *testing.T) {
	r := newFileRig(t, "readings")
	r.write("gas.csv", "site,time,value,unit", "a,2024-01-01,1,m3", "b,2024-01-01,1,m3", "b,2024-01-01,1.0,m3")
	r.load(everyJob, 3)
	if strings.Contains(r.logs.String(), "WARN") {
		t.Fatalf("equal values gave a warning:\n%s", r.logs)
	}
	r.write("gas.csv", "site,time,value,unit", "a,2024-01-01,1,m3", "b,2024-01-01,1,m3", "a,2024-01-01,11.2,kWh")
	r.load(everyJob, 3)
	r.wantLog("different values share a time in one series, and only the last of them is kept: this happens at least 1 times, first on the lines 2 and 4")
}

// Runs stop at random rows and lose shards, while files arrive and are renamed.
func TestBrokenRunsOverFilesEqualTheModel(t *testing.T) {
	for _, kind := range []string{"readings", "usage"} {
		t.Run(kind, func(t *testing.T) {
			r, random := newFileRig(t, kind), rand.New(rand.NewPCG(14, 2))
			r.job.PageSize, r.settings.Shards = 7, 3
			uses, readings := 0, map[string]int{}
			for file := range 6 {
				lines := []string{map[string]string{"readings": readingsHeader, "usage": usesHeader}[kind]}
				for range random.IntN(40) {
					name, day, number := fmt.Sprint("s", random.IntN(9)), 1+4*file+random.IntN(4), 1+random.IntN(999)
					if kind == "readings" {
						day = 1 + random.IntN(9)
					}
					lines = append(lines, fmt.Sprintf("%s,2024-01-%02d,%d", name, day, number))
					uses, readings[fmt.Sprintf("%s 2024-01-%02dT00:00:00Z", name, day)] = uses+number, number
				}
				name := fmt.Sprint(random.Uint32(), []string{".csv", ".csv.gz"}[file%2])
				r.write(name, lines...)
				for range 2 {
					_, err := r.loader().Run(t.Context(), backfill.RunOptions{MaxRows: 1 + random.Int64N(30)})
					r.must(err)
				}
				r.must(os.Rename(filepath.Join(r.dir, name), filepath.Join(r.dir, "old-"+name)))
				if file%3 == 2 {
					r.dropShard(random.IntN(3))
				}
			}
			_, err := r.loader().Run(t.Context(), everyJob)
			r.must(err)
			r.load(everyJob, 0)
			if kind == "usage" {
				r.wantUses(uses)
				return
			}
			var want []string
			for place, value := range readings {
				want = append(want, fmt.Sprint(place, " ", value))
			}
			r.wantReadings(want...)
		})
	}
}

func TestADryRunShowsWhatATablesRowsWouldBecome(t *testing.T) {
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01 10:00:00', 1.5", "2, 'a', '2024-01-01 11:00:00', 2", "3, 'b', '13/01/2024', 3", "4, 'b', '2024-01-09', 4")
	var out strings.Builder
	r.must(r.loader().DryRun(t.Context(), &out, backfill.DryRunOptions{}))
	for _, want := range []string{
		"j: 4 rows read", `{"site":"a","time":"2024-01-01T10:00:00Z","value":1.5}`, "Records: 3, from 2024-01-01T10:00:00Z to 2024-01-09T00:00:00Z",
		"Series: 2", "1 as bad_time, first at ID 3", "set time_format", "At least 1 readings share a slot",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in\n%s", want, &out)
		}
	}
	if keys := r.client.DBSize(t.Context()).Val(); keys != 0 {
		t.Errorf("the dry run left %d keys", keys)
	}
}
