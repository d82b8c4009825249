package backfill_test

import (
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
)

func TestFilesOfOneNameAreDifferentTables(t *testing.T) {
	t.Parallel()
	r, next := sqliteRig(t), sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1", "2, 'a', '2024-01-02', 10")
	next.create("1, 'b', '2024-01-01', 100", "2, 'b', '2024-01-02', 1000", "3, 'b', '2024-01-03', 10000")
	r.asUsage()
	r.run(everyJob, result{Rows: 2, Cursor: 2, Complete: true})

	r.job.DSN = next.db.DSN
	r.wantRefusal(everyJob, "j.dsn", strings.TrimPrefix(next.db.DSN, "sqlite://"), "--force")
	r.config.Jobs["k"], r.job.DSN = r.job, r.db.DSN
	r.run(only("k"), result{Rows: 3, Cursor: 3, Complete: true})
	r.run(everyJob, result{Cursor: 2, Complete: true})
	r.wantUses(11111)

	r.insert("3, 'a', '2024-01-03', 100000")
	moved := filepath.Join(t.TempDir(), "test.db")
	r.must(r.db.DB.Close())
	r.must(os.Rename(strings.TrimPrefix(r.db.DSN, "sqlite://"), moved))
	r.job.DSN = "sqlite://" + moved
	r.config.Jobs["renamed"] = r.job
	r.wantRefusal(only("renamed"), `the job "j" has counted`)
	r.wantRefusal(only("j"), "only moved")
	r.run(backfill.RunOptions{Jobs: []string{"j"}, Force: true}, result{Rows: 1, Cursor: 3, Complete: true})
	r.run(only("j"), result{Cursor: 3, Complete: true})
	r.wantUses(111111)
}

func TestACopyOfAFileIsNotCountedAgainWithoutForce(t *testing.T) {
	t.Parallel()
	r, twin := sqliteRig(t), sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1")
	twin.create("1, 'a', '2024-01-01', 1", "2, 'a', '2024-01-02', 10")
	r.asUsage()
	r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
	k := r.job
	k.DSN = twin.db.DSN
	r.config.Jobs["k"] = k
	r.wantRefusal(only("k"), "k.dsn", "a copy of", "--force")
	r.wantUses(1)
	r.run(backfill.RunOptions{Jobs: []string{"k"}, Force: true}, result{Rows: 2, Cursor: 2, Complete: true})
	r.run(everyJob, result{Cursor: 1, Complete: true})
	r.wantUses(12)
}

func TestATableThatStartsAgainIsNotReadFromTheOldCursor(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(r *rig) {
		r.create("1, 'a', '2024-01-01', 1", "2, 'a', '2024-01-02', 2")
		r.job.OverlapRows = 0
		r.config.Jobs["readings"] = r.job
		r.asUsage()
		r.run(everyJob, result{Rows: 2, Cursor: 2, Complete: true})
		r.exec("DELETE FROM t")
		r.run(everyJob, result{Cursor: 2, Complete: true})
		r.insert("1, 'b', '2024-02-01', 3", "2, 'b', '2024-02-02', 4", "3, 'b', '2024-02-03', 5")
		r.wantRefusal(only("j"), "j.dsn", "the row with the ID 1 had the time")
		r.run(only("readings"), result{Rows: 3, Cursor: 3, Complete: true})

		r.config.Jobs["k"] = r.job
		r.run(only("k"), result{Rows: 3, Cursor: 3, Complete: true})
		r.wantUses(15)
		// Archiving old rows does not make it another table.
		r.exec("DELETE FROM t WHERE id = 1")
		r.run(only("k"), result{Cursor: 3, Complete: true})
		r.run(only("readings"), result{Cursor: 3, Complete: true})
		r.exec("DELETE FROM t")
		r.insert("1, 'c', '2024-03-01', 6")
		r.wantRefusal(only("k"), "now begins at 1")
		r.run(only("readings"), result{Rows: 1, Cursor: 1, Complete: true})
	})
}

func TestAJobThatIsGivenAnEndLeavesTheRestToAnother(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1", "2, 'a', '2024-01-01', 10")
	r.asUsage()
	r.run(everyJob, result{Rows: 2, Cursor: 2, Complete: true})
	r.insert("3, 'a', '2024-01-01', 100")
	split := func(end int64) {
		r.job.EndID = nil
		k := r.job
		k.StartID, r.job.EndID = big.NewInt(end+1), big.NewInt(end)
		r.config.Jobs["k"] = k
	}
	split(1)
	r.wantRefusal(only("k"), `the job "j" has counted`, "up to 2")
	split(2)
	r.run(only("k"), result{Rows: 1, Cursor: 3, Complete: true})
	r.run(everyJob, result{Cursor: 2, Complete: true})
	r.job.EndID = nil
	r.wantRefusal(only("j"), `the job "k" has counted`)
	r.wantUses(111)
}

func TestAJobWithItsOldSettingsCannotRaceTheJobThatTakesOver(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1")
	r.asUsage()
	r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
	r.insert("2, 'a', '2024-01-01', 10")
	old, k := r.loader(), r.job
	k.StartID, r.job.EndID = big.NewInt(2), big.NewInt(1)
	r.config.Jobs["k"] = k
	r.wantRefusal(backfill.RunOptions{Jobs: []string{"k"}, Progress: func(string, int64, float64) {
		_, err := old.Run(t.Context(), everyJob)
		r.must(err)
	}}, `the job "j" has counted`)
	r.wantUses(11)
}
