package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

func (w *world) logFile(name string) string { return filepath.Join(w.dir, name+".log") }

// spawn starts one of the product's commands, which adds to the log of that name.
func (w *world) spawn(logName string, env []string, program string, args ...string) (*local.Process, error) {
	file, err := os.OpenFile(w.logFile(logName), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // the child has its own
	cmd := exec.Command(filepath.Join(w.bin, program), append(args, "--config", w.configFile())...)
	// Never nil: inherited variables could point the product at other servers.
	cmd.Env = append([]string{}, env...)
	cmd.Stdout, cmd.Stderr = file, file
	// When the shell that started a background run exits, the kernel hangs up on
	// its process group if that has a paused member.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return local.Start(cmd)
}

type consumer struct {
	name, addr string

	sync.Mutex // held by a fault
	process    *local.Process
}

func (w *world) startConsumer(ctx context.Context, c *consumer) (err error) {
	if c.process, err = w.spawn(c.name, []string{"TALLYMETER_HTTP_LISTEN=" + c.addr}, "consumer"); err != nil {
		return err
	}
	return c.await(ctx, func(ctx context.Context) error {
		_, err := c.get(ctx, "/healthz")
		return err
	})
}

// await retries check, unless the consumer has ended.
func (c *consumer) await(ctx context.Context, check func(context.Context) error) error {
	if err := local.Await(ctx, func(ctx context.Context) error {
		if c.ended() != nil {
			return nil
		}
		return check(ctx)
	}); err != nil {
		return fmt.Errorf("%s: %w", c.name, err)
	}
	return c.ended()
}

func (c *consumer) ended() error {
	select {
	case <-c.process.Done():
		return fmt.Errorf("%s ended by itself, with status %d", c.name, c.process.Wait())
	default:
		return nil
	}
}

// refusal is a reply other than 200.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return fmt.Sprintf("status %d: %s", r.status, r.text) }

func (c *consumer) get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.addr+path, nil)
	if err != nil {
		return "", err
	}
	request.Close = true // a kept connection would not outlive the process
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = reply.Body.Close() }()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %w", path, refusal{reply.StatusCode, string(body)})
	}
	return string(body), err
}

const (
	// rewindsMetric counts the times that a consumer has dropped its batch and read the ledgers again.
	rewindsMetric = "tallymeter_rewinds_total"
	appliedMetric = "tallymeter_records_total"
)

// counter returns a metric's sum over all its labels.
func (c *consumer) counter(ctx context.Context, name string) (sum int64, err error) {
	var metrics string
	err = c.await(ctx, func(ctx context.Context) (err error) {
		metrics, err = c.get(ctx, "/metrics")
		return err
	})
	for _, match := range regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(metrics, -1) {
		n, _ := strconv.ParseFloat(match[1], 64)
		sum += int64(n)
	}
	return sum, err
}

// countRewinds is called once in each process's life, at its end.
func (w *world) countRewinds(ctx context.Context, c *consumer) error {
	n, err := c.counter(ctx, rewindsMetric)
	w.report.effects.add("rewinds by consumers", n)
	return err
}

func (c *consumer) caughtUp(ctx context.Context) error {
	status, err := c.get(ctx, "/v1/status")
	if err == nil && !gjson.Get(status, "caught_up").Bool() {
		err = fmt.Errorf("not caught up: %s", status)
	}
	return err
}

// catchUp waits until the group has applied all that the topics hold.
func (w *world) catchUp(ctx context.Context) error {
	return w.consumers[0].await(ctx, w.consumers[0].caughtUp)
}

// job is a backfill job, and its latest run.
type job struct {
	name string
	run  atomic.Pointer[local.Process]
}

// backfill returns the command's exit status, or -1 if it was killed.
func (w *world) backfill(ctx context.Context, j *job) (int, error) {
	process, err := w.spawn("backfill-"+j.name, nil, "backfill", "run", "--job", j.name)
	if err != nil {
		return 0, err
	}
	j.run.Store(process)
	defer context.AfterFunc(ctx, process.Kill)()
	return process.Wait(), nil
}

// repeatBackfill lets a run fail while things are broken. The next must mend that.
func (w *world) repeatBackfill(ctx context.Context, j *job) error {
	for {
		status, err := w.backfill(ctx, j)
		switch {
		case err != nil:
			return err
		case status == 0:
			w.report.load.add("backfill runs completed", 1)
		case status == 1:
			w.report.effects.add("backfill runs failed", 1)
		case status != -1:
			return fmt.Errorf("the %s backfill exited with status %d", j.name, status)
		}
		if !sleep(ctx, 2*time.Second) {
			return nil
		}
	}
}

// completeBackfills runs each job to its end. It is for when nothing is broken.
func (w *world) completeBackfills(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	var running errgroup.Group
	for _, j := range w.jobs {
		running.Go(func() error {
			status, err := w.backfill(ctx, j)
			if err == nil && status != 0 {
				err = fmt.Errorf("with all faults healed, the %s backfill exited with status %d", j.name, status)
			}
			return err
		})
	}
	return running.Wait()
}

// recoverFromRollback does what the manual says after Redis has gone back. The jobs
// run last, since only a run that begins after every consumer has noticed ends their caveat.
func (w *world) recoverFromRollback(ctx context.Context) error {
	if err := w.catchUp(ctx); err != nil {
		return err
	}
	return w.completeBackfills(ctx)
}
