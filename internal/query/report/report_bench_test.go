package report

import (
	"fmt"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// BenchmarkJudge judges 100,000 keys in 200 groups. Each key has three readers, half of the keys
// are in use, and a tenth of the services are silent. No service has the name of a group, which is
// the slower case.
func BenchmarkJudge(b *testing.B) {
	const keys, services, today = 100_000, 200, calendar.Day(20_000)
	e := Evidence{
		Question: Question{From: today - 89, Today: today}, Calendar: calendar.New(time.UTC), CountsFrom: today - 29,
		Catalog: &Catalog{places: map[string]int{}}, GroupDays: usage.LabelledDays{From: today - 29},
		Readers: map[string][]usage.Read{}, Days: map[calendar.Day]usage.Count{},
	}
	for day := today - 365; day <= today; day++ {
		e.Days[day] = usage.CountOf(1)
	}
	for i := range services {
		days := usage.DayRange{From: today - 365, To: today}
		if i%10 == 0 {
			days.To -= 20
		}
		e.Services.All = append(e.Services.All, usage.Service{Origin: usage.Origin{Service: fmt.Sprint("service-", i), Env: "prod"}, Days: []usage.DayRange{days}})
	}
	for i := range keys {
		key, last := fmt.Sprintf("service-%d.setting-%d", i%services, i), today-calendar.Day(i/services%2*100)
		e.Catalog.Entries = append(e.Catalog.Entries, Entry{Key: key, Groups: []string{fmt.Sprint("team-", i%services)}})
		e.Catalog.places[key] = i
		e.LastUses.Set(key, last)
		for reader := range 3 {
			e.Readers[key] = append(e.Readers[key], usage.Read{Origin: e.Services.All[(i+reader)%services].Origin, Day: last})
		}
	}
	b.ReportAllocs()
	for b.Loop() {
		if r := Judge(e); r.States[Unknown] != 15_000 || r.States[Unused] != 35_000 {
			b.Fatal(r.States)
		}
	}
}
