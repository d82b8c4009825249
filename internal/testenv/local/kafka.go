package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
)

// KafkaConfig changes a broker. The zero value is a plain broker on a free port.
type KafkaConfig struct {
	// Addr is where the listener named CLIENT listens.
	Addr string
	// Advertised is where clients are told to connect, such as a proxy in front of Addr.
	Advertised string
	// Protocol is that of CLIENT: PLAINTEXT (the default), SSL, SASL_PLAINTEXT or SASL_SSL.
	Protocol string
	// Listeners are further ones, by name.
	Listeners map[string]Listener
	// Properties are added to the broker's, and win over them.
	Properties map[string]string
	// FormatArgs go to the storage tool, such as --add-scram and its value.
	FormatArgs []string
	// JVMFlags replace the default ones, which favour a quick start over throughput.
	JVMFlags []string
}

// Listener is an address of a broker, and its security protocol.
type Listener struct{ Addr, Protocol string }

// Kafka is one Apache Kafka node. Outside a KafkaCluster it is both broker and controller.
type Kafka struct {
	// ID is the node's ID, by which Kafka names leaders and replicas.
	ID int32
	// Addr is the address for clients: the advertised one.
	Addr string
	// Direct is a second listener, always plain and never behind a proxy.
	Direct string
	// Process is the latest run of the broker.
	Process *Process

	dir      string
	jvmFlags []string
	member   bool // of a KafkaCluster
	front    Front
	paused   atomic.Bool
}

var quickJVM = []string{"-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"}

// KafkaProperties are the settings of a lone broker for tests, less its addresses and folder.
func KafkaProperties() map[string]string {
	return map[string]string{
		"process.roles":                            "broker,controller",
		"node.id":                                  "1",
		"controller.listener.names":                "CONTROLLER",
		"inter.broker.listener.name":               "DIRECT",
		"offsets.topic.replication.factor":         "1",
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",
		"transaction.state.log.num.partitions":     "1",
		"auto.create.topics.enable":                "false",
		"group.initial.rebalance.delay.ms":         "0",
		"group.min.session.timeout.ms":             "100",
		"log.cleaner.backoff.ms":                   "200",
		"log.cleaner.dedupe.buffer.size":           "8388608",
		"log.initial.task.delay.ms":                "0",
		"log.retention.check.interval.ms":          "1000",
		"log.segment.delete.delay.ms":              "1000",
		// Tests date their records as they please.
		"log.retention.ms":                   "-1",
		"log.message.timestamp.after.max.ms": "9223372036854775807",
	}
}

// StartKafka starts a broker as a cluster of its own, with a random cluster ID,
// and waits until groups can form.
func StartKafka(config KafkaConfig) (*Kafka, error) {
	k := &Kafka{ID: 1, jvmFlags: config.JVMFlags}
	if k.jvmFlags == nil {
		k.jvmFlags = quickJVM
	}
	var controller string
	err := fillAddrs(&config.Addr, &k.Direct, &controller)
	if err != nil {
		return nil, err
	}
	k.Addr = cmp.Or(config.Advertised, config.Addr)
	if k.dir, err = os.MkdirTemp("", "tallymeter-kafka-"); err != nil {
		return nil, err
	}
	if err = k.format(config, controller); err == nil {
		err = k.Start()
	}
	if err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

func (k *Kafka) format(config KafkaConfig, controller string) error {
	properties := KafkaProperties()
	properties["controller.quorum.voters"] = "1@" + controller
	properties["listeners"] = fmt.Sprintf("CLIENT://%s,DIRECT://%s,CONTROLLER://%s", config.Addr, k.Direct, controller)
	properties["advertised.listeners"] = fmt.Sprintf("CLIENT://%s,DIRECT://%s", k.Addr, k.Direct)
	properties["listener.security.protocol.map"] = "DIRECT:PLAINTEXT,CONTROLLER:PLAINTEXT,CLIENT:" + cmp.Or(config.Protocol, "PLAINTEXT")
	for name, l := range config.Listeners {
		properties["listeners"] += "," + name + "://" + l.Addr
		properties["advertised.listeners"] += "," + name + "://" + l.Addr
		properties["listener.security.protocol.map"] += "," + name + ":" + l.Protocol
	}
	maps.Copy(properties, config.Properties)
	if err := k.writeProperties(properties); err != nil {
		return err
	}
	return k.formatStorage(randomKafkaID(), config.FormatArgs...)
}

func (k *Kafka) writeProperties(properties map[string]string) error {
	var file strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`) // PEM values span lines
	file.WriteString("log.dirs=" + escape.Replace(k.dataDir()) + "\n")
	for key, value := range properties {
		file.WriteString(key + "=" + escape.Replace(value) + "\n")
	}
	return os.WriteFile(k.propertiesFile(), []byte(file.String()), 0o600)
}

func (k *Kafka) formatStorage(clusterID string, args ...string) error {
	_, err := KafkaTool("kafka.tools.StorageTool", append([]string{"format", "-t", clusterID, "-c", k.propertiesFile()}, args...)...)
	return err
}

// randomKafkaID returns an ID for a cluster or a data folder.
func randomKafkaID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // never fails
	id[0] &= 0x7f           // Kafka's tools would take a leading "-" for a flag
	return base64.RawURLEncoding.EncodeToString(id[:])
}

func (k *Kafka) dataDir() string { return filepath.Join(k.dir, "data") }

func (k *Kafka) propertiesFile() string { return filepath.Join(k.dir, "server.properties") }

// Start starts a stopped broker again, on the same data and ports.
func (k *Kafka) Start() error {
	if k.member { // the coordinator of groups may be another broker, and down
		return k.start(k.joined)
	}
	return k.start(func(ctx context.Context) error { return KafkaReady(ctx, k.Direct) })
}

func (k *Kafka) start(ready func(context.Context) error) error {
	cmd, err := java(k.jvmFlags, "kafka.Kafka", k.propertiesFile())
	if err != nil {
		return err
	}
	process, err := serve(cmd, ready)
	if err == nil {
		k.Process = process
		k.paused.Store(false)
	}
	return err
}

// Stop shuts the broker down in good order.
func (k *Kafka) Stop() { k.Process.stop(syscall.SIGTERM) }

// Kill ends the broker as a crash would.
func (k *Kafka) Kill() { k.Process.Kill() }

// Backup copies a stopped broker's disk, and returns a function that puts the copy back.
func (k *Kafka) Backup() (restore func() error, err error) {
	// cp keeps the holes in Kafka's index files.
	backup := filepath.Join(k.dir, "backup")
	_, err = run(exec.Command("cp", "-a", k.dataDir(), backup))
	return func() error {
		if err := os.RemoveAll(k.dataDir()); err != nil {
			return err
		}
		return os.Rename(backup, k.dataDir())
	}, err
}

// Pause freezes the broker until Resume. Its cluster takes it for dead, as
// after Kill, but its return costs no start of a JVM.
func (k *Kafka) Pause() error {
	k.paused.Store(true)
	return k.Process.Signal(syscall.SIGSTOP)
}

// Resume lets a paused broker go on.
func (k *Kafka) Resume() error {
	k.paused.Store(false)
	return k.Process.Signal(syscall.SIGCONT)
}

func (k *Kafka) running() bool {
	select {
	case <-k.Process.Done():
		return false
	default:
		return !k.paused.Load()
	}
}

// Close ends the broker and removes its data.
func (k *Kafka) Close() {
	if k.Process != nil {
		k.Kill()
	}
	_ = os.RemoveAll(k.dir)
}

// ConsumerGroupCommand is the class behind kafka-consumer-groups.sh.
const ConsumerGroupCommand = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"

// KafkaTool runs one of Kafka's tool classes and returns its standard output.
func KafkaTool(class string, args ...string) (string, error) {
	cmd, err := java(quickJVM, class, args...)
	if err != nil {
		return "", err
	}
	return run(cmd)
}

func java(flags []string, class string, args ...string) (*exec.Cmd, error) {
	path, err := Program("java")
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(CacheDir(), "kafka")
	if jars, _ := filepath.Glob(filepath.Join(dir, "kafka_*.jar")); len(jars) == 0 {
		return nil, fmt.Errorf("no Kafka jars in %s: run scripts/install-servers", dir)
	}
	cmd := exec.Command(path, flags...)
	cmd.Args = append(cmd.Args, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(dir, "*"), class)
	cmd.Args = append(cmd.Args, args...)
	return cmd, nil
}
