package e2e

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// The users of docs/security.md.
const writerUser, readerUser = "tallymeter", "tallymeter-reader"

// documentedRules returns a user's ACL rules from the manual, for an app.
func documentedRules(t *testing.T, user, app string) []string {
	t.Helper()
	line := regexp.MustCompile(`(?m)^ACL SETUSER ` + user + ` (.+)$`).FindStringSubmatch(fileText(t, "../../docs/security.md"))
	if line == nil {
		t.Fatalf("docs/security.md has no user %s", user)
	}
	return strings.Fields(strings.NewReplacer("PASSWORD", rightPassword, "~tallymeter:", "~"+app+":").Replace(line[1]))
}

// createUsers gives a server both users, with the additions that the manual's table has for a case.
func createUsers(t *testing.T, s *apptest.Stack, admin *redis.Client, with string) {
	t.Helper()
	var more []string
	if with != "" {
		row := regexp.MustCompile(`(?m)^\| ` + with + ".* \\| `(.+)` \\|$").FindStringSubmatch(fileText(t, "../../docs/security.md"))
		if row == nil {
			t.Fatalf("docs/security.md has no row for %s", with)
		}
		more = strings.Fields(strings.ReplaceAll(row[1], `\`, ""))
	}
	for _, user := range []string{writerUser, readerUser} {
		noError(t, admin.ACLSetUser(t.Context(), user, append(documentedRules(t, user, s.Settings["app"]), more...)...).Err())
	}
	s.Set("redis.username="+writerUser, "redis.password="+rightPassword)
}

// tlsRedis starts a server with a TLS port beside its plain one, and points s at that.
func tlsRedis(t *testing.T, s *apptest.Stack, authority *certificate, authClients string) {
	t.Helper()
	server, addr := newCertificate(t, "redis", authority), testenv.FreeAddr(t)
	s.Redis = testenv.Redis(t, "--tls-port", local.Port(addr), "--tls-auth-clients", authClients,
		"--tls-cert-file", server.file, "--tls-key-file", server.keyFile, "--tls-ca-cert-file", authority.file)
	s.Set("redis.addrs=" + addr)
}

func TestRedisOverTLS(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	authority, impostor := newCertificate(t, "authority", nil), newCertificate(t, "authority", nil)
	s := apptest.NewOn(t, testenv.Kafka(t))
	s.Send(s.Usage, 0, `{"key":"a"}`)
	works := func() {
		t.Helper()
		expectCheckPasses(t, s)
		c := s.Start()
		c.Await("/v1/usage/config/totals", "total", "1")
		c.Stop()
	}
	const badHandshake = "the TLS handshake failed; check redis.tls"

	tlsRedis(t, s, authority, "no")
	expectRefusal(t, s, "if it requires TLS", "--check")
	s.Set(impostor.trusted("redis")...)
	expectRefusal(t, s, badHandshake, "", "--check")
	s.Set(authority.trusted("redis")...)
	works()
	s.Set("redis.addrs=" + s.Redis.Addr)
	expectRefusal(t, s, "redis.tls", "--check")

	// Redis may reset the connection before its alert is read. A start then tries again, and --check gives its hint.
	tlsRedis(t, s, authority, "yes")
	expectRefusal(t, s, badHandshake, "")
	expectRefusal(t, s, "check redis.tls", "--check")
	s.Set(newCertificate(t, "client", impostor).presented("redis")...)
	expectRefusal(t, s, badHandshake, "")
	s.Set(newCertificate(t, "client", authority).presented("redis")...)
	works()
}

func TestRedisRefusalsAreNamed(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	s := apptest.New(t)
	admin := s.Redis.Client()
	createUsers(t, s, admin, "")
	s.Set("redis.password=" + wrongPassword)
	expectRefusal(t, s, "refused redis.username and redis.password", "", "--check", "--api-only")
	s.Set("redis.username="+readerUser, "redis.password="+rightPassword)
	expectRefusal(t, s, "lacks a permission: +type +exists +del", "", "--check")
	reader := redis.NewClient(&redis.Options{Addr: s.Redis.Addr, Username: readerUser, Password: rightPassword})
	t.Cleanup(func() { _ = reader.Close() })
	key := s.Settings["app"] + ":a"
	noError(t, reader.Eval(t.Context(), "return redis.call('ZCARD', KEYS[1])", []string{key}).Err())
	if reader.Eval(t.Context(), "return redis.call('SET', KEYS[1], 1)", []string{key}).Err() == nil {
		t.Error("the reader wrote through a script")
	}

	// If any command that the manual lists is denied, that is noticed at once.
	for _, user := range []string{readerUser, writerUser} {
		s.Set("redis.username=" + user)
		c := app.Consumer{Config: s.Config(), APIOnly: user == readerUser}
		c.Config.Usage.Topics, c.Config.Readings.Topics = nil, nil
		for _, rule := range documentedRules(t, user, c.Config.App) {
			if command, ok := strings.CutPrefix(rule, "+"); ok {
				noError(t, admin.ACLSetUser(t.Context(), user, "-"+command).Err())
				if err := c.Check(t.Context(), io.Discard); err == nil || !regexp.MustCompile(`[+']`+command+`\b`).MatchString(err.Error()) {
					t.Errorf("%s without %s: %v", user, command, err)
				}
				noError(t, admin.ACLSetUser(t.Context(), user, rule).Err())
			}
		}
	}

	// A password that changes later is logged, and waited out.
	c := s.Start()
	c.AwaitLog("joined the group")
	noError(t, admin.ACLSetUser(t.Context(), writerUser, "resetpass", ">"+wrongPassword).Err())
	noError(t, admin.ClientKillByFilter(t.Context(), "USER", writerUser).Err())
	s.Send(s.Usage, 0, `{"key":"a"}`)
	c.AwaitLog("invalid username-password pair")
	noError(t, admin.ACLSetUser(t.Context(), writerUser, ">"+rightPassword).Err())
	c.Await("/v1/usage/config/totals", "total", "1")
	expectNoPassword(t, c)
}

func TestAFlushThatLacksOneCommandWritesNothing(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	const use, reading = `{"key":"a","gauges":{"g":1}}`, `{"site":"S","time":"2024-01-01","value":7}`
	// A consumer stores the settings, and a position and a list of epochs for each partition of both topics.
	const startFields = 1 + 2*2*apptest.Partitions
	// Each of these is sent after other writes of the same script.
	for command, record := range map[string]string{"ZINCRBY": use, "SADD": use, "HINCRBY": use, "LTRIM": "not json", "ZADD": reading} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			s := apptest.New(t, "redis.shards=1")
			admin, topic := s.Redis.Client(), s.Usage
			if record == reading {
				topic = s.Readings
			}
			createUsers(t, s, admin, "")
			c := s.Start()
			ledger := s.Settings["app"] + ":#ledger"
			dump := func() map[string]string {
				all := admin.HGetAll(t.Context(), ledger).Val()
				for _, key := range admin.Keys(t.Context(), "*").Val() {
					all[key] = ""
				}
				return all
			}
			testenv.Eventually(t, func() error {
				if n := admin.HLen(t.Context(), ledger).Val(); n < startFields {
					return fmt.Errorf("the ledger has %d fields, want %d", n, startFields)
				}
				return nil
			})
			before := dump()
			noError(t, admin.ACLSetUser(t.Context(), writerUser, "-"+command).Err())
			s.Send(topic, 0, record)
			c.AwaitLog("may not run " + command)
			if after := dump(); !maps.Equal(before, after) {
				t.Errorf("Redis went from %q to %q", before, after)
			}
			noError(t, admin.ACLSetUser(t.Context(), writerUser, "+"+command).Err())
			c.CatchUp()
			switch record {
			case use:
				c.Expect("/v1/usage/config/totals", "total", "1")
			case reading:
				c.Expect("/v1/readings", "series.0.points.#.value", "[7]")
			default:
				c.Expect("/v1/rejects", "rejects.#", "1")
			}
		})
	}
}

func TestTheDocumentedRedisUsersCanDoEverything(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	t.Run("single", func(t *testing.T) {
		t.Parallel()
		s := apptest.New(t, "redis.db=1")
		admin := s.Redis.Client()
		createUsers(t, s, admin, "`redis.db`")
		useEverything(t, s, admin)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		s, cluster := apptest.NewOn(t, testenv.Kafka(t)), testenv.RedisCluster(t, 3, 0)
		s.Set("redis.mode=cluster", "redis.addrs="+strings.Join(cluster.Addrs, ","))
		var admins []*redis.Client
		for _, addr := range cluster.Addrs {
			admin := redis.NewClient(&redis.Options{Addr: addr})
			t.Cleanup(func() { _ = admin.Close() })
			createUsers(t, s, admin, "Redis Cluster")
			admins = append(admins, admin)
		}
		useEverything(t, s, admins...)
	})
}

// useEverything runs the consumer, the sweep, backfill and every route, and
// then asks the servers whether they denied anything, even in passing.
func useEverything(t *testing.T, s *apptest.Stack, admins ...*redis.Client) {
	day := func(ago int) string { return time.Now().UTC().AddDate(0, 0, -ago).Format(time.DateOnly) }
	db := testenv.SQLite(t)
	exec := func(statement string, args ...any) {
		_, err := db.DB.Exec(statement, args...)
		noError(t, err)
	}
	exec("CREATE TABLE reading (id INTEGER PRIMARY KEY, at TEXT, site TEXT, kwh TEXT)")
	exec("INSERT INTO reading VALUES (1, ?, 'S', '1'), (2, ?, 'S', '2'), (3, ?, 'T', '5')", day(4), day(3), day(3))
	const job = "backfill.jobs.history."
	s.Set(job+"dsn="+db.DSN, job+"table=reading", job+"columns.time=at", job+"columns.site=site", job+"columns.value=kwh")
	backfill := func(args ...string) {
		t.Helper()
		if status := testenv.Start(t, testenv.Build(t, "./cmd/backfill"), append(args, "--config", s.ConfigFile())...).Wait(); status != 0 {
			t.Fatalf("backfill %v exited with status %d", args, status)
		}
	}

	expectCheckPasses(t, s)
	c := s.Start()
	expectPost(t, c, "/v1/usage", `{"counts":{"a":2,"b":1},"gauges":{"g":1}}`, 202)
	expectPost(t, c, "/v1/readings", `[{"site":"S","time":"`+day(1)+`","value":4,"attributes":{"q":"ok"}},
		{"site":"old","time":"`+day(900)+`","value":1}]`, 202)
	s.Send(s.Usage, 0, "not json")
	c.CatchUp()
	backfill("run")
	exec("UPDATE reading SET kwh = '3' WHERE id = 2")
	backfill("verify", "--repair")
	backfill("verify", "--sample", "2")
	backfill("run", "--clear")
	backfill("status")
	c.Stop()

	// A new retention makes the sweep visit every bucket, and drop the old series.
	s.Set("readings.retention_days=400")
	c = s.Start()
	c.Await("/v1/series", "series.#.site", `["S","T"]`)

	s.Set("redis.username=" + readerUser)
	noError(t, app.Consumer{Config: s.Config(), APIOnly: true}.Check(t.Context(), t.Output()))
	span := "from=" + day(4) + "&to=" + day(1)
	for _, instance := range []*apptest.Instance{c, s.StartAPI()} {
		for _, route := range [][3]string{
			{"/v1/usage", "categories", `["config"]`},
			{"/v1/usage/config/totals", "total", "3"},
			{"/v1/usage/config/totals?key=a", "total", "2"},
			{"/v1/usage/config/totals?prefix=b", "total", "1"},
			{"/v1/usage/config/daily?days=2&by=key", "days.#", "2"},
			{"/v1/usage/config/gauges", "gauges.0.value", "1"},
			{"/v1/usage/config/report", "active", "2"},
			{"/v1/series?site_prefix=T", "series.#", "1"},
			{"/v1/readings?site=S", "series.0.points.#.value", "[1,3,4]"},
			{"/v1/readings?site=S&step=all&agg=sum&" + span, "series.0.points.0.value", "8"},
			{"/v1/readings?site=S&step=all&agg=delta", "series.0.points.0.value", "3"},
			{"/v1/readings/latest?site=S", "series.0.points.0.attributes.q", `"ok"`},
			{"/v1/readings/gaps?site=S&" + span, "series.0.gaps.#", "1"},
			{"/v1/status", "caught_up", "true"},
			{"/v1/rejects", "rejects.#", "1"},
			{"/v1/backfills", "jobs.0.cursor", "3"},
			{"/readyz", "status", `"ok"`},
		} {
			instance.Await(route[0], route[1], route[2])
		}
	}
	for _, admin := range admins {
		denials, err := admin.Do(t.Context(), "ACL", "LOG").Slice()
		if err != nil || len(denials) > 0 {
			t.Errorf("Redis denied %v %v", denials, err)
		}
	}
}
