package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

func postgresConfig(at location) (*pgx.ConnConfig, error) {
	// libpq's URLs have no + for a space.
	query := strings.ReplaceAll(at.options.Encode(), "+", "%20")
	address := url.URL{Scheme: "postgres", Host: at.host, Path: "/" + at.database, RawQuery: query}
	if at.user != "" {
		address.User = url.User(at.user)
	}
	config, err := pgx.ParseConfig(address.String())
	if err != nil {
		// The message begins with the URL in backquotes, and an option may be a password.
		_, reason, _ := strings.Cut(err.Error(), "`: ")
		return nil, errors.New("PostgreSQL's options: " + reason)
	}
	if at.password != "" {
		config.Password = at.password
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	params := config.RuntimeParams
	maps.DeleteFunc(params, func(name, _ string) bool { return strings.EqualFold(name, "timezone") })
	params["timezone"] = "UTC"
	if !at.options.Has("default_query_exec_mode") {
		// A named statement would stay on the server's connection, which a pooler gives to the next client.
		config.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec
	}
	return config, takeClientOptions(config)
}

// takeClientOptions applies the options of libpq that pgx does not know. It
// would send them to the server as settings, and the server would refuse them.
func takeClientOptions(config *pgx.ConnConfig) (err error) {
	params := config.RuntimeParams
	take := func(name string) string {
		defer delete(params, name)
		return params[name]
	}
	number := func(name, otherwise string) int {
		n, wrong := strconv.ParseUint(cmp.Or(take(name), otherwise), 10, 15)
		if wrong != nil {
			err = fmt.Errorf("the option %s must be a whole number from 0 to 32767", name)
		}
		return int(n)
	}
	dialer := &net.Dialer{Timeout: config.ConnectTimeout, KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   number("keepalives", "1") != 0,
		Idle:     time.Duration(number("keepalives_idle", "0")) * time.Second,
		Interval: time.Duration(number("keepalives_interval", "0")) * time.Second,
		Count:    number("keepalives_count", "0"),
	}}
	config.DialFunc = dialer.DialContext
	params["application_name"] = cmp.Or(params["application_name"], take("fallback_application_name"), "tallymeter")
	take("sslcompression") // servers no longer offer it
	if mode := take("gssencmode"); mode != "" && mode != "disable" && mode != "prefer" {
		return errors.New("the option gssencmode must be disable or prefer, since GSSAPI encryption is not supported: use sslmode")
	}
	return err
}

func openPostgres(at location) (*sql.DB, error) {
	config, err := postgresConfig(at)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(postgresConnector{stdlib.GetConnector(*config)}), nil
}

type postgresConnector struct{ driver.Connector }

func (c postgresConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return postgresConn{conn.(*stdlib.Conn)}, nil
}

// postgresConn runs each statement in a read-only transaction of its own. It
// cannot make the session read-only: PgBouncer refuses that setting at start-up,
// and after a SET it would pass the read-only session on to other clients.
type postgresConn struct{ *stdlib.Conn }

func (c postgresConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	tx, err := c.BeginTx(ctx, driver.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	rows, err := c.Conn.QueryContext(ctx, query, args)
	if err != nil {
		_ = tx.Rollback() // if this fails, pgx closes the connection
		return nil, err
	}
	return postgresRows{rows.(*stdlib.Rows), tx}, nil
}

func (c postgresConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	rows, err := c.QueryContext(ctx, query, args)
	if err != nil {
		return nil, err
	}
	return driver.ResultNoRows, rows.Close()
}

type postgresRows struct {
	*stdlib.Rows
	tx driver.Tx
}

func (r postgresRows) Close() error {
	err := r.Rows.Close()
	_ = r.tx.Rollback() // if this fails, pgx closes the connection
	return err
}
