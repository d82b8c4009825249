package e2e

import (
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// capturedTable is a table of readings on a server that logs its changes.
type capturedTable struct {
	testenv.Database
	t         *testing.T
	random    *rand.Rand
	connector []string
}

func newCapturedTable(t *testing.T, kind string) *capturedTable {
	table := &capturedTable{t: t, random: rand.New(rand.NewPCG(14, 5))}
	start, args, timeType := local.StartMariaDB, []string{"--log-bin=log", "--server-id=1", "--binlog-format=ROW"}, "DATETIME(3)"
	table.connector = []string{"connector.class=io.debezium.connector.mariadb.MariaDbConnector", "database.server.id=2", "include.schema.changes=false",
		"schema.history.internal=io.debezium.relational.history.MemorySchemaHistory", "database.include.list=meters"}
	if kind == "postgres" {
		start, args, timeType = local.StartPostgres, []string{"--wal_level=logical"}, "timestamp"
		table.connector = []string{"connector.class=io.debezium.connector.postgresql.PostgresConnector", "plugin.name=pgoutput", "database.dbname=meters"}
	}
	server, err := start(args...)
	noError(t, err)
	t.Cleanup(server.Close)
	table.DSN, err = local.CreateDatabase(t.Context(), server.DSN, "meters")
	noError(t, err)
	table.DB, err = local.Open(table.DSN)
	noError(t, err)
	t.Cleanup(func() { _ = table.DB.Close() })
	address, err := url.Parse(table.DSN)
	noError(t, err)
	password, _ := address.User.Password()
	table.connector = append(table.connector, "database.hostname="+address.Hostname(), "database.port="+address.Port(),
		"database.user="+address.User.Username(), "database.password="+password)
	table.exec("CREATE TABLE reading (id int PRIMARY KEY, site varchar(20) NOT NULL, read_at %s NOT NULL, kwh decimal(12,3), UNIQUE (site, read_at))", timeType)
	if kind == "postgres" {
		table.exec("ALTER TABLE reading REPLICA IDENTITY FULL")
	}
	return table
}

func (c *capturedTable) exec(format string, args ...any) {
	c.t.Helper()
	_, err := c.DB.Exec(fmt.Sprintf(format, args...))
	noError(c.t, err)
}

// change inserts a row for each ID, and after each updates, moves or deletes an earlier one.
func (c *capturedTable) change(firstID, lastID int) {
	at := func(minutes int) string {
		return time.Date(2025, 3, 8, 18, minutes, 0, 5e6, time.UTC).Format("2006-01-02 15:04:05.000")
	}
	value := func() string { return big.NewRat(c.random.Int64N(2e9)-1e9, 1000).FloatString(3) }
	for id := firstID; id <= lastID; id++ {
		c.exec("INSERT INTO reading VALUES (%d, 'S%d', '%s', %s)", id, c.random.IntN(3), at(2*id), value())
		changes := []string{
			"DELETE FROM reading", "UPDATE reading SET kwh = " + value(), "UPDATE reading SET site = 'moved'",
			"UPDATE reading SET read_at = '" + at(2*id+1) + "'", "UPDATE reading SET id = -id",
		}
		c.exec("%s WHERE id = %d", changes[c.random.IntN(len(changes))], 1+c.random.IntN(id))
	}
}

// values returns each row's value, by its site and its time on the clock.
func (c *capturedTable) values() map[string]string {
	rows, err := c.DB.Query("SELECT site, CAST(read_at AS char(23)), kwh FROM reading")
	noError(c.t, err)
	defer func() { _ = rows.Close() }()
	values := map[string]string{}
	for rows.Next() {
		var site, at, kwh string
		noError(c.t, rows.Scan(&site, &at, &kwh))
		values[site+" "+strings.Replace(at, " ", "T", 1)+"+08:00"] = strings.TrimSuffix(strings.TrimRight(kwh, "0"), ".")
	}
	noError(c.t, rows.Err())
	return values
}

func TestDebeziumsOwnEventsLeaveRedisEqualToTheTable(t *testing.T) {
	jars := os.Getenv("TALLYMETER_TEST_DEBEZIUM")
	if jars == "" {
		t.Skip("scripts/debezium/check runs this test")
	}
	for _, kind := range []string{"mariadb", "postgres"} {
		for _, settings := range []string{"converter.schemas.enable=true", "converter.schemas.enable=false decimal.handling.mode=string"} {
			t.Run(kind+" "+settings, func(t *testing.T) {
				table := newCapturedTable(t, kind)
				table.change(1, 50)
				_, s := recipe(t, "Debezium")
				s.Set("timezone=Asia/Shanghai")
				topic, c := inputTopic(t, s), s.Start()
				args := append([]string{"-cp", jars + "/*", "../../scripts/debezium/Capture.java", "name=test", "topic.prefix=db",
					"offset.storage=org.apache.kafka.connect.storage.MemoryOffsetBackingStore"}, table.connector...)
				engine := testenv.StartCmd(t, exec.Command(testenv.Program(t, "java"), append(args, strings.Fields(settings)...)...))
				forwarded := 0
				awaitEqual := func() {
					want := table.values()
					testenv.Eventually(t, func() error {
						lines := strings.Split(engine.Stdout(), "\n")
						for ; forwarded < len(lines)-1; forwarded++ {
							s.Kafka.Produce(t, changeEventRecord(topic, lines[forwarded]))
						}
						if got := storedValues(c); !maps.Equal(got, want) {
							return fmt.Errorf("after %d events, Redis has\n%v\nwant\n%v", forwarded, got, want)
						}
						return nil
					})
				}
				awaitEqual() // the snapshot
				table.change(51, 250)
				awaitEqual()
				c.CatchUp()
				c.Expect("/v1/rejects", "rejects", "[]")
				c.Await("/v1/readings", "caveats", "[]")
				t.Logf("%d events left %d rows", forwarded, len(table.values()))
			})
		}
	}
}

func changeEventRecord(topic, line string) *kgo.Record {
	key, value, _ := strings.Cut(line, "\t")
	record := &kgo.Record{Topic: topic, Key: []byte(key)}
	if value != "" {
		record.Value = []byte(value)
	}
	return record
}

func storedValues(c *apptest.Instance) map[string]string {
	values := map[string]string{}
	for _, series := range c.Get("/v1/readings").Get("series").Array() {
		for _, point := range series.Get("points").Array() {
			values[series.Get("site").Str+" "+point.Get("time").Str] = point.Get("value").Raw
		}
	}
	return values
}
