package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// awaitOwning waits until a consumer owns n partitions of both topics together.
func awaitOwning(t *testing.T, c *apptest.Instance, n int) {
	t.Helper()
	testenv.Eventually(t, func() error {
		_, owned, err := c.Metric("tallymeter_consumer_lag_records")
		if err == nil && owned != n {
			err = fmt.Errorf("it owns %d partitions, want %d", owned, n)
		}
		return err
	})
}

func TestTheOtherConsumerTakesOver(t *testing.T) {
	t.Parallel()
	for sig, exit := range map[syscall.Signal]int{syscall.SIGKILL: -1, syscall.SIGTERM: 0} {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			testenv.RequireReal(t)
			// A consumer that is stopped must leave the group, not be timed out of it.
			timeout := map[syscall.Signal]string{syscall.SIGKILL: "3s", syscall.SIGTERM: "20m"}[sig]
			s := apptest.New(t, "kafka.session_timeout="+timeout)
			// Four partitions of each topic make equal halves.
			const partitions = 4
			s.Kafka.AddPartitions(t, s.Usage, partitions)
			s.Kafka.AddPartitions(t, s.Readings, partitions)
			sendToAll := func(day string) {
				for p := range int32(partitions) {
					s.Send(s.Usage, p, uses(20, 10)...)
					s.Send(s.Readings, p, fmt.Sprintf(`{"site":"s%d","time":%q,"value":1}`, p, day))
				}
			}
			leaving, staying := s.StartProcess(), s.StartProcess()
			awaitOwning(t, leaving, partitions)
			awaitOwning(t, staying, partitions)
			sendToAll("2026-01-01")

			signalled := time.Now()
			leaving.Process.Signal(sig)
			if got := leaving.Process.Wait(); got != exit {
				t.Errorf("exit status %d, want %d", got, exit)
			}
			sendToAll("2026-01-02")
			awaitUsesPerKey(staying, 10, 2*2*partitions)
			t.Logf("all partitions were served again %v after the signal, with session_timeout %s",
				time.Since(signalled).Round(10*time.Millisecond), s.Settings["kafka.session_timeout"])
			staying.Expect("/v1/readings", "series.#.points.#", "[2,2,2,2]")
			awaitOwning(t, staying, 2*partitions)
		})
	}
}

func TestKafkasGroupsToolShowsNoLag(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	testenv.Program(t, "java")
	s := apptest.New(t)
	want := map[string]string{} // the current offset, the log's end and the lag, by partition
	for p := range int32(apptest.Partitions) {
		s.Send(s.Usage, p, uses(10*int(p+1), 10)...)
		s.Send(s.Readings, p, `{"site":"s","time":"2026-01-01","value":1}`, `rejected`)
		want[fmt.Sprint(s.Usage, " ", p)] = fmt.Sprintf("%[1]d %[1]d 0", 10*(p+1))
		want[fmt.Sprint(s.Readings, " ", p)] = "2 2 0"
	}
	awaitUsesPerKey(s.StartProcess(), 10, 6)
	group := s.Settings["app"]
	testenv.Eventually(t, func() error {
		table, err := local.KafkaTool(local.ConsumerGroupCommand, "--bootstrap-server", s.Kafka.Brokers[0], "--describe", "--group", group)
		got := map[string]string{}
		for line := range strings.Lines(table) {
			// A partition without an owner has "-" for its consumer's ID.
			if f := strings.Fields(line); len(f) > 6 && f[0] == group && f[6] != "-" {
				got[f[1]+" "+f[2]] = strings.Join(f[3:6], " ")
			}
		}
		if err == nil && fmt.Sprint(got) != fmt.Sprint(want) {
			err = fmt.Errorf("want %v in\n%s", want, table)
		}
		return err
	})
}
