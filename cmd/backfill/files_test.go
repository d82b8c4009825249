package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// The expected figures were computed apart from the product, with exact decimal arithmetic.
func TestRealExportsLoadWithConfigurationAlone(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "timezone=Europe/Brussels", "readings.keep=all", "readings.tariffs.home.bands.day=Mon-Fri 07:00-22:00")
	job := func(name, file string, settings ...string) {
		set(s, name, append(settings, "file="+testenv.DataFile(t, "exports/"+file), "constants.site="+name)...)
	}
	const fluviusTime = "columns.time=[From (date), From (time)]"
	job("power", "fluvius-electricity.csv.gz", fluviusTime, "columns.meter=Meter", "columns.value=Volume", "only.Register=Offtake*")
	job("gas", "fluvius-gas.csv.gz", fluviusTime, "columns.meter=[Meter, Unit]", "columns.value=Volume")
	job("homewizard", "homewizard.csv.gz", "timezone=Europe/Amsterdam", "columns.time=time", "constants.meter=p1",
		"columns.values=Import T1 kWh,Import T2 kWh,Export T1 kWh,Export T2 kWh")
	job("liander", "liander.csv.gz", "timezone=Europe/Amsterdam", "columns.time=meterreadingdate", "columns.meter=meternummer", "columns.values=reading1,reading2")
	job("water", "energycontrol-water.csv", "timezone=Europe/Berlin", "columns.time=[Datum, Zeit]", "constants.meter=water", "columns.value=Zählerstand", "decimal=,")
	for name, settings := range map[string]string{
		"power": "meters=1SAG* kind=interval every=15m", "gas": "meters=7MIT* kind=interval every=1h", "p1": "meters=p1 kind=register every=15m",
		"daily": "meters=E0*,G0* kind=register every=1d", "water": "meters=water kind=register every=1d tolerance=0",
	} {
		for setting := range strings.FieldsSeq(settings) {
			s.Set("readings.types." + name + "." + setting)
		}
	}
	p := start(t, s)
	if p.Wait() != 0 || strings.Contains(p.Output(), "WARN") || gjson.Get(p.Stdout(), `..#(job=="power").blank`).Int() != 1 {
		t.Fatalf("the load printed\n%s", p.Output())
	}
	expect(t, s, 0, `"checked":6819,"missing":0,"different":0`, "verify", "--extra")

	api := s.StartAPI()
	for query, want := range map[string]string{
		"site=power": "[[6819,1462.321]]", "site=power&from=2023-10-29&to=2023-10-29": "[[100,24.7]]",
		"site=gas&from=2023-11-01&to=2023-11-30": "[[720,2760.491],[720,244.34]]",
	} {
		api.Expect("/v1/readings?step=all&agg=sum&"+query, "series.#.points.0.[count,value]", want)
	}
	api.Expect("/v1/readings?site=homewizard", "series.#.points.#", "[2880]")
	api.Expect("/v1/readings?site=liander", "series.#.points.#", "[206,206]")
	const november = "&from=2023-11-01&to=2023-11-30"
	for query, want := range map[string]string{
		"site=power" + november:                                                `[[594.133,"complete"]]`,
		"site=power&tariff=home" + november:                                    `[[298.522,"complete"],[295.611,"complete"]]`,
		"site=gas" + november:                                                  `[[2760.491,"complete"],[244.34,"complete"]]`,
		"site=water&from=2024-08-01&to=2024-08-31":                             `[[6.582844,"estimated"]]`,
		"site=homewizard&field=Import+T1+kWh&from=2022-09-05&to=2022-09-11":    `[[198.92,"complete"]]`,
		"site=homewizard&field=Import+T2+kWh&from=2022-09-05&to=2022-09-11":    `[[117.816,"complete"]]`,
		"meter=E0000000000000001&field=reading1&from=2023-07-01&to=2023-07-31": `[[189.2,"complete"]]`,
		"meter=G0000000000000002&field=reading1" + november:                    `[[117.1,"complete"]]`,
	} {
		api.Expect("/v1/consumption?"+query, "rows.#.[value,status]", want)
	}
	api.Expect("/v1/consumption?site=power&peak=15m"+november, "[rows.0.peak,rows.0.peak_time,caveats]", `[1.097,"2023-11-04T18:45:00+01:00",[]]`)
}

func TestTheProductsOwnFilesLoadIntoANewApp(t *testing.T) {
	t.Parallel()
	settings := []string{"timezone=Europe/Brussels", "readings.keep=all", "usage.retention_days=0"}
	old, fresh := apptest.New(t, settings...), apptest.New(t, settings...)
	old.Send(old.Readings, 0,
		`{"site":"=1+1","meter":"0123","address":"a;=b, \"c\"\nd","time":"2023-10-29T00:30:00.123Z","value":1.234}`,
		`{"site":"=1+1","meter":"0123","address":"a;=b, \"c\"\nd","time":"2023-10-29T01:30:00.123Z","value":"-123456789012.000001"}`,
		`{"site":"'quoted","meter":"水表","time":"2024-01-02","values":{"t1":1.5,"-t2":0},"attributes":{"note":"x;=y"}}`,
		`{"site":"Total","time":"2024-01-02","attributes":{"state":"open"}}`)
	old.Send(old.Usage, 0, `{"category":"page","key":"-a,b","time":"2024-01-02T23:59:00","count":1234}`,
		`{"category":"page","key":"Total","time":"2024-01-03"}`, `{"category":"page","key":"007","time":"2024-01-03","count":7}`)
	source := old.Start()
	source.CatchUp()
	const daily = "/v1/usage/page/daily?from=2024-01-01&to=2024-01-04&by=key"
	download := func(api *apptest.Instance, path string) string {
		text, err := api.Try(path + "&format=csv&caveats=true")
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	readings := writeFile(t, filepath.Join(t.TempDir(), "readings.csv"), download(source, "/v1/readings?limit=0"))
	uses := writeFile(t, filepath.Join(t.TempDir(), "page-daily.csv"), download(source, daily))
	expect(t, fresh, 0, `"rows":4,"rejected":0`, "--file", readings)
	expect(t, fresh, 2, "--category: is required", "--file", uses)
	expect(t, fresh, 0, `"rejected":0`, "--file", uses, "--category", "page")
	expect(t, fresh, 0, `"rows":0`, "--file", uses, "--category", "page")
	loaded := fresh.StartAPI()
	loaded.Expect("/v1/readings?limit=0", "series", source.Get("/v1/readings?limit=0").Get("series").Raw)
	loaded.Expect("/v1/usage/page/totals?from=2024-01-01&to=2024-01-04", "total", "1242")
	if got, want := download(loaded, daily), download(source, daily); got != want {
		t.Errorf("the new app has\n%s\nwant\n%s", got, want)
	}
}

func TestADryRunPrintsAJobThatLoadsTheFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := writeFile(t, filepath.Join(dir, "gas.csv"), "Z\xe4hler;Datum;Zeit;Menge;Einheit\n"+
		"007;22.10.2023;06:00;0,5;m\xb3\n007;22.10.2023;06:00;5,6;kWh\n007;22.10.2023;07:00;1,5;m\xb3\n007;22.10.2023;07:00;16,8;kWh\n")
	run := func(status int, args ...string) *testenv.Process {
		p := testenv.Start(t, testenv.Build(t, "./cmd/backfill"), append(args, "--dry-run")...)
		if got := p.Wait(); got != status {
			t.Fatalf("%q: status %d, want %d", args, got, status)
		}
		return p
	}
	if refusal := run(2, "--file", file).Output(); !strings.Contains(refusal, "--encoding") {
		t.Errorf("the refusal is %s", refusal)
	}
	job := run(0, "--file", file, "--encoding", "windows-1252").Stdout()
	got := gjson.Get(run(0, "--json", "--config", writeFile(t, filepath.Join(dir, "job.yaml"), job)).Stdout(), "[records,names,first.2]").Raw
	if want := `[4,2,{"meter":"007:m³","time":"2023-10-22T07:00:00Z","value":1.5}]`; got != want {
		t.Errorf("the job\n%s\ngave %s, want %s", job, got, want)
	}
}

func TestRunsOverFilesThatAreKilledAtRandomEqualOneCleanRun(t *testing.T) {
	t.Parallel()
	const files, rowsPerFile = 3, 1500
	dir, random := t.TempDir(), rand.New(rand.NewPCG(14, 3))
	uses, latest := 0, map[string]int{}
	for file := range files {
		readings, counts := "site,time,value\n", "key,time,count\n"
		for range rowsPerFile {
			name, number := fmt.Sprint("s", random.IntN(400)), 1+random.IntN(999)
			place := fmt.Sprintf("%s,2024-01-%02d", name, 1+random.IntN(9))
			readings += fmt.Sprintf("%s,%d\n", place, number)
			counts += fmt.Sprintf("%s,2024-01-%02d,%d\n", name, 1+file, number)
			uses, latest[place] = uses+number, number
		}
		writeFile(t, filepath.Join(dir, fmt.Sprint("r", file, ".csv")), readings)
		writeFile(t, filepath.Join(dir, fmt.Sprint("u", file, ".csv")), counts)
	}
	s := apptest.New(t, "backfill.memory=64KiB", "usage.retention_days=0", "readings.bucket_slots=8")
	set(s, "r", "file="+filepath.Join(dir, "r*.csv"))
	set(s, "u", "file="+filepath.Join(dir, "u*.csv"), "kind=usage", "before=2025-01-01")
	api := s.StartAPI()
	for _, job := range []string{"r", "u"} {
		set(s, job, "max_rows_per_second=1000", "page_size=50")
		cursor := func() int64 { return api.Get("/v1/backfills").Get(`jobs.#(job=="` + job + `").cursor`).Int() }
		for range 3 {
			before, p := cursor(), start(t, s, "--job", job)
			testenv.Eventually(t, func() error {
				if cursor() == before && !strings.Contains(p.Stdout(), "complete") {
					return fmt.Errorf("the cursor of %s stays at %d", job, before)
				}
				return nil
			})
			time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
			p.Signal(syscall.SIGKILL)
			p.Wait()
		}
		set(s, job, "max_rows_per_second=0")
	}
	expect(t, s, 0, `"cursor":3000000001500,"complete":true`)
	expect(t, s, 0, `"missing":0,"different":0`, "verify", "--extra")
	sum := 0
	for _, value := range latest {
		sum += value
	}
	api.Expect("/v1/usage/config/totals?from=2024-01-01&to=2024-01-31", "total", fmt.Sprint(uses))
	api.Expect("/v1/readings?step=all&agg=sum&combine=sum", "series.0.points.0.[count,value]", fmt.Sprintf("[%d,%d]", len(latest), sum))
}
