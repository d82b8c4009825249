package backfill_test

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

func TestAJobRunsTwiceThroughPgBouncer(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.PgBouncer(t))
	rows, want := grid(20, 5)
	r.create(rows...)
	r.job.PageSize = 10
	r.run(everyJob, result{Rows: 100, Cursor: 100, Complete: true})
	r.run(everyJob, result{Rows: 100, Cursor: 100, Complete: true})
	r.verify(everyRow, backfill.Verdict{Checked: 100})
	r.wantReadings(want...)

	// The pool has one connection, so this client gets the one that the job used.
	other, err := local.Open(r.db.DSN + "?default_query_exec_mode=exec")
	r.must(err)
	defer func() { _ = other.Close() }()
	_, err = other.Exec("CREATE SEQUENCE s")
	r.must(err)
	r.job.Where = "nextval('s') > 0"
	r.job.Retries = 0
	if _, err := r.loader().Run(t.Context(), everyJob); err == nil || !strings.Contains(err.Error(), "read-only transaction") {
		t.Errorf("a condition that writes gave %v", err)
	}

	r.job.DSN = r.db.DSN + "?statement_timeout=1000"
	r.wantRefusal(everyJob, "j.dsn", "statement_timeout")
	r.job.DSN = strings.Replace(r.db.DSN, "@", "x@", 1)
	r.wantRefusal(everyJob, "j.dsn", "authentication failed")
}

func TestLibpqsKeepaliveOptionsAreTaken(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Postgres(t))
	r.create("1, 'a', '2024-01-01', 1")
	r.job.DSN += "?keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3&gssencmode=disable&fallback_application_name=x"
	r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
}

// withoutReadOnly returns the address of a proxy to a MySQL server, which garbles
// the words READ ONLY so that the server refuses the statement, as TiDB does.
func withoutReadOnly(r *rig, server string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	r.Cleanup(func() { _ = listener.Close() })
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		upstream, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		defer func() { _ = upstream.Close() }()
		go func() { _, _ = io.Copy(client, upstream) }()
		for request := make([]byte, 1<<16); err == nil; {
			var n int
			if n, err = client.Read(request); err == nil {
				_, err = upstream.Write(bytes.ReplaceAll(request[:n], []byte("READ ONLY"), []byte("READ NONE")))
			}
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return listener.Addr().String()
}

func TestAServerWithoutReadOnlySessionsIsRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MySQL(t))
	r.create("1, 'a', '2024-01-01', 1")
	dsn, err := url.Parse(r.db.DSN)
	r.must(err)
	r.job.DSN = strings.Replace(r.db.DSN, dsn.Host, withoutReadOnly(r, dsn.Host), 1)
	r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
}

func TestZerofillNamesLoseTheirZerosWithAWarning(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MySQL(t))
	r.exec("CREATE TABLE t (id INT(5) ZEROFILL PRIMARY KEY, site INT(6) ZEROFILL, at DATE, v INT(4) ZEROFILL)")
	r.insert("1, 42, '2024-01-01', 7")
	r.job.OverlapRows = 0
	r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
	r.wantReadings("42 2024-01-01T00:00:00Z 7")
	r.wantLog("backfill.jobs.j.keep_zeros")
	r.wantLog("columns=[site]")

	r.job.KeepZeros = true
	r.run(everyJob, result{Rows: 1, Cursor: 1, Complete: true})
	r.wantReadings("42 2024-01-01T00:00:00Z 7", "000042 2024-01-01T00:00:00Z 7")
}
