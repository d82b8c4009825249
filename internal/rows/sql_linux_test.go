package rows_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func TestAWALFileInAReadOnlyDirectoryGetsAdviceThatWorks(t *testing.T) {
	for mode, advice := range map[string]string{"WAL": "make its directory writable", "DELETE": ""} {
		db := testenv.SQLite(t)
		dir := filepath.Dir(strings.TrimPrefix(db.DSN, "sqlite://"))
		_, err := db.DB.Exec("CREATE TABLE t (id INTEGER PRIMARY KEY, at TEXT); PRAGMA journal_mode=" + mode)
		if err = errors.Join(err, db.DB.Close(), os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o555)); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = os.Chmod(dir, 0o755) })
		opened := make(chan error)
		go func() {
			// Root may write anywhere, so this thread gives up its rights. It ends with the goroutine.
			runtime.LockOSThread()
			const nobody = 65534
			_ = syscall.Setfsuid(nobody)
			columns := rows.Columns{ID: "id", Time: "at"}
			s, err := rows.OpenSQL(t.Context(), rows.Spec{DSN: db.DSN, Table: "t", Columns: columns})
			if err == nil {
				err = s.Close()
			}
			opened <- err
		}()
		if err := <-opened; (err == nil) != (advice == "") || err != nil && !strings.Contains(err.Error(), advice) {
			t.Errorf("journal mode %s: got %v, want %q", mode, err, advice)
		}
	}
}
