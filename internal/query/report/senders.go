package report

import (
	"maps"
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// senders has the days on which the category and its services reported, as far as the
// environments that were asked for show.
type senders struct {
	// filtered is the result of Evidence.IsFiltered.
	filtered bool
	category history
	// services has only those that the question selects.
	services map[usage.Origin]history
	// byName joins the environments of each service.
	byName map[string]history
}

func (e *Evidence) senders() senders {
	s := senders{filtered: e.IsFiltered(), services: map[usage.Origin]history{}, byName: map[string]history{}}
	lastDays, categoryLastDay := e.lastRelevantDays()
	categoryDays := slices.Collect(maps.Keys(e.Days))
	if s.filtered {
		categoryDays = e.unnamedDays()
	}
	for _, service := range e.Services.All {
		if !e.selects(service.Env) {
			continue
		}
		days := daysOf(service.Days)
		if len(e.Rules.Ignore) > 0 {
			days = days.until(lastDays[service.Origin])
		}
		s.services[service.Origin] = days
		s.byName[service.Service] = historyOf(s.byName[service.Service], days)
		if s.filtered {
			categoryDays = append(categoryDays, days...)
		}
	}
	for _, reads := range e.Readers {
		for _, read := range reads {
			// A reader that is not among the services has no day to show.
			if _, known := s.services[read.Origin]; !known && read.Service != "" && e.selects(read.Env) {
				s.services[read.Origin] = nil
			}
		}
	}
	s.allowForLaterEnvs()
	s.category = historyOf(categoryDays)
	if len(e.Rules.Ignore) > 0 {
		s.category = slices.DeleteFunc(s.category.until(categoryLastDay), e.ignoredDays().has)
	}
	return s
}

// unnamedDays returns the days with a use that had neither a service nor an environment. The first
// release does not note them, but a day on which no service reported must be one.
func (e *Evidence) unnamedDays() []calendar.Day {
	others := maps.Clone(e.Days)
	for _, service := range e.Services.All {
		for _, day := range daysOf(service.Days) {
			delete(others, day)
		}
	}
	return slices.AppendSeq(daysOf(e.Services.Unnamed), maps.Keys(others))
}

// allowForLaterEnvs allows for a service that began to name its environment. Its records without
// one have not fallen silent, and those with one did not start late. An environment that ran
// beside the records without one is another deployment, and does not vouch for them.
func (s *senders) allowForLaterEnvs() {
	own := maps.Clone(s.services)
	for origin, days := range own {
		bare := usage.Origin{Service: origin.Service}
		earlier := own[bare]
		if origin == bare || len(earlier) == 0 || len(days) == 0 {
			continue
		}
		s.services[origin] = historyOf(earlier.until(days[0]), days)
		if days[0] >= earlier.last()-silentDays {
			s.services[bare] = historyOf(s.services[bare], days)
		}
	}
}

// lastRelevantDays returns the last day on which each service, and anyone at all, used a key that
// is not ignored. A service that now sends only ignored keys has in truth stopped reporting.
// Without a rule that ignores keys there is nothing to find.
func (e *Evidence) lastRelevantDays() (byService map[usage.Origin]calendar.Day, category calendar.Day) {
	if len(e.Rules.Ignore) == 0 {
		return nil, Never
	}
	byService, category = map[usage.Origin]calendar.Day{}, Never
	for key, day := range e.LastUses.All() {
		if e.Rules.Ignores(key) {
			continue
		}
		category = max(category, day)
		for _, read := range e.Readers[key] {
			byService[read.Origin] = max(byService[read.Origin], read.Day)
		}
	}
	return byService, category
}

// The labels of RuleDays.
const ignoredLabel, judgedLabel = "ignored", "judged"

// RuleLabel tells the keys that are ignored from the others.
func (e *Evidence) RuleLabel(key string) string {
	if e.Rules.Ignores(key) {
		return ignoredLabel
	}
	return judgedLabel
}

// ignoredDays returns the days on which only ignored keys were counted. It returns none if a last
// use shows that other keys are held, since those may have been held on any day.
func (e *Evidence) ignoredDays() history {
	judged := history(e.RuleDays.Days[judgedLabel])
	for key, day := range e.LastUses.All() {
		if e.RuleDays.From <= day && day <= e.Today && !judged.has(day) && !e.Rules.Ignores(key) {
			return nil
		}
	}
	return slices.DeleteFunc(slices.Clone(e.RuleDays.Days[ignoredLabel]), judged.has)
}
