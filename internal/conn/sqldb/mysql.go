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
	"sync"

	"github.com/go-sql-driver/mysql"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// mysqlOptions are the options that a DSN may have.
// The driver sends any option that it does not know to the server as a SET statement, and
// others, such as parseTime and loc, would change what a time means.
var mysqlOptions = []string{
	"tls", "ssl-ca", "ssl-cert", "ssl-key", "socket", "charset", "collation", "compress", "timeout", "readTimeout", "writeTimeout",
	"allowCleartextPasswords",
}

func mysqlConfig(at location) (*mysql.Config, error) {
	for name := range at.options {
		if !slices.Contains(mysqlOptions, name) {
			return nil, fmt.Errorf("has an option after ? that is not allowed; MySQL takes %s", strings.Join(mysqlOptions, ", "))
		}
	}
	options := maps.Clone(at.options)
	for _, own := range []string{"socket", "ssl-ca", "ssl-cert", "ssl-key"} {
		options.Del(own)
	}
	if mode := options.Get("tls"); mysqlTLS(at).Enabled && mode != "" && mode != "true" {
		return nil, errors.New("the options ssl-ca, ssl-cert and ssl-key verify the server, so tls must be true or left out")
	}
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

// mysqlTLS takes the names of its options from MySQL's own client.
func mysqlTLS(at location) setting.TLS {
	files := setting.TLS{CAFile: at.options.Get("ssl-ca"), CertFile: at.options.Get("ssl-cert"), KeyFile: at.options.Get("ssl-key")}
	files.Enabled = files != setting.TLS{}
	return files
}

func openMySQL(at location) (*sql.DB, error) {
	config, err := mysqlConfig(at)
	if err != nil {
		return nil, err
	}
	if config.TLS, err = mysqlTLS(at).Config(); err != nil {
		names := strings.NewReplacer("tls.ca_file", "ssl-ca", "tls.cert_file", "ssl-cert", "tls.key_file", "ssl-key", "cert_file", "ssl-cert", "key_file", "ssl-key")
		return nil, errors.New("the option " + names.Replace(err.Error()))
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(readOnly{connector}), nil
}

// readOnly makes each new session read-only. It uses a statement because MySQL and MariaDB
// name the variable differently. A server that refuses it, as TiDB does, is read without it.
type readOnly struct{ driver.Connector }

// writableWarning is given once, since a catalog connects again at each refresh.
var writableWarning sync.Once

func (r readOnly) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := r.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	_, err = conn.(driver.ExecerContext).ExecContext(ctx, "SET SESSION TRANSACTION READ ONLY", nil)
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok {
		writableWarning.Do(func() {
			slog.Warn("the database has no read-only sessions, so only the user's rights keep your own SQL from writing", "error", refusal)
		})
	} else if err != nil {
		return nil, errors.Join(fmt.Errorf("make the session read-only: %w", err), conn.Close())
	}
	return conn, nil
}
