package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// question is a query, and the facts that its answer must give.
type question struct {
	path string
	// topic is the one whose records the answer rests on.
	topic  string
	covers func(fact) bool
	read   func(reply gjson.Result, into facts)
}

// each visits the elements of the list at path.
func each(r gjson.Result, path string, visit func(item gjson.Result)) {
	for _, item := range r.Get(path).Array() {
		visit(item)
	}
}

// count notes a number. A 0 is the same as no answer.
func (all facts) count(f fact, n gjson.Result) {
	if n.Raw != "0" {
		all.note(f, n.Raw)
	}
}

// note keeps both texts of a fact that is given twice, so that it differs.
func (all facts) note(f fact, text string) {
	if earlier, ok := all[f]; ok {
		text = earlier + " and " + text
	}
	all[f] = text
}

// questions cover every fact. Some ask again for a few days, a key or a site, to
// catch a caveat that is given too narrow a scope.
func (w *world) questions() []question {
	all := []question{{"/v1/usage/" + gaugeCategory + "/gauges", w.topics.usage, func(f fact) bool { return f.kind == gauges }, readGauges}}
	for _, category := range categories {
		all = append(all, w.usageQuestions(category)...)
	}
	// Together these cover every series, and each stays within a reply's limit.
	for digit := range 10 {
		prefix := fmt.Sprint("S", digit)
		covers := func(f fact) bool { return f.kind == readings && strings.HasPrefix(f.group, prefix) }
		all = append(all, question{"/v1/readings?site_prefix=" + prefix, w.topics.readings, covers, w.readReadings})
	}
	for _, days := range []dayRange{w.data.days(5, 0), w.data.days(600, 580)} {
		covers := func(f fact) bool { return f.kind == readings && days.holds(f.day) }
		all = append(all, question{"/v1/readings?" + days.parameters(), w.topics.readings, covers, w.readReadings})
	}
	return all
}

func (w *world) usageQuestions(category string) []question {
	of := func(kind string) func(fact) bool {
		return func(f fact) bool { return f.kind == kind && f.group == category }
	}
	readTotals := func(reply gjson.Result, into facts) {
		each(reply, "keys", func(k gjson.Result) { into.count(totalFact(category, k.Get("key").Str), k.Get("count")) })
	}
	readDays := func(reply gjson.Result, into facts) {
		each(reply, "days", func(d gjson.Result) { into.count(dayFact(category, d.Get("date").Str), d.Get("count")) })
	}
	readCounts := func(reply gjson.Result, into facts) {
		each(reply, "days", func(d gjson.Result) {
			day := d.Get("date").Str
			each(d, "keys", func(k gjson.Result) { into.count(countFact(category, k.Get("key").Str, day), k.Get("count")) })
		})
	}
	readLastUses := func(reply gjson.Result, into facts) {
		each(reply, "keys", func(k gjson.Result) { into.note(lastUseFact(category, k.Get("key").Str), k.Get("last_used").Str) })
	}
	readersOf := func(key string) question {
		covers := func(f fact) bool { return of(readers)(f) && f.name == key }
		return question{"/v1/usage/" + category + "/key?days=7&key=" + key, w.topics.usage, covers, func(reply gjson.Result, into facts) {
			each(reply, "readers", func(r gjson.Result) {
				if by := (reader{r.Get("service").Str, r.Get("env").Str}); by != (reader{}) {
					into.note(readerFact(category, key, by), r.Get("last_used").Time().In(zone).Format(time.RFC3339))
				}
			})
		}}
	}
	base, topic, days := "/v1/usage/"+category, w.topics.usage, w.data.days(7, 6)
	return []question{
		{base + "/totals?days=50&limit=0", topic, of(keyTotals), readTotals},
		{base + "/daily?days=50", topic, of(dayTotals), readDays},
		{base + "/daily?days=50&by=key&limit=0", topic, of(keyCounts), readCounts},
		// The stream covers this window, so sound data gives the report no caveat.
		{base + "/report?days=7&limit=0", topic, of(lastUses), readLastUses},
		{base + "/totals?days=50&key=key.1", topic, func(f fact) bool { return f == totalFact(category, "key.1") }, readTotals},
		{base + "/daily?" + days.parameters(), topic, func(f fact) bool { return of(dayTotals)(f) && days.holds(f.day) }, readDays},
		// The last use of a rare key is seldom on the latest day, so a lost one shows.
		readersOf("key.40"),
	}
}

func readGauges(reply gjson.Result, into facts) {
	each(reply, "gauges", func(g gjson.Result) {
		into.note(gaugeFact(g.Get("key").Str), pointText(g.Get("value").Raw, g.Get("time").Time(), ""))
	})
}

func (w *world) readReadings(reply gjson.Result, into facts) {
	each(reply, "series", func(s gjson.Result) {
		site, meter := s.Get("site").Str, s.Get("meter").Str
		each(s, "points", func(p gjson.Result) {
			at := p.Get("time").Time()
			into.note(readingFact(site, meter, at, w.keepsAll), pointText(p.Get("value").Raw, at, p.Get("attributes.quality").Str))
		})
	})
}

// statusQuestion must find the rejections and the duplicates, and no loss.
var statusQuestion = question{
	path:   "/v1/status",
	covers: func(f fact) bool { return f.kind == rejections || f.kind == duplicates },
	read: func(reply gjson.Result, into facts) {
		for reason, n := range reply.Get("rejected").Map() {
			into.count(rejectedFact(reason), n)
		}
		into.count(fact{kind: duplicates}, reply.Get("duplicate"))
		each(reply, "lost", func(loss gjson.Result) { into.note(fact{kind: losses, name: loss.Raw}, "reported") })
	},
}

// dayRange is two dates, both included.
type dayRange struct{ from, to string }

func (c calendar) days(firstAgo, lastAgo int) dayRange {
	return dayRange{c.day(firstAgo).Format(time.DateOnly), c.day(lastAgo).Format(time.DateOnly)}
}

func (r dayRange) holds(day string) bool { return r.from <= day && day <= r.to }
func (r dayRange) parameters() string    { return "from=" + r.from + "&to=" + r.to }

// query keeps the consumers' caches filled with answers that faults make stale.
// Its own answers are still moving, so it checks only their status.
func (w *world) query(ctx context.Context) error {
	all := w.questions()
	for i := 0; sleep(ctx, time.Second); i++ {
		asking, cancel := context.WithTimeout(ctx, 5*time.Second)
		_, err := w.consumers[i%len(w.consumers)].get(asking, all[i%len(all)].path)
		cancel()
		switch refused, ok := errors.AsType[refusal](err); {
		case err == nil:
			w.report.load.add("queries answered", 1)
		case ok && refused.status == http.StatusServiceUnavailable:
			w.report.effects.add("queries refused with 503", 1)
		case ok:
			return err
		}
	}
	return nil
}
