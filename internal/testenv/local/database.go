package local

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
)

// Database is a MariaDB or PostgreSQL server. It never waits for the disk.
type Database struct {
	Addr string
	// DSN is a URL for a user who may do anything.
	DSN string
	// Process is the latest run of the server.
	Process *Process

	dir        string
	command    func() (*exec.Cmd, error)
	stopSignal os.Signal
}

// StartMariaDB starts a new server, with further arguments such as "--innodb-buffer-pool-size=1G".
func StartMariaDB(args ...string) (*Database, error) {
	return startDatabase("mysql", func(d *Database, password string) error {
		common := []string{"--no-defaults", "--datadir=" + filepath.Join(d.dir, "data"), "--tmpdir=" + d.dir,
			"--innodb-log-file-size=32M", "--innodb-flush-log-at-trx-commit=0", "--skip-name-resolve"}
		if os.Geteuid() == 0 {
			common = append(common, "--user=root")
		}
		users := filepath.Join(d.dir, "users.sql")
		d.stopSignal = syscall.SIGTERM
		d.command = func() (*exec.Cmd, error) {
			cmd, err := command("mariadbd", common...)
			if err == nil {
				cmd.Args = append(cmd.Args, "--bind-address=127.0.0.1", "--port="+Port(d.Addr), "--init-file="+users,
					"--socket="+filepath.Join(d.dir, "socket"), "--character-set-server=utf8mb4", "--max-connections=500")
				cmd.Args = append(cmd.Args, args...)
			}
			return cmd, err
		}
		grant := "GRANT ALL ON *.* TO tallymeter@'%' IDENTIFIED BY '" + password + "' WITH GRANT OPTION;\n"
		if err := os.WriteFile(users, []byte(grant), 0o600); err != nil {
			return err
		}
		install, err := command("mariadb-install-db", append(common, "--skip-test-db")...)
		if err == nil {
			_, err = run(install)
		}
		return err
	})
}

// StartPostgres starts a new server, with further arguments such as "--shared_buffers=1GB".
func StartPostgres(args ...string) (*Database, error) {
	return startDatabase("postgres", func(d *Database, password string) error {
		// PostgreSQL refuses to run as root.
		unprivileged := func(name string, args ...string) (*exec.Cmd, error) {
			cmd, err := command(name, append([]string{"-D", filepath.Join(d.dir, "data")}, args...)...)
			if err != nil {
				return nil, err
			}
			return cmd, dropRoot(cmd, d.dir)
		}
		d.stopSignal = syscall.SIGINT // SIGTERM would wait for the clients
		d.command = func() (*exec.Cmd, error) {
			return unprivileged("postgres", append([]string{"-h", "127.0.0.1", "-p", Port(d.Addr),
				"--unix_socket_directories=", "--fsync=off", "--max_connections=300"}, args...)...)
		}
		passwordFile := filepath.Join(d.dir, "password")
		if err := os.WriteFile(passwordFile, []byte(password), 0o644); err != nil {
			return err
		}
		install, err := unprivileged("initdb", "--no-sync", "--no-locale", "--encoding=UTF8",
			"--username=tallymeter", "--auth=scram-sha-256", "--pwfile="+passwordFile)
		if err == nil {
			_, err = run(install)
		}
		return err
	})
}

func command(name string, args ...string) (*exec.Cmd, error) {
	path, err := Program(name)
	if err != nil {
		return nil, err
	}
	return exec.Command(path, args...), nil
}

// startDatabase relies on both servers having a database named like their URL scheme.
func startDatabase(scheme string, install func(d *Database, password string) error) (*Database, error) {
	d := &Database{}
	err := fillAddrs(&d.Addr)
	if err != nil {
		return nil, err
	}
	if d.dir, err = os.MkdirTemp("", "tallymeter-"+scheme+"-"); err != nil {
		return nil, err
	}
	password := rand.Text()
	d.DSN = fmt.Sprintf("%s://tallymeter:%s@%s/%s", scheme, password, d.Addr, scheme)
	if err = install(d, password); err == nil {
		err = d.Start()
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Start starts a stopped server again, on the same data and port.
func (d *Database) Start() error {
	cmd, err := d.command()
	if err != nil {
		return err
	}
	process, err := serve(cmd, func(ctx context.Context) error { return ExecOnce(ctx, d.DSN, "SELECT 1") })
	if err == nil {
		d.Process = process
	}
	return err
}

// Stop shuts the server down in good order, cutting off its clients.
func (d *Database) Stop() { d.Process.stop(d.stopSignal) }

// Close ends the server and removes its data.
func (d *Database) Close() {
	if d.Process != nil {
		d.Stop() // killed, PostgreSQL would leave shared memory behind
	}
	_ = os.RemoveAll(d.dir)
}

// Open opens a mysql:// or postgres:// URL. On both, one Exec may hold several statements.
func Open(dsn string) (*sql.DB, error) {
	u, err := url.Parse(dsn)
	if err != nil {
		return nil, errors.New("the database's DSN is not a URL")
	}
	if u.Scheme != "mysql" {
		return sql.Open("pgx", dsn)
	}
	config := mysql.NewConfig()
	config.Net, config.Addr, config.DBName = "tcp", u.Host, strings.TrimPrefix(u.Path, "/")
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	config.MultiStatements = true
	return sql.Open("mysql", config.FormatDSN())
}

// ExecOnce runs a statement on a connection of its own.
func ExecOnce(ctx context.Context, dsn, statement string) error {
	db, err := Open(dsn)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement)
	return errors.Join(err, db.Close())
}

// CreateDatabase creates a database, whose name must need no quoting, on the
// server at dsn, and returns its URL.
func CreateDatabase(ctx context.Context, dsn, name string) (string, error) {
	if err := ExecOnce(ctx, dsn, "CREATE DATABASE "+name); err != nil {
		return "", err
	}
	u, _ := url.Parse(dsn) // ExecOnce has parsed it
	u.Path = "/" + name
	return u.String(), nil
}
