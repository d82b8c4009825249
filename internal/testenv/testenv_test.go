package testenv

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

// verdict records how a test would have ended.
type verdict struct {
	testing.TB
	text string
}

func (v *verdict) Fatalf(format string, args ...any) {
	v.end("failed: " + fmt.Sprintf(format, args...))
}
func (v *verdict) Skipf(format string, args ...any) {
	v.end("skipped: " + fmt.Sprintf(format, args...))
}
func (v *verdict) Skip(args ...any) { v.end("skipped: " + fmt.Sprint(args...)) }

func (v *verdict) end(text string) {
	v.text = text
	runtime.Goexit()
}

func wantVerdict(t *testing.T, pattern string, test func(testing.TB)) {
	t.Helper()
	v, done := &verdict{TB: t, text: "passed"}, make(chan struct{})
	go func() {
		defer close(done)
		test(v)
	}()
	if <-done; !regexp.MustCompile(pattern).MatchString(v.text) {
		t.Errorf("got %q, want %q", v.text, pattern)
	}
}

func TestEventuallyReportsTheLastError(t *testing.T) {
	defer func(before time.Duration) { patience = before }(patience)
	patience = 0
	wantVerdict(t, "^failed: .*not yet", func(t testing.TB) { Eventually(t, func() error { return errors.New("not yet") }) })
}

func TestWhatIsMissingFailsOrSkips(t *testing.T) {
	program := func(t testing.TB) { Program(t, "no-such-program") }
	t.Setenv("TALLYMETER_TEST_SERVERS", "embedded")
	wantVerdict(t, "^skipped: no-such-program", program)
	wantVerdict(t, "^skipped: needs real", RequireReal)
	t.Setenv("TALLYMETER_TEST_SERVERS", "local")
	wantVerdict(t, "^failed: .*no-such-program", program)
	wantVerdict(t, "^passed", RequireReal)

	data := func(t testing.TB) { DataFile(t, "absent.gz") }
	t.Setenv("TALLYMETER_TEST_DATA", "")
	wantVerdict(t, "^skipped: .*absent.gz", data)
	t.Setenv("TALLYMETER_TEST_DATA", t.TempDir())
	wantVerdict(t, "^failed: .*absent.gz", data)
}

func TestNamesAndAddressesAreNotRepeated(t *testing.T) {
	t.Run("a {long} name/with 中文 and more", func(t *testing.T) {
		seen, valid := map[string]bool{}, regexp.MustCompile(`^[a-z0-9-]{1,41}$`)
		for range 300 {
			name, addr := Name(t), FreeAddr(t)
			if seen[name] || seen[addr] || !valid.MatchString(name) {
				t.Fatalf("%s or %s is repeated or not valid", name, addr)
			}
			seen[name], seen[addr] = true, true
		}
	})
}

func TestProcessGivesOutputAndStatus(t *testing.T) {
	t.Setenv("TALLYMETER_TEST_HIDDEN", "leak")
	p := Start(t, Program(t, "sh"), "-c", `trap 'echo bye >&2; exit 3' TERM; echo up$TALLYMETER_TEST_HIDDEN; while :; do sleep 0.05; done`)
	Eventually(t, func() error {
		if p.Stdout() == "" {
			return errors.New("no output")
		}
		return nil
	})
	p.Signal(syscall.SIGTERM)
	if status := p.Wait(); status != 3 || p.Stdout() != "up\n" || p.Output() != "up\nbye\n" {
		t.Errorf("status %d, standard output %q, all output %q", status, p.Stdout(), p.Output())
	}
}

func TestProcessEndsWithItsTest(t *testing.T) {
	sleep := Program(t, "sleep")
	var p *Process
	t.Run("owner", func(t *testing.T) { p = StartCmd(t, exec.Command(sleep, "600")) })
	select {
	case <-p.Done():
	default:
		t.Error("the process still runs")
	}
}

func TestBuildGivesARunnableCommand(t *testing.T) {
	p := Start(t, Build(t, "./internal/testenv/withservers"))
	if status := p.Wait(); status != 2 || !strings.HasPrefix(p.Output(), "usage:") {
		t.Errorf("status %d, output %q", status, p.Output())
	}
}

func TestDatabasesAreEmptyAndSeparate(t *testing.T) {
	for range 2 {
		var kinds []string
		for _, db := range Databases(t) {
			kinds = append(kinds, db.Kind)
			_, err := db.DB.Exec("CREATE TABLE site (name TEXT); INSERT INTO site VALUES ('上海')")
			must(t, db.Kind, err)
			var name string
			must(t, db.Kind, db.DB.QueryRow("SELECT name FROM site").Scan(&name))
			if name != "上海" || !strings.HasPrefix(db.DSN, db.Kind+"://") {
				t.Errorf("%s at %s holds %q", db.Kind, db.DSN, name)
			}
		}
		if want := map[bool]int{false: 1, true: 3}[Real()]; len(kinds) != want {
			t.Errorf("got %v, want %d kinds", kinds, want)
		}
	}
}
