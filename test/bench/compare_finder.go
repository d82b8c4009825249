package main

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
	"github.com/tallymeter/tallymeter/schema"
)

// compareFinders has each build load the registers into an app of its own, in one Redis. The two
// builds' Finders then take turns at reading a year of one series.
func (b *bench) compareFinders(release string, r registers, l *backlog) {
	root := must(local.ModuleRoot())
	build := exec.Command("sh", "-ec", `cd "$0"; go build -o "$1/year" ./test/bench/testdata/year
		mkdir "$1/release"; git archive "$2" | tar -xC "$1/release"; cp -r test/bench/testdata/year "$1/release"
		cd "$1/release"; go build -buildvcs=false -o "$1/year-release" ./year`, root, b.dir, local.ReleaseCommit)
	if output, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	b.emptyRedis()
	for app, bin := range map[string]string{"year": b.Bin, "year-release": release} {
		b.extraSettings = []string{"TALLYMETER_APP=" + app}
		c := b.startConsumerFrom(bin, "READINGS", l.topic)
		b.extraSettings = nil
		await(c.Process, pollEvery, c.atRest(l))
		c.stop()
	}
	var ours, theirs []float64
	for range 2 * b.Runs {
		ours = append(ours, b.timeYears("year", r)...)
		theirs = append(theirs, b.timeYears("year-release", r)...)
	}
	our, their := timingOf(ours), timingOf(theirs)
	b.report.ratio("one series' 365 days through `Finder`", our.String(), "the release: "+their.String(), their.p50/our.p50, atLeast(1))
}

// timeYears runs a build of testdata/year on the app of the same name, and checks its answers.
func (b *bench) timeYears(name string, r registers) []float64 {
	var input strings.Builder
	asked := rand.New(rand.NewPCG(3, 3)).Perm(len(r))[:min(queries, len(r))]
	for _, i := range asked {
		s := seriesOf(i)
		fmt.Fprintln(&input, s.Site, s.Meter, s.Address)
	}
	cmd := exec.Command(filepath.Join(b.dir, name), b.server.Addr, name)
	cmd.Stdin = strings.NewReader(input.String())
	output, took := strings.NewReader(string(must(cmd.Output()))), make([]float64, len(asked))
	for n, i := range asked {
		var count int
		var last string
		must(fmt.Fscan(output, &took[n], &count, &last))
		expect("points", count, readingDays)
		expect("the last value", last, schema.NewDecimal(int64(r[i][readingDays-1]), -2).String())
	}
	return took
}
