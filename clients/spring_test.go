package clients_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// storedKeys lists every stored key by category, and whether the application example.Shop reads it.
var storedKeys = map[string]map[string]bool{
	"apollo": {
		"shop:application:pool.maxSize":       true, // bound as max-size
		"shop:application:pool.weights.Big":   true, // an entry of a map
		"shop:application:retryCount":         true, // asked for as ${retry-count}
		"shop:application:db.url":             true,
		"shop:application:db.host":            true, // only inside db.url
		"shop:application:feature.giftWrap":   true, // in @ConditionalOnProperty
		"shop:application:logging.level.demo": true,
		"shop:application:tallymeter.brokers": true,
		"shop:application:watched":            true, // by a change listener
		"shop:application:drain.seconds":      true, // at shutdown
		"shop:application:pool.weights.late":  true, // added to the map while the application runs
		"shop:team.common:shared.limit":       true, // through Apollo's own API
		"shop:menu.json:content":              true,
		"shop:application:pool.minSize":       false,
		"shop:application:dead.everywhere":    false,
		"shop:application:db.port":            false, // only inside a value that nothing reads
		"shop:application:dead.late":          false,
		"shop:team.common:shared.dead":        false,
		"shop:never.loaded:db.url":            false,
	},
	"apollo-public": {"team.common:shared.limit": true, "team.common:shared.dead": false, "menu.json:content": true},
	"nacos":         {"prod:DEFAULT_GROUP:shop.yaml": true, "prod:RULES:rules.json": true, "prod:RULES:dead.json": false},
	"nacos-properties": {
		"prod:DEFAULT_GROUP:shop.yaml:pageSize": true,
		"prod:DEFAULT_GROUP:shop.yaml:deadSize": false,
	},
	"config": {
		"spring.application.name": true,
		"spring.config.import":    true, // read while the files are still being loaded
		"overrides":               true, // only inside that import
		"spring.main.banner-mode": true,
		"pool.maxSize":            true, // the fallback for Apollo's value
		"retry_count":             true,
		"db.url":                  true,
		"pool.hosts[0]":           true,
		"pool.hosts[1]":           true,
		"read.directly":           true,
		"legacy.mode":             true, // from @PropertySource
		"pool.deadSize":           false,
		"dead.everywhere":         false,
		"dead.inside":             false,
		"legacy.dead":             false,
	},
}

func TestSpringReportsExactlyTheKeysThatItReads(t *testing.T) {
	testenv.RequireReal(t)
	stack := apptest.New(t)
	for category, keys := range storedKeys {
		stack.Set("usage.catalogs." + category + ".files=" + catalogOf(t, category, keys))
	}
	server := stack.Start()
	apollo := startApollo(t, map[string]map[string]string{
		"application": {
			"pool.maxSize": "20", "pool.minSize": "2", "pool.weights.Big": "9", "retryCount": "3",
			"db.url": "//${db.host}", "db.host": "db1", "db.port": "5432", "dead.everywhere": "${db.port}",
			"feature.giftWrap": "true", "logging.level.demo": "debug", "watched": "1", "drain.seconds": "1",
			"tallymeter.brokers": strings.Join(stack.Kafka.Brokers, ","),
		},
		"team.common":  {"shared.limit": "1", "shared.dead": "1"},
		"menu.json":    {"content": "{}"},
		"never.loaded": {"db.url": "1"},
	})
	nacos := nacosService{
		"prod:DEFAULT_GROUP:shop.yaml": "pageSize: 50\n---\ndeadSize: 1\n",
		"prod:RULES:rules.json":        "{}",
		"prod:RULES:dead.json":         "{}",
	}.start(t)

	shop := startShop(t, springJars(t),
		"app.id=shop", "apollo.meta="+apollo.url, "apollo.config-service="+apollo.url, "apollo.cache-dir="+t.TempDir(),
		"apollo.bootstrap.enabled=true", "apollo.bootstrap.eagerLoad.enabled=true", "apollo.readTimeout=60000",
		"spring.cloud.nacos.config.server-addr="+nacos, "spring.nacos.config.server-addr="+nacos, "nacos.server.grpc.port.offset=0",
		"spring.cloud.nacos.config.namespace=prod", "spring.cloud.nacos.config.timeout=60000", "spring.config.import=nacos:shop.yaml",
		"nacos.remote.client.grpc.server.check.timeout=60000",
		"tallymeter.topic="+stack.Usage, "tallymeter.env=prod", "tallymeter.interval=200ms", "tallymeter.timeout=60s")
	shop.awaitLine(t, "read Pool[maxSize=20, hosts=[a, b], weights={Big=9}] 3 //db1 old 50 true")
	apollo.publish("dead.late", "1")
	apollo.publish("pool.weights.late", "1")
	server.Await("/v1/usage/apollo/report?q=pool.weights.late", "keys.0.state", `"active"`)
	shop.stop(t)

	server.CatchUp()
	for category, keys := range storedKeys {
		got := map[string]bool{}
		for _, query := range []string{"", "&state=unlisted"} {
			for _, row := range server.Get("/v1/usage/" + category + "/report?limit=0" + query).Get("keys").Array() {
				got[row.Get("key").Str] = row.Get("state").Str == "active"
			}
		}
		wantEqual(t, "being active in "+category, got, keys)
	}
	// A key that was bound at start-up is held, so it is in the same record as the one read at shutdown.
	awaitRecord(t, stack, `"shop:application:drain.seconds"`, `"shop:application:retryCount":0`, `"service":"shop"`, `"env":"prod"`)
}

func TestSpringStartsAndExitsWhileKafkaIsDown(t *testing.T) {
	testenv.RequireReal(t)
	// This application has neither Apollo nor Nacos. It would outlast the test if it waited for Kafka.
	jars := springJarsWithout(t, "apollo|alibaba|spring-cloud")
	shop := startShop(t, jars, "tallymeter.brokers="+testenv.FreeAddr(t), "tallymeter.interval=10ms", "tallymeter.timeout=1h")
	shop.awaitLine(t, "read Pool[maxSize=1, hosts=[a, b], weights=null] 1 local old 0 false")
	shop.stop(t)
	shop.awaitLine(t, "last counts are not sent, because Kafka is down")
}

// catalogOf returns the pattern of a category's catalog. For files, that is the application's own.
func catalogOf(t *testing.T, category string, keys map[string]bool) string {
	path, err := filepath.Abs("spring/src/test/resources/*")
	if category != "config" {
		text := "key\n"
		for key := range keys {
			text += key + "\n"
		}
		path = filepath.Join(t.TempDir(), "keys.csv")
		err = os.WriteFile(path, []byte(text), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func springJars(t *testing.T) []string {
	build(t)
	jars, err := os.ReadFile("spring/target/classpath")
	if err != nil {
		t.Fatal(err)
	}
	return append([]string{"spring/target/classes", "spring/target/test-classes"}, strings.Split(string(jars), ":")...)
}

func springJarsWithout(t *testing.T, pattern string) []string {
	return slices.DeleteFunc(springJars(t), regexp.MustCompile(pattern).MatchString)
}

type shopProcess struct {
	process *testenv.Process
	input   io.Closer
}

// startShop runs example.Shop with system properties. Its JVM can resolve no name but this
// machine's, so no library reaches a default host.
func startShop(t *testing.T, jars []string, properties ...string) shopProcess {
	home := t.TempDir()
	hosts := filepath.Join(home, "hosts")
	machine, _ := os.Hostname()
	if err := os.WriteFile(hosts, []byte("127.0.0.1 localhost "+machine+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", strings.Join(jars, ":"))
	for _, property := range append(properties, "user.home="+home, "jdk.net.hosts.file="+hosts) {
		cmd.Args = append(cmd.Args, "-D"+property)
	}
	cmd.Args = append(cmd.Args, "example.Shop")
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	return shopProcess{testenv.StartCmd(t, cmd), input}
}

func (s shopProcess) awaitLine(t *testing.T, text string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if !strings.Contains(s.process.Output(), text) {
			return fmt.Errorf("the application has not printed %q", text)
		}
		return nil
	})
}

func (s shopProcess) stop(t *testing.T) {
	t.Helper()
	_ = s.input.Close()
	if status := s.process.Wait(); status != 0 {
		t.Errorf("the application exited with status %d", status)
	}
}

// awaitRecord waits for a usage record that holds all of the parts.
func awaitRecord(t *testing.T, stack *apptest.Stack, parts ...string) {
	t.Helper()
	client := stack.Kafka.Client(t, kgo.ConsumeTopics(stack.Usage))
	testenv.Eventually(t, func() error {
		for _, record := range client.PollFetches(nil).Records() { //nolint:staticcheck // With no context, it does not wait.
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(string(record.Value), part) }) {
				return nil
			}
		}
		return fmt.Errorf("no record holds %q", parts)
	})
}
