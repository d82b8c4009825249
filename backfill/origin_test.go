package backfill_test

import (
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
)

func only(job string) backfill.RunOptions { return backfill.RunOptions{Jobs: []string{job}} }

func TestFilesOfOneNameAreDifferentTables(t *testing.T) {
	t.Parallel()
	r, next := sqliteRig(t), sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1", "2, 'a', '2024-01-02', 10")
	next.create("1, 'b', '2024-01-01', 100", "2, 'b', '2024-01-02', 1000", "3, 'b', '2024-01-03', 10000")
	r.asUsage()
	r.run(plain, "2 0 2 true")

	r.job.DSN = next.db.DSN
	r.refused(plain, "j.dsn", strings.TrimPrefix(next.db.DSN, "sqlite://"), "--force")
	r.config.Jobs["k"], r.job.DSN = r.job, r.db.DSN
	r.run(only("k"), "3 0 3 true")
	r.run(plain, "0 0 2 true")
	r.uses(11111)

	r.insert("3, 'a', '2024-01-03', 100000")
	moved := filepath.Join(t.TempDir(), "test.db")
	r.must(r.db.DB.Close())
	r.must(os.Rename(strings.TrimPrefix(r.db.DSN, "sqlite://"), moved))
	r.job.DSN = "sqlite://" + moved
	r.config.Jobs["renamed"] = r.job
	r.refused(only("renamed"), `the job "j" has counted`)
	r.refused(only("j"), "only moved")
	r.run(backfill.RunOptions{Jobs: []string{"j"}, Force: true}, "1 0 3 true")
	r.run(only("j"), "0 0 3 true")
	r.uses(111111)
}

func TestACopyOfAFileIsNotCountedAgainWithoutForce(t *testing.T) {
	t.Parallel()
	r, twin := sqliteRig(t), sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1")
	twin.create("1, 'a', '2024-01-01', 1", "2, 'a', '2024-01-02', 10")
	r.asUsage()
	r.run(plain, "1 0 1 true")
	k := r.job
	k.DSN = twin.db.DSN
	r.config.Jobs["k"] = k
	r.refused(only("k"), "k.dsn", "a copy of", "--force")
	r.uses(1)
	r.run(backfill.RunOptions{Jobs: []string{"k"}, Force: true}, "2 0 2 true")
	r.run(plain, "0 0 1 true")
	r.uses(12)
}

func TestATableThatStartsAgainIsNotReadFromTheOldCursor(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(r *rig) {
		r.create("1, 'a', '2024-01-01', 1", "2, 'a', '2024-01-02', 2")
		r.job.OverlapRows = 0
		r.config.Jobs["readings"] = r.job
		r.asUsage()
		r.run(plain, "2 0 2 true")
		r.exec("DELETE FROM t")
		r.run(plain, "0 0 2 true")
		r.insert("1, 'b', '2024-02-01', 3", "2, 'b', '2024-02-02', 4", "3, 'b', '2024-02-03', 5")
		r.refused(only("j"), "j.dsn", "the row with the ID 1 had the time")
		r.run(only("readings"), "3 0 3 true")

		r.config.Jobs["k"] = r.job
		r.run(only("k"), "3 0 3 true")
		r.uses(15)
		// Archiving old rows does not make it another table.
		r.exec("DELETE FROM t WHERE id = 1")
		r.run(only("k"), "0 0 3 true")
		r.run(only("readings"), "0 0 3 true")
		r.exec("DELETE FROM t")
		r.insert("1, 'c', '2024-03-01', 6")
		r.refused(only("k"), "now begins at 1")
		r.run(only("readings"), "1 0 1 true")
	})
}

func TestAJobThatIsGivenAnEndLeavesTheRestToAnother(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1", "2, 'a', '2024-01-01', 10")
	r.asUsage()
	r.run(plain, "2 0 2 true")
	r.insert("3, 'a', '2024-01-01', 100")
	split := func(end int64) {
		r.job.EndID = nil
		k := r.job
		k.StartID, r.job.EndID = big.NewInt(end+1), big.NewInt(end)
		r.config.Jobs["k"] = k
	}
	split(1)
	r.refused(only("k"), `the job "j" has counted`, "up to 2")
	split(2)
	r.run(only("k"), "1 0 3 true")
	r.run(plain, "0 0 2 true")
	r.job.EndID = nil
	r.refused(only("j"), `the job "k" has counted`)
	r.uses(111)
}

func TestAJobWithItsOldSettingsCannotRaceTheJobThatTakesOver(t *testing.T) {
	t.Parallel()
	r := sqliteRig(t)
	r.create("1, 'a', '2024-01-01', 1")
	r.asUsage()
	r.run(plain, "1 0 1 true")
	r.insert("2, 'a', '2024-01-01', 10")
	old, k := r.loader(), r.job
	k.StartID, r.job.EndID = big.NewInt(2), big.NewInt(1)
	r.config.Jobs["k"] = k
	r.refused(backfill.RunOptions{Jobs: []string{"k"}, Progress: func(string, int64, float64) {
		_, err := old.Run(t.Context(), plain)
		r.must(err)
	}}, `the job "j" has counted`)
	r.uses(11)
}
