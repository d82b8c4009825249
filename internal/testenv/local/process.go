// Package local runs real servers as child processes on loopback, for tests,
// benchmarks and fault runs. Each keeps its data in a temporary folder, which
// Close removes. scripts/install-servers installs the programs.
package local

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"
)

// Process is a running program whose output is kept.
type Process struct {
	cmd            *exec.Cmd
	done           chan struct{}
	output, stdout lockedBuffer
}

// Start runs cmd. On Linux it is killed if this process dies first. Output is
// kept unless cmd already sends it elsewhere.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = io.MultiWriter(&p.output, &p.stdout)
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	cmd.WaitDelay = time.Second // a grandchild may hold the pipes open
	dieWithParent(cmd)
	started := make(chan error)
	go func() {
		// Linux takes the starting thread for the parent, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the outcome is in ProcessState
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", cmd.Path, err)
	}
	return p, nil
}

// Pid is the process's ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends sig to the process.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the end and returns the exit status, or -1 if a signal ended it.
func (p *Process) Wait() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process at once, if it still runs, and waits for that.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only when it has ended already
	<-p.done
}

// Output is what the process has written so far to both standard output and error.
func (p *Process) Output() string { return p.output.String() }

// Stdout is what the process has written so far to standard output alone.
func (p *Process) Stdout() string { return p.stdout.String() }

// stop asks the process to end with sig, and kills it if it does not.
func (p *Process) stop(sig os.Signal) {
	if p.Signal(sig) == nil {
		select {
		case <-p.done:
		case <-time.After(time.Minute):
		}
	}
	p.Kill()
}

// serve starts a server and waits until ready succeeds. An error carries the
// server's output, since that is where the cause is.
func serve(cmd *exec.Cmd, ready func(context.Context) error) (*Process, error) {
	p, err := Start(cmd)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		<-p.done
		cancel()
	}()
	if err := Await(ctx, ready); err != nil {
		p.Kill()
		return nil, fmt.Errorf("%s did not come up: %w\n%s", cmd.Path, err, p.Output())
	}
	return p, nil
}

// Await retries ready until it succeeds, ctx ends or three minutes pass, and
// returns its last error.
func Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

// run runs cmd to its end and returns its standard output.
func run(cmd *exec.Cmd) (string, error) {
	p, err := Start(cmd)
	if err != nil {
		return "", err
	}
	if status := p.Wait(); status != 0 {
		return "", fmt.Errorf("%s exited with status %d:\n%s", cmd.Path, status, p.Output())
	}
	return p.Stdout(), nil
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
