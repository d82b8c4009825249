package sqldb

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// location is a DSN taken apart. No error about one quotes it, since a password that is
// in the wrong place cannot be told from the rest.
type location struct {
	kind           Kind
	user, password string
	host           string // with the port, if one is given
	database       string // for SQLite, the file
	options        url.Values
}

var kinds = map[string]Kind{
	"sqlite": SQLite, "mysql": MySQL, "mariadb": MySQL, "postgres": Postgres, "postgresql": Postgres,
}

const hostPort = `(?:[\pL\pN._-]+|\[[0-9A-Fa-f:.]+\])(?::\d{1,5})?`

// afterLogin matches hosts/database?options.
var afterLogin = regexp.MustCompile(`^(` + hostPort + `(?:,` + hostPort + `)*)?/([^/@?#]+)(?:\?(.*))?$`)

// parse does not use url.Parse, which refuses or misreads a password that holds / ? # or %,
// and quotes it in the error.
func parse(dsn string) (location, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(dsn), "://")
	kind, known := kinds[strings.ToLower(scheme)]
	if !known || rest == "" {
		return location{}, errors.New("must be sqlite:///path/file.db, mysql://user:password@host:3306/database or postgres://user:password@host:5432/database")
	}
	if kind == SQLite {
		return location{kind: kind, database: rest}, nil
	}
	login, parts, err := splitLogin(rest)
	if err != nil {
		return location{}, err
	}
	options, err := url.ParseQuery(parts[3])
	if err != nil {
		return location{}, errors.New("the options after ? must be name=value pairs joined by &")
	}
	user, password, _ := strings.Cut(login, ":")
	return location{kind, unescape(user), unescape(password), parts[1], unescape(parts[2]), options}, nil
}

// splitLogin finds the one @, if any, that is followed by a host and a database.
func splitLogin(rest string) (login string, parts []string, err error) {
	parts = afterLogin.FindStringSubmatch(rest)
	for i, c := range rest {
		if c != '@' {
			continue
		}
		if found := afterLogin.FindStringSubmatch(rest[i+1:]); found != nil {
			if parts != nil {
				return "", nil, errors.New("it is unclear where the password ends; in it and in options, write @ as %40 and / as %2F")
			}
			login, parts = rest[:i], found
		}
	}
	if parts == nil {
		return "", nil, errors.New("must go on after :// as user:password@host:port/database, where only the host and the database are required")
	}
	return login, parts, nil
}

// unescape decodes percent-encoding. Text that is not valid as such was pasted as it is.
func unescape(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil {
		return decoded
	}
	return text
}
