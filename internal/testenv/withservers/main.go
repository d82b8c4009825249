// Command withservers runs a command with Kafka, MariaDB and PostgreSQL up and
// named in its environment, so that all test packages share one start-up.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: scripts/with-servers COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	status, err := run(exec.Command(os.Args[1], os.Args[2:]...))
	if err != nil {
		fmt.Fprintln(os.Stderr, "with-servers:", err)
	}
	os.Exit(status)
}

func run(cmd *exec.Cmd) (status int, err error) {
	if cmd.Err != nil {
		return 1, cmd.Err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)

	var (
		kafka           *local.Kafka
		mysql, postgres *local.Database
		errs            [3]error
		starting        sync.WaitGroup
	)
	starting.Go(func() { kafka, errs[0] = local.StartKafka(local.KafkaConfig{}) })
	starting.Go(func() { mysql, errs[1] = local.StartMariaDB() })
	starting.Go(func() { postgres, errs[2] = local.StartPostgres() })
	starting.Wait()
	for i, server := range []interface{ Close() }{kafka, mysql, postgres} {
		if errs[i] == nil {
			defer server.Close()
		}
	}
	if err := errors.Join(errs[:]...); err != nil {
		return 1, err
	}

	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(),
		"TALLYMETER_TEST_SERVERS=local",
		"TALLYMETER_TEST_KAFKA="+kafka.Addr,
		"TALLYMETER_TEST_MYSQL="+mysql.DSN,
		"TALLYMETER_TEST_POSTGRES="+postgres.DSN)
	process, err := local.Start(cmd)
	if err != nil {
		return 1, err
	}
	for {
		select {
		case sig := <-signals:
			_ = process.Signal(sig) // fails only when it has ended already
		case <-process.Done():
			if status := process.Wait(); status >= 0 {
				return status, nil
			}
			return 1, fmt.Errorf("%s: %s", cmd.Path, cmd.ProcessState)
		}
	}
}
