package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// tooNew is what the first release says of an upgraded app.
const tooNew = "is stored in format 2, and this release reads up to format 1"

func upgrade(t *testing.T, s *apptest.Stack, says ...string) {
	t.Helper()
	expectExit(t, s.StartProcess("--upgrade"), 0, says...)
}

// killUpgrade kills an upgrade as it sends its write to a key. That write is its last.
func killUpgrade(t *testing.T, s *apptest.Stack, key string) {
	t.Helper()
	proxy, started := testenv.Proxy(t, s.Redis.Addr), make(chan *testenv.Process, 1)
	written := proxy.DropReply(func(request []byte) bool {
		found := bytes.Contains(request, []byte(`"format":2`)) && bytes.Contains(request, []byte(key))
		if found {
			(<-started).Kill()
		}
		return found
	})
	s.Set("redis.addrs=" + proxy.Addr())
	process := s.StartProcess("--upgrade").Process
	s.Set("redis.addrs=" + s.Redis.Addr)
	started <- process
	if status := process.Wait(); status != -1 {
		t.Fatalf("the upgrade exited with status %d before it wrote to %s", status, key)
	}
	<-written
}

// startReleasedFinder returns a function that asks one running Finder of the first release for
// a site's values.
func startReleasedFinder(t *testing.T, s *apptest.Stack) func(site string) string {
	t.Helper()
	cmd := exec.Command(testenv.Release(t, "finder"), s.Redis.Addr, s.Settings["app"])
	input, err := cmd.StdinPipe()
	noError(t, err)
	process := testenv.StartCmd(t, cmd)
	return func(site string) (answer string) {
		t.Helper()
		earlier := len(process.Stdout())
		_, err := fmt.Fprintln(input, site)
		noError(t, err)
		testenv.Eventually(t, func() error {
			if answer = process.Stdout()[earlier:]; !strings.HasSuffix(answer, "\n") {
				return fmt.Errorf("the Finder has not answered: %s", process.Output())
			}
			return nil
		})
		return strings.TrimSpace(answer)
	}
}

// countLists returns how many of the app's buckets are lists, and how many it has.
func countLists(t *testing.T, s *apptest.Stack) (lists, buckets int) {
	t.Helper()
	client := s.Redis.Client()
	for _, key := range client.Keys(t.Context(), "*#r:*").Val() {
		if buckets++; client.Type(t.Context(), key).Val() == "list" {
			lists++
		}
	}
	return lists, buckets
}

func TestAnUpgradeThatIsKilledAndRepeatedChangesNoAnswer(t *testing.T) {
	t.Parallel()
	s, expectSame := releasedApp(t)
	release, finder := s.StartProgram(testenv.Release(t, "consumer")), startReleasedFinder(t, s)
	release.CatchUp()
	if got, want := finder("S1"), "[100.5 -0.5 12345678901234567890.123456 0]"; got != want {
		t.Errorf("before the upgrade, the release's Finder gives %s, want %s", got, want)
	}
	// This instance writes nothing, so it does not finish the upgrade.
	api := s.StartAPI()
	expectSame(api)
	api.Expect(status, "format", "1")

	killUpgrade(t, s, "dump:#settings")
	expectSame(api)
	killUpgrade(t, s, "dump:{0}:#ledger")
	if state := releasedState(t, s); state["dump:{0}:#ledger settings"] == state["dump:{1}:#ledger settings"] {
		t.Fatalf("the shards are in the same format: %q", state)
	}
	expectSame(api)
	expectExit(t, release, 2, tooNew)
	upgrade(t, s, "was unfinished, and is now complete")
	upgrade(t, s, "is in format 2 already")
	expectSame(api)
	api.Await(status, "[format,sealed]", "[2,false]")

	current := s.Start()
	expectSame(current)
	api.Await(status, "sealed", "true")
	if lists, buckets := countLists(t, s); lists != 0 || buckets != 4 {
		t.Errorf("%d of %d buckets are lists, want 0 of 4", lists, buckets)
	}
	expectSame(api)
	runDumpJobs(t, s)
	expectSame(current)

	if got := finder("S1"); !strings.HasPrefix(got, "error:") {
		t.Errorf("after sealing, the release's running Finder gives %s, want an error", got)
	}
	for program, args := range map[string][]string{
		"consumer": {"--config", s.ConfigFile(), "--api-only"},
		"backfill": {"--config", s.ConfigFile()},
		"finder":   {s.Redis.Addr, "dump"},
	} {
		cmd := exec.Command(testenv.Release(t, program), args...)
		cmd.Env = []string{"TALLYMETER_HTTP_LISTEN=" + testenv.FreeAddr(t)}
		if p := testenv.StartCmd(t, cmd); p.Wait() == 0 || !strings.Contains(p.Output(), tooNew) {
			t.Errorf("the release's %s did not refuse the app", program)
		}
	}
}

func TestARunningBackfillOfTheReleaseFailsAtAnUpgrade(t *testing.T) {
	t.Parallel()
	s := dumpStack(t)
	proxy := testenv.Proxy(t, s.Redis.Addr)
	direct := s.ConfigFile()
	s.Set("redis.addrs=" + proxy.Addr())
	// The upgrade runs while the backfill's first rows are on their way to Redis.
	consumer, upgraded := testenv.Build(t, "./cmd/consumer"), make(chan error, 1)
	proxy.DropReply(func(request []byte) bool {
		if bytes.Contains(request, []byte("#r:S1")) && len(upgraded) == 0 {
			cmd := exec.Command(consumer, "--config", direct, "--upgrade")
			cmd.Env = []string{}
			upgraded <- cmd.Run()
		}
		return false
	})
	p := testenv.Start(t, testenv.Release(t, "backfill"), "--config", s.ConfigFile())
	if p.Wait() == 0 || !strings.Contains(p.Output(), tooNew) || len(upgraded) == 0 {
		t.Fatal("the release's backfill did not fail at the upgrade")
	}
	noError(t, <-upgraded)
	if _, buckets := countLists(t, s); buckets != 0 {
		t.Errorf("it wrote %d buckets after the upgrade", buckets)
	}
	if ran := runDumpJobs(t, s); !strings.Contains(ran, `{"job":"meters","rows":2,`) {
		t.Errorf("this build did not load the rows: %s", ran)
	}
}

func TestARunningConsumerFollowsAnUpgradeAndItsRollback(t *testing.T) {
	t.Parallel()
	m := &mixedApp{
		Stack: apptest.New(t, "redis.format=1"), dice: rand.New(rand.NewPCG(2, 2)),
		day: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), counts: map[string]int64{}, sums: map[string]int64{},
	}
	c, client := m.Start(), m.Redis.Client()
	expectFormat := func(format string) {
		t.Helper()
		m.sendWave()
		m.expectExact(t, c)
		c.Await(status, "[format,sealed]", "["+format+",true]")
		if lists, buckets := countLists(t, m.Stack); buckets == 0 || lists != map[string]int{"1": buckets, "2": 0}[format] {
			t.Fatalf("in format %s, %d of %d buckets are lists", format, lists, buckets)
		}
		m.expectExact(t, c)
	}
	expectFormat("1")
	backup := dump(t, client)

	upgrading := m.StartProcess("--upgrade")
	m.sendWave()
	expectExit(t, upgrading, 0, "from format 1 to format 2", "Remove redis.format")
	expectFormat("2")

	// The format that the consumer knew counts for more than redis.format.
	restore(t, client, "")
	expectFormat("2")

	restore(t, client, backup)
	expectFormat("1")
}

func TestAnUpgradeCanSwitchToKeepingAllReadings(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "redis.format=1")
	send := func(hour, value int) {
		s.Send(s.Readings, 0, fmt.Sprintf(`{"site":"S1","time":"2024-03-01 %02d:00:00","value":%d}`, hour, value))
	}
	expectValues := func(c *apptest.Instance, want string) {
		t.Helper()
		c.Await("/v1/readings", "series.0.points.#.value", want)
	}
	send(6, 1)
	send(7, 2)
	c := s.Start()
	expectValues(c, "[2]")
	c.Stop()
	backup, finder := dump(t, s.Redis.Client()), startReleasedFinder(t, s)
	if got := finder("S1"); got != "[2]" {
		t.Errorf("before the upgrade, the release's Finder gives %s, want [2]", got)
	}

	s.Set("readings.keep=all")
	expectExit(t, s.StartProcess("--upgrade"), 2, "readings.keep", "needs format 2", "redis.format is 1")
	delete(s.Settings, "redis.format")
	expectExit(t, s.StartProcess("--upgrade"), 2, "readings.keep", "set readings.bucket_slots to the app's 128")
	s.Set("readings.bucket_slots=128")
	expectExit(t, s.StartProcess(), 2, "readings.keep", "format 1", "run consumer --upgrade")
	upgrade(t, s, "from format 1 to format 2", "keeps all readings")
	c = s.Start()
	send(5, 3)
	send(8, 4)
	expectValues(c, "[3,2,4]")
	if got := finder("S1"); !strings.HasPrefix(got, "error:") {
		t.Errorf("for a shared slot, the release's running Finder gives %s, want an error", got)
	}

	// The consumer cannot write format 1, so it repeats the upgrade that the restore has undone.
	restore(t, s.Redis.Client(), backup)
	send(9, 5)
	expectValues(c, "[3,2,4,5]")
	c.Expect(status, "format", "2")

	delete(s.Settings, "readings.keep")
	for _, flag := range []string{"--upgrade", "--check"} {
		expectExit(t, s.StartProcess(flag), 2, "readings.keep", "is stored with all")
	}
}

func TestARefusedUpgradeChangesNothing(t *testing.T) {
	t.Parallel()
	s := dumpStack(t)
	client := s.Redis.Client()
	expectExit(t, s.StartProcess("--upgrade"), 2, `"dump"`, "no such app")
	if stored := dump(t, client); stored != "" {
		t.Errorf("an upgrade of no app stored %s", stored)
	}
	restore(t, client, fileText(t, "testdata/format-1.txt"))
	before := dump(t, client)

	expectExit(t, s.StartProcess("--upgrade", "--check"), 2, "takes no other flag")
	s.Set("timezone=UTC")
	expectExit(t, s.StartProcess("--upgrade"), 2, "has not begun", "timezone", "stored with Asia/Shanghai")
	s.Set("timezone=Asia/Shanghai")
	if testenv.Real() {
		createUsers(t, s, client, "")
		noError(t, client.ACLSetUser(t.Context(), writerUser, "-zrem").Err())
		expectExit(t, s.StartProcess("--upgrade"), 1, "has not begun", "lacks a permission: +zrem")
		noError(t, client.ACLSetUser(t.Context(), writerUser, "+zrem").Err())
	}
	if after := dump(t, client); after != before {
		t.Errorf("Redis went from\n%s\nto\n%s", before, after)
	}
	upgrade(t, s, "from format 1 to format 2")
}
