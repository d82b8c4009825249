package local

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// pgBouncerConfig gives all clients one server connection, so that whatever a
// client leaves on it meets the next.
const pgBouncerConfig = `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
default_pool_size = 1
`

// StartPgBouncer starts a PgBouncer with transaction pooling in front of the
// PostgreSQL database at dsn. The result's DSN reaches that database through it.
func StartPgBouncer(dsn string) (*Database, error) {
	server, err := url.Parse(dsn)
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(server.Host)
	if err != nil {
		return nil, err
	}
	return startDatabase("pgbouncer", func(d *Database, _ string) error {
		config, users := filepath.Join(d.dir, "pgbouncer.ini"), filepath.Join(d.dir, "users")
		d.DSN, d.stopSignal = strings.Replace(dsn, server.Host, d.Addr, 1), syscall.SIGQUIT
		d.command = func() (*exec.Cmd, error) {
			cmd, err := command("pgbouncer", config)
			if err != nil {
				return nil, err
			}
			return cmd, dropRoot(cmd, d.dir)
		}
		password, _ := server.User.Password()
		if err := os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", server.User.Username(), password), 0o644); err != nil {
			return err
		}
		return os.WriteFile(config, fmt.Appendf(nil, pgBouncerConfig, host, port, Port(d.Addr), users), 0o644)
	})
}
