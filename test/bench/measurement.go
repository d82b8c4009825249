package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

const (
	pollEvery      = 10 * time.Millisecond
	runTimeout     = 20 * time.Minute
	ticksPerSecond = 100 // of /proc's CPU times, on every Linux
)

// The processes whose CPU time is taken.
const (
	cpuSelf = iota
	cpuRedis
	cpuKafka
	cpuMariaDB
)

// sample is one run of one side.
type sample struct {
	records float64
	seconds float64
	cpu     [4]float64
	peakMiB float64
	// stored is the bytes that the run left in Redis.
	stored float64
}

func (s sample) rate() float64 { return s.records / s.seconds }

// measurement follows a process, and the servers beside it, from now until stop.
type measurement struct {
	pids    [4]int
	began   time.Time
	base    [4]float64
	current sample
}

func (b *bench) startMeasuring(pid int) *measurement {
	m := &measurement{pids: [4]int{pid, b.server.Process.Pid(), b.kafka.Process.Pid(), b.mariadb.Process.Pid()}}
	for i, pid := range m.pids {
		m.base[i], _ = cpuSeconds(pid)
	}
	m.began = time.Now()
	return m
}

// poll takes the figures so far. Those of a process that has ended stay as they were.
func (m *measurement) poll() {
	m.current.seconds = time.Since(m.began).Seconds()
	for i, pid := range m.pids {
		if seconds, alive := cpuSeconds(pid); alive {
			m.current.cpu[i] = seconds - m.base[i]
		}
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.pids[cpuSelf]))
	if _, peak, alive := strings.Cut(string(status), "VmHWM:"); alive {
		m.current.peakMiB = must(strconv.ParseFloat(strings.Fields(peak)[0], 64)) / 1024
	}
}

// until measures until done reports true.
func (m *measurement) until(p *local.Process, records int, done func() bool) sample {
	await(p, pollEvery, func() bool { defer m.poll(); return done() })
	m.current.records = float64(records)
	return m.current
}

func cpuSeconds(pid int) (seconds float64, alive bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil || len(stat) == 0 {
		return 0, false
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	user, system := must(strconv.ParseFloat(fields[11], 64)), must(strconv.ParseFloat(fields[12], 64))
	return (user + system) / ticksPerSecond, true
}

func ended(p *local.Process) bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

// await polls until done, which must come before the process ends.
func await(p *local.Process, every time.Duration, done func() bool) {
	for deadline := time.Now().Add(runTimeout); ; time.Sleep(every) {
		over := ended(p)
		if done() {
			return
		}
		if over || time.Now().After(deadline) {
			panic("a process ended or hung:\n" + p.Output())
		}
	}
}

func says(p *local.Process, text string) func() bool {
	return func() bool { return strings.Contains(p.Output(), text) }
}

// spawn starts a program, with no Tallymeter settings but those in env.
func spawn(env []string, program string, args ...string) *local.Process {
	cmd := exec.Command(program, args...)
	isSetting := func(v string) bool {
		return strings.HasPrefix(v, "TALLYMETER_") || strings.HasPrefix(v, "GOGC=") || strings.HasPrefix(v, "GOMEMLIMIT=")
	}
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isSetting), env...)
	return must(local.Start(cmd))
}

// repeat runs a side, and reports the median of each figure under its name.
func (b *bench) repeat(name string, run func() sample) sample {
	if known, ok := b.report.find(name); ok {
		return known
	}
	samples := make([]sample, b.Runs)
	for i := range samples {
		samples[i] = run()
		log.Printf("%s: %.0f a second, %+v", name, samples[i].rate(), samples[i])
	}
	return b.record(name, samples)
}

func (b *bench) record(name string, samples []sample) sample {
	m := sample{
		records: samples[0].records,
		seconds: medianOf(samples, func(s sample) float64 { return s.seconds }),
		peakMiB: medianOf(samples, func(s sample) float64 { return s.peakMiB }),
		stored:  medianOf(samples, func(s sample) float64 { return s.stored }),
	}
	for i := range m.cpu {
		m.cpu[i] = medianOf(samples, func(s sample) float64 { return s.cpu[i] })
	}
	b.report.runs = append(b.report.runs, namedSample{name, m})
	return m
}

func medianOf[T any](items []T, figure func(T) float64) float64 {
	figures := make([]float64, len(items))
	for i, item := range items {
		figures[i] = figure(item)
	}
	return quantile(figures, 0.5)
}

func quantile(figures []float64, q float64) float64 {
	return slices.Sorted(slices.Values(figures))[int(q*float64(len(figures)))]
}

// timing is how long single operations took in one run, in milliseconds.
type timing struct{ p50, p99 float64 }

func timingOf(millis []float64) timing { return timing{quantile(millis, 0.5), quantile(millis, 0.99)} }

func millisSince(t time.Time) float64 { return float64(time.Since(t)) / float64(time.Millisecond) }

// repeatTimed is repeat for single operations, whose work is done by the process
// pid. run does them, checks their answers, and returns how long each took.
func (b *bench) repeatTimed(name string, pid int, run func() []float64) timing {
	timings, samples := make([]timing, b.Runs), make([]sample, b.Runs)
	for i := range timings {
		debug.FreeOSMemory()
		check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0)) // resets its peak memory
		m := b.startMeasuring(pid)
		took := run()
		m.poll()
		timings[i], samples[i] = timingOf(took), m.current
		samples[i].records = float64(len(took))
		log.Printf("%s: %v", name, timings[i])
	}
	b.record(name, samples)
	return timing{
		medianOf(timings, func(t timing) float64 { return t.p50 }),
		medianOf(timings, func(t timing) float64 { return t.p99 }),
	}
}
