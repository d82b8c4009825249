package deployments

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// run fails the test unless cmd succeeds.
func run(t *testing.T, cmd *exec.Cmd) *testenv.Process {
	t.Helper()
	p := testenv.StartCmd(t, cmd)
	if status := p.Wait(); status != 0 {
		t.Fatalf("%s exited with status %d", cmd, status)
	}
	return p
}

func load(t *testing.T, path string, environment ...string) config.Config {
	t.Helper()
	cfg, err := config.Load(path, environment)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestSampleConfigurationsLoad(t *testing.T) {
	t.Parallel()
	cfg := load(t, "systemd/tallymeter.yaml", "REDIS_PASSWORD=a", "DB_PASSWORD=b")
	if cfg.Backfill.Jobs["history"].Cron == "" {
		t.Error("the backfill unit would have nothing to schedule")
	}
	if !cfg.Readings.KeepsAll() || !load(t, "compose.tallymeter.yaml", "TALLYMETER_HTTP_TOKEN=a").Readings.KeepsAll() {
		t.Error("a sample would let readings displace each other")
	}
	if _, err := config.Load("compose.tallymeter.yaml", nil); err == nil || !strings.Contains(err.Error(), "http.token") {
		t.Errorf("without a token: %v", err)
	}
}

type service struct {
	Command     []string
	Environment map[string]string
	Build       struct{ Context, Dockerfile string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct{ Type, Source string }
}

func TestComposeStack(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	compose := filepath.Join(local.CacheDir(), "compose", "bin", "docker-compose")
	if _, err := os.Stat(compose); err != nil {
		t.Skip("needs docker-compose, which scripts/install-servers installs where micromamba is")
	}
	resolve := func(secrets string) *exec.Cmd {
		cmd := exec.Command(compose, "--env-file", write(t, "env", secrets), "config", "--format", "json")
		cmd.Env = []string{"HOME=" + t.TempDir()}
		return cmd
	}
	if p := testenv.StartCmd(t, resolve("GRAFANA_PASSWORD=b")); p.Wait() == 0 || !strings.Contains(p.Output(), "TALLYMETER_HTTP_TOKEN") {
		t.Error("the stack does not ask for a token")
	}
	var stack struct{ Services map[string]service }
	if err := json.Unmarshal([]byte(run(t, resolve("TALLYMETER_HTTP_TOKEN=a\nGRAFANA_PASSWORD=b")).Stdout()), &stack); err != nil {
		t.Fatal(err)
	}

	consumer := stack.Services["consumer"]
	paths := []string{filepath.Join(consumer.Build.Context, consumer.Build.Dockerfile)}
	for name, s := range stack.Services {
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
		for _, volume := range s.Volumes {
			if volume.Type == "bind" {
				paths = append(paths, volume.Source)
			}
		}
	}
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}

	cfg := load(t, consumer.Volumes[0].Source, "TALLYMETER_HTTP_TOKEN="+consumer.Environment["TALLYMETER_HTTP_TOKEN"])
	for _, topic := range slices.Concat(cfg.Usage.Topics, cfg.Readings.Topics, []string{cfg.Kafka.DeadLetterTopic}) {
		if !strings.Contains(stack.Services["topics"].Command[0], " "+topic) {
			t.Errorf("topic %s is not created", topic)
		}
	}
	if advertised := stack.Services["kafka"].Environment["KAFKA_ADVERTISED_LISTENERS"]; !strings.Contains(advertised, "//"+cfg.Kafka.Brokers[0]) {
		t.Errorf("%s is not among %s", cfg.Kafka.Brokers[0], advertised)
	}
	redis := testenv.Redis(t, stack.Services["redis"].Command[1:]...).Client()
	for key, want := range map[string]string{"appendonly": "yes", "maxmemory-policy": "noeviction"} {
		if got := redis.ConfigGet(t.Context(), key).Val()[key]; got != want {
			t.Errorf("a Redis with the stack's arguments has %s %q", key, got)
		}
	}
}

func TestSystemdUnits(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	analyze, err := exec.LookPath("systemd-analyze")
	if err != nil {
		t.Skip(err)
	}
	for _, command := range []string{"consumer", "backfill"} {
		name, program := "tallymeter-"+command+".service", testenv.Build(t, "./cmd/"+command)
		unit := strings.Replace(read(t, "systemd/"+name), "/usr/local/bin/"+command, program, 1)
		// systemd-analyze only warns of a misspelt key, as it does of faults in the host's own units.
		if output := run(t, exec.Command(analyze, "verify", write(t, name, unit))).Output(); strings.Contains(output, name) {
			t.Errorf("%s: %s", name, output)
		}

		// The unit's own command line, with a wrong configuration, must end in the status that stops restarts.
		_, line, _ := strings.Cut(unit, "ExecStart="+program)
		line, _, _ = strings.Cut(line, "\n")
		args := strings.Fields(line)
		args[len(args)-1] = write(t, "wrong.yaml", "colour: red")
		p := testenv.Start(t, program, args...)
		if p.Wait() != 2 || !strings.Contains(p.Output(), "colour") || !strings.Contains(unit, "\nRestartPreventExitStatus=2\n") {
			t.Errorf("%s would be restarted on a wrong configuration", name)
		}
	}
}
