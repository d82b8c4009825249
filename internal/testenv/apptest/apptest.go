// Package apptest runs the whole product for a test: a broker, a Redis, and
// consumers in the test's process or in their own.
package apptest

import (
	"context"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// Partitions is how many each of a Stack's topics has.
const Partitions = 3

// Stack is the servers and topics of one app.
type Stack struct {
	Kafka *testenv.KafkaServer
	Redis *testenv.RedisServer
	// The topics.
	Usage, Readings string
	// Settings are the configuration, by dotted key. Change them before starting
	// a consumer.
	Settings map[string]string
	// YAML is further configuration, as a user would write it.
	YAML string

	t testing.TB
}

// New starts servers and creates both topics. Each setting is "key=value", as
// in a .properties file.
func New(t testing.TB, settings ...string) *Stack {
	t.Helper()
	s := NewOn(t, testenv.Kafka(t))
	s.Redis = testenv.Redis(t)
	s.Set("redis.addrs=" + s.Redis.Addr)
	s.Set(settings...)
	return s
}

// NewOn is New on a given broker, and with no Redis: set redis.addrs.
func NewOn(t testing.TB, k *testenv.KafkaServer) *Stack {
	t.Helper()
	s := &Stack{t: t, Kafka: k, Usage: k.CreateTopic(t, Partitions), Readings: k.CreateTopic(t, Partitions)}
	s.Settings = map[string]string{
		"app":             testenv.Name(t),
		"kafka.brokers":   strings.Join(k.Brokers, ","),
		"redis.addrs":     testenv.FreeAddr(t),
		"redis.shards":    "4",
		"batch.max_wait":  "20ms",
		"usage.topics":    s.Usage,
		"readings.topics": s.Readings,
	}
	return s
}

// Set changes settings, each given as "key=value".
func (s *Stack) Set(settings ...string) {
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		s.Settings[key] = value
	}
}

// ConfigFile writes the present settings to a new file.
func (s *Stack) ConfigFile() string {
	s.t.Helper()
	var text strings.Builder
	path := filepath.Join(s.t.TempDir(), "tallymeter.properties")
	if s.YAML != "" {
		path = filepath.Join(filepath.Dir(path), "tallymeter.yaml")
		text.WriteString(s.YAML + "\n")
	}
	for key, value := range s.Settings {
		if s.YAML != "" {
			text.WriteString(key + ": " + strconv.Quote(value) + "\n")
		} else {
			text.WriteString(key + "=" + strings.ReplaceAll(value, `\`, `\\`) + "\n")
		}
	}
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

// Config loads the present settings.
func (s *Stack) Config() config.Config {
	s.t.Helper()
	cfg, err := config.Load(s.ConfigFile(), nil)
	if err != nil {
		s.t.Fatal(err)
	}
	return cfg
}

// Send writes records to one partition of a topic, in order.
func (s *Stack) Send(topic string, partition int32, values ...string) {
	s.t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value), Timestamp: time.Now()}
	}
	s.Kafka.Produce(s.t, records...)
}

// Start runs a consumer in this process until Stop or the end of the test.
func (s *Stack) Start() *Instance { return s.start(false) }

// StartAPI is Start with --api-only.
func (s *Stack) StartAPI() *Instance { return s.start(true) }

func (s *Stack) start(apiOnly bool) *Instance {
	s.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.t.Fatal(err)
	}
	var log logBuffer
	c := app.Consumer{Config: s.Config(), Logger: slog.New(slog.NewTextHandler(&log, nil)), APIOnly: apiOnly, Listener: listener}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- c.Run(ctx) }()

	i := s.instance(listener.Addr().String(), log.String)
	i.Stop = sync.OnceFunc(func() {
		httpClient.CloseIdleConnections()
		cancel()
		if err := <-ended; err != nil {
			s.t.Errorf("the consumer failed: %v", err)
		}
	})
	s.t.Cleanup(func() {
		i.Stop()
		if s.t.Failed() {
			s.t.Logf("the consumer's log:\n%s", log.String())
		}
	})
	return i
}

// StartProcess runs the consumer command, and does not wait for it to serve.
func (s *Stack) StartProcess(args ...string) *Instance {
	s.t.Helper()
	return s.StartProgram(testenv.Build(s.t, "./cmd/consumer"), args...)
}

// StartProgram is StartProcess for another build of the consumer, such as a release.
func (s *Stack) StartProgram(path string, args ...string) *Instance {
	s.t.Helper()
	addr := testenv.FreeAddr(s.t)
	cmd := exec.Command(path, append([]string{"--config", s.ConfigFile()}, args...)...)
	cmd.Env = []string{"TALLYMETER_HTTP_LISTEN=" + addr}
	process := testenv.StartCmd(s.t, cmd)
	i := s.instance(addr, process.Output)
	i.Process = process
	i.Stop = func() {
		process.Signal(os.Interrupt)
		if status := process.Wait(); status != 0 {
			s.t.Errorf("the consumer exited with status %d", status)
		}
	}
	return i
}

func (s *Stack) instance(addr string, log func() string) *Instance {
	return &Instance{t: s.t, URL: "http://" + addr, Log: log, token: s.Settings["http.token"]}
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
