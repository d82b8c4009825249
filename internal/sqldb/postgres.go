package sqldb

import (
	"database/sql"
	"errors"
	"maps"
	"net/url"
	"strings"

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
	params["default_transaction_read_only"] = "on"
	if params["application_name"] == "" {
		params["application_name"] = "tallymeter"
	}
	return config, nil
}

func openPostgres(at location) (*sql.DB, error) {
	config, err := postgresConfig(at)
	if err != nil {
		return nil, err
	}
	return stdlib.OpenDB(*config), nil
}
