package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// The driver sends any option that it does not know to the server as a SET statement, and
// others, such as parseTime and loc, would change what a time means.
var mysqlOptions = []string{
	"tls", "socket", "charset", "collation", "compress", "timeout", "readTimeout", "writeTimeout", "allowCleartextPasswords",
}

func mysqlConfig(at location) (*mysql.Config, error) {
	for name := range at.options {
		if !slices.Contains(mysqlOptions, name) {
			return nil, fmt.Errorf("has an option after ? that is not allowed; MySQL takes %s", strings.Join(mysqlOptions, ", "))
		}
	}
	options := maps.Clone(at.options)
	options.Del("socket")
	// The driver does not decode the commas of a list of character sets.
	config, err := mysql.ParseDSN("/?" + strings.ReplaceAll(options.Encode(), "%2C", ","))
	if err != nil {
		return nil, fmt.Errorf("an option after ?: %w", err)
	}
	config.User, config.Passwd, config.DBName = at.user, at.password, at.database
	config.Net, config.Addr = "tcp", at.host
	config.TLS = nil // it holds the default host's name; NewConnector makes it again
	if socket := at.options.Get("socket"); socket != "" {
		config.Net, config.Addr = "unix", socket
	} else if at.host == "" || strings.Contains(at.host, ",") {
		return nil, errors.New("needs one host, or the option socket")
	}
	if config.Timeout == 0 {
		config.Timeout = connectTimeout
	}
	config.Params = map[string]string{"time_zone": "'+00:00'"}
	config.Logger = slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug)
	return config, nil
}

func openMySQL(at location) (*sql.DB, error) {
	config, err := mysqlConfig(at)
	if err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(readOnly{connector}), nil
}

// readOnly uses a statement because MySQL and MariaDB name the variable differently.
type readOnly struct{ driver.Connector }

func (r readOnly) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := r.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := conn.(driver.ExecerContext).ExecContext(ctx, "SET SESSION TRANSACTION READ ONLY", nil); err != nil {
		return nil, errors.Join(fmt.Errorf("make the session read-only: %w", err), conn.Close())
	}
	return conn, nil
}
