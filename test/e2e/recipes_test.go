package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// recipe returns the sample of a recipe in docs/inputs.md, and an app with its configuration.
func recipe(t *testing.T, heading string) (sample string, s *apptest.Stack) {
	_, section, _ := strings.Cut(fileText(t, "../../docs/inputs.md"), "### "+heading+"\n")
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(section, 2)
	s = apptest.New(t)
	s.YAML = blocks[1][1]
	return blocks[0][1], s
}

func replaceSetting(s *apptest.Stack, key, value string) {
	s.YAML = regexp.MustCompile(" "+key+": .*").ReplaceAllLiteralString(s.YAML, " "+key+": "+value)
}

// inputTopic creates the topic of a recipe's input.
func inputTopic(t *testing.T, s *apptest.Stack) string {
	topic := s.Kafka.CreateTopic(t, 1)
	replaceSetting(s, "topics", "["+topic+"]")
	return topic
}

func expectBackfill(t *testing.T, s *apptest.Stack, args ...string) {
	t.Helper()
	if code, output := runProgram(t, testenv.Build(t, "./cmd/backfill"), append(args, "--config", s.ConfigFile())...); code != 0 {
		t.Fatalf("backfill %q exits with %d: %s", args, code, output)
	}
}

func TestTheRecipeForAUtilitysExport(t *testing.T) {
	t.Parallel()
	sample, s := recipe(t, "A utility's export")
	dir := t.TempDir()
	noError(t, os.WriteFile(filepath.Join(dir, "october.csv"), []byte(sample), 0o600))
	replaceSetting(s, "file", dir+"/*.csv")
	expectBackfill(t, s)
	s.StartAPI().Expect("/v1/consumption?from=2023-10-22T06:45:00&to=2023-10-22T07:15:00", "[rows.#.[site,value,unit,status],caveats]",
		`[[["541448800000000001",0.423,"kWh","complete"]],[]]`)
}

func TestTheRecipeForTelegraf(t *testing.T) {
	t.Parallel()
	sample, s := recipe(t, "Telegraf")
	single := strings.Replace(gjson.Get(sample, "metrics.0").Raw, `"a"`, `"b"`, 1)
	s.Send(inputTopic(t, s), 0, sample, single, gjson.Get(sample, "metrics.1").Raw)
	c := s.Start()
	expectPost(t, c, "/v1/readings?input=telegraf", strings.Replace(sample, `"a"`, `"c"`, 1), http.StatusAccepted)
	c.CatchUp()
	const points = `[{"time":"2024-11-02T10:00:00Z","values":{"kwh":1.5},"attributes":{"state":"ok"}}]`
	c.Expect("/v1/readings", "[series.#.meter,series.#.points,caveats]", `[["a","b","c"],[`+points+","+points+","+points+`],[]]`)
	c.Expect("/v1/status", "[filtered,rejected]", "[2,{}]")
}

func TestTheRecipeForChirpStack(t *testing.T) {
	t.Parallel()
	sample, s := recipe(t, "ChirpStack")
	join := `{"time":"2024-11-02T09:00:00Z","deviceInfo":{"deviceProfileName":"water-v2","deviceName":"S1"},"devAddr":"00189440"}`
	s.Send(inputTopic(t, s), 0, join, sample, strings.Replace(sample, "water-v2", "door", 1))
	c := s.Start()
	expectPost(t, c, "/v1/readings?input=lora&event=join", join, http.StatusAccepted)
	c.CatchUp()
	c.Expect("/v1/readings", "[series.#.[site,meter,points],caveats]", `[[["S1","water",[{"time":"2024-11-02T10:00:00.123Z","value":381.502}]]],[]]`)
}

func TestTheRecipeForDebezium(t *testing.T) {
	t.Parallel()
	sample, s := recipe(t, "Debezium")
	topic := inputTopic(t, s)
	s.Send(topic, 0, sample)
	c := s.Start()
	c.Await("/v1/readings", "[series.#.points,caveats]", `[[[{"time":"2025-03-08T10:00:00Z","value":8.5}]],[]]`)
	s.Send(topic, 0, `{"op":"d","after":null,"before":`+gjson.Get(sample, "after").Raw+`}`)
	c.Await("/v1/readings", "[series.#.points,caveats]", `[[[]],[]]`)
}

func TestTheRecipeForThingsBoard(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	sample, s := recipe(t, "A ThingsBoard table")
	_, err := db.DB.Exec(sample)
	noError(t, err)
	replaceSetting(s, "dsn", db.DSN)
	expectBackfill(t, s)
	expectBackfill(t, s, "verify", "--extra")
	s.StartAPI().Expect("/v1/readings", "[series.#.[site,meter,points.#.value],caveats]", `[[["784f394c-42b6-435a-983c-b7beff2784f9","energy",[15.25,16]]],[]]`)
}

func TestCheckShowsWhatAnInputsMessagesBecome(t *testing.T) {
	t.Parallel()
	sample, s := recipe(t, "Telegraf")
	s.Send(inputTopic(t, s), 0, sample)
	check := func(wantCode int, says ...string) {
		t.Helper()
		code, output := runProgram(t, testenv.Build(t, "./cmd/consumer"), "--check", "--config", s.ConfigFile())
		for _, text := range says {
			if code != wantCode || !strings.Contains(output, text) {
				t.Errorf("want status %d and %q, got %d and\n%s", wantCode, text, code, output)
			}
		}
	}
	check(0, `"values":{"kwh":1.5}`, "Records: 1, from 2024-11-02T10:00:00Z", "Filtered: 1")
	replaceSetting(s, "each", "metric")
	check(1, "Rejected: 1", "check each")
}

func TestTheRecordsOfOneMessageAreJudgedApartAndCountOnce(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "readings.keep=all")
	letters := s.Kafka.CreateTopic(t, 1)
	s.Set("kafka.dead_letter_topic=" + letters)
	const bad = `{"key":"b","count":-1}`
	s.Send(s.Usage, 0, `[{"key":"a"},`+bad+`,{"key":"a","count":2}]`, "{\"key\":\"a\"}\r\n{\"key\":\"c\"}\r\n")
	s.Send(s.Readings, 0, `[{"site":"S","time":"2024-01-01","value":7},{"site":"S","time":"2024-01-01","value":3}]`)
	c := s.Start()
	for range 2 {
		c.CatchUp()
		c.Await("/v1/usage/config/totals", "[keys.#.[key,count],caveats.#.code]", `[[["a",4],["c",1]],["records_rejected"]]`)
		c.Await("/v1/readings", "series.0.points.#.value", "[3]")
		c.Expect("/v1/status", "rejected", `{"bad_value":1}`)
		noError(t, s.Redis.Client().FlushAll(t.Context()).Err())
	}
	if letter := readAll(t, s.Kafka, letters, 0)[0]; string(letter.Value) != "["+bad+"]" {
		t.Errorf("the dead letter is %s", letter.Value)
	}
}
