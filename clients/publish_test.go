package clients_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/producer"
)

// target is where one language publishes.
type target struct{ broker, usage, readings string }

// publisher plays the script, and returns the producer's dropped count.
type publisher func(t *testing.T, to target) uint64

var buildOnce = sync.OnceValues(func() ([]byte, error) { return exec.Command("./build").Output() })

// build compiles the clients, and returns the folder of the Python environment.
func build(t *testing.T) string {
	venv, err := buildOnce()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("building the clients: %v\n%s", err, exit.Stderr)
	} else if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(venv))
}

// publishers builds the clients, and returns a publisher of s for each language.
func publishers(t *testing.T, s script) map[string]publisher {
	venv := build(t)
	jars, err := os.ReadFile("java/target/classpath")
	if err != nil {
		t.Fatal(err)
	}
	text, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "script.json")
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	program := func(path string, args ...string) publisher {
		return func(t *testing.T, to target) uint64 {
			dropped, err := strconv.ParseUint(output(t, path, append(args, to.broker, to.usage, to.readings, file)...), 10, 64)
			if err != nil {
				t.Fatal(err)
			}
			return dropped
		}
	}
	return map[string]publisher{
		"go":   s.publish,
		"java": program("java", "-XX:TieredStopAtLevel=1", "-cp", "java/target/classes:java/target/test-classes:"+string(jars), "io.tallymeter.Publish"),
		// Spring Boot chooses another version of kafka-clients, whose internals the client does not know.
		"java in Spring Boot": program("java", "-XX:TieredStopAtLevel=1",
			"-cp", "java/target/test-classes:"+strings.Join(springJarsWithout(t, "logback|alibaba"), ":"), "io.tallymeter.Publish"),
		"python": program(filepath.Join(venv, "bin", "python"), "python/tests/publish.py"),
	}
}

func (s script) publish(t *testing.T, to target) uint64 {
	p, err := producer.New(producer.Config{
		Brokers: []string{to.broker}, UsageTopic: to.usage, ReadingsTopic: to.readings, Timeout: time.Minute,
		Service: s.Service, Env: s.Env,
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range s.Counts {
		p.Count(c.Category, c.Key, c.N)
	}
	for _, c := range s.Holds {
		p.Hold(c.Category, c.Key)
	}
	for _, c := range s.Gauges {
		p.Gauge(c.Category, c.Key, c.Value)
	}
	var readings []producer.Reading
	for _, r := range s.Readings {
		readings = append(readings, producer.Reading(r))
	}
	if err := errors.Join(p.Reading(t.Context(), readings...), p.Close()); err != nil {
		t.Fatal(err)
	}
	return p.Dropped()
}

func output(t *testing.T, path string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", path, err, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}
