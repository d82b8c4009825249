package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// categoryDoubts says whether the category as a whole has been counted throughout the window.
// That is all that is known of a reader who gives no name, or who has not read a key yet.
func (e *Evidence) categoryDoubts(rows []Row, s senders, g *gap) (found []*doubt) {
	where := ""
	if s.filtered {
		where = " in " + strings.Join(e.Envs, " or ")
	}
	length := int(e.Today-e.From) + 1
	quiet := length - len(s.category.between(e.From, e.Today))
	switch {
	case g == nil:
		if 2*quiet > length && len(e.Services.All) == 0 {
			found = append(found, newDoubt(caveat.ShortHistory,
				"No use was recorded on %d of the window's %d days. Ask again once uses have arrived on half of them.", quiet, length))
		}
	case !g.silent:
		d := newDoubt(caveat.ShortHistory, "Counting%s has run without a break only since %s, which is after the window began.", where, g.day)
		d.coveredFrom = g.day
		found = append(found, d)
	case g.day == Never || !e.allRetired(rows, s):
		if len(s.category.until(e.From)) == 0 {
			found = append(found, newDoubt(caveat.ShortHistory, "No use was recorded%s on or before %s, so counting does not cover the window.", where, e.From))
		}
		found = append(found, newDoubt(caveat.RecentSilence,
			"No use was recorded%s from %s to today, so reporting may have stopped. Make the services report, and ask again when they have done so for a whole window.",
			where, max(e.Today-silentDays, e.From)))
	}
	return found
}

// allRetired reports whether the category has services or groups, and all of them are shut down.
// Its own silence is then expected.
func (e *Evidence) allRetired(rows []Row, s senders) bool {
	groups := groupsOf(rows)
	for service := range s.services {
		if !e.Rules.Retires(service) {
			return false
		}
	}
	return len(s.services)+len(groups) > 0 &&
		!slices.ContainsFunc(groups, func(name string) bool { return name == "" || !e.retiresGroup(name) })
}

func (e *Evidence) serviceDoubt(service usage.Origin, g gap, s senders) *doubt {
	// Each shard admits services by itself, so one may know a reader whose days found no room in another.
	if len(s.services[service]) == 0 && e.Services.Overflow != nil {
		return e.unrecordedDoubt()
	}
	name, who := service.Service, "The service "+service.Service
	if service.Env != "" {
		who += " in " + service.Env
	}
	// Retiring the bare name would also excuse the environments in which it still runs.
	if s.byName[name].last() > s.services[service].last() {
		if name += "@" + service.Env; service.Env == "" {
			who += " with no env"
		}
	}
	d := e.silenceDoubt(caveat.SilentService, who+", which has read this key,", name, g)
	d.subject = service.Service
	return d
}

func (e *Evidence) unrecordedDoubt() *doubt {
	return newDoubt(caveat.TooManyServices,
		"The key was read by a service that could not be stored, because the category has too many, so its silence would go unseen. %s", e.howToEndOverflow())
}

func (e *Evidence) groupDoubt(name string, g gap, s senders) *doubt {
	who, rule := "The group "+name, name
	if s.filtered {
		// Retiring the bare name would also excuse the environments that were left out.
		who += " in " + strings.Join(e.Envs, " or ")
		rule += "@" + strings.Join(e.Envs, " and "+name+"@")
	}
	d := e.silenceDoubt(caveat.SilentGroup, who, rule, g)
	if g.day == Never {
		d.cause.Message = fmt.Sprintf("%s has never reported: no service has its name, and no key that belongs to it alone has been used. %s",
			who, e.howToEndSilence(rule))
	}
	d.subject = name
	return d
}

// silenceDoubt puts a gap into words. name is what the rule "retired" would have to say.
func (e *Evidence) silenceDoubt(code, who, name string, g gap) *doubt {
	switch {
	case g.day == Never:
		return newDoubt(code, "%s has no day of reporting on record. %s", who, e.howToEndSilence(name))
	case g.silent:
		return newDoubt(code, "%s last reported on %s. %s", who, g.day, e.howToEndSilence(name))
	}
	d := newDoubt(code, "%s has reported without a break only since %s, which is after the window began.", who, g.day)
	d.coveredFrom = g.day
	return d
}

func (e *Evidence) howToEndSilence(name string) string {
	return fmt.Sprintf("If it is shut down, add %s to %s. Otherwise make it report, and ask again when it has done so for a whole window.",
		name, ruleKey(e.Category, "retired"))
}
