package report

import (
	"fmt"
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// ServiceState says whether a service is reporting.
type ServiceState string

// The states of a service. A retired one that still reports is Reporting.
const (
	Reporting ServiceState = "reporting"
	Silent    ServiceState = "silent"
	Retired   ServiceState = "retired"
)

// ServiceRow says how regularly a service has reported in one environment.
type ServiceRow struct {
	usage.Service
	State ServiceState
	// Silences are the window's days without a record, from its first record on, oldest first.
	// Today is not over, so it is in none.
	Silences   []usage.DayRange
	SilentDays int
}

// ListServices returns the services in the environments that were asked for, and the causes of
// caveats that the services themselves show.
func ListServices(q Question, services usage.Services) ([]ServiceRow, caveat.Causes) {
	e := Evidence{Question: q, Services: services}
	e.Rules.Ignore = nil // the list shows every day with a record
	senders := e.senders()
	var rows []ServiceRow
	for _, service := range services.All {
		days := senders.services[service.Origin]
		if len(days) == 0 {
			continue
		}
		row := ServiceRow{Service: service, State: Reporting}
		if days.last() < q.Today-silentDays {
			row.State = Silent
			if q.Rules.Retires(service.Origin) {
				row.State = Retired
			}
		}
		next := max(q.From, days[0])
		for _, day := range historyOf(days.between(next, q.Today), []calendar.Day{q.Today}) {
			if day > next {
				row.Silences = append(row.Silences, usage.DayRange{From: next, To: day - 1})
				row.SilentDays += int(day - next)
			}
			next = day + 1
		}
		rows = append(rows, row)
	}
	return rows, e.serviceCauses()
}

// envs returns the environments that have reported, in order.
func (e *Evidence) envs() []string {
	envs := []string{}
	for _, service := range e.Services.All {
		if service.Env != "" {
			envs = append(envs, service.Env)
		}
	}
	slices.Sort(envs)
	return slices.Compact(envs)
}

// serviceCauses says why the stored services may not be those that the question is about.
func (e *Evidence) serviceCauses() (causes caveat.Causes) {
	if overflow := e.Services.Overflow; overflow != nil {
		causes = append(causes, caveat.Cause{Code: caveat.TooManyServices, Message: fmt.Sprintf(
			"The category has too many services: it stores at most %d pairs of service and environment, and %d environments. "+
				"There was no room for the service %.80q in %.80q, so its silence would go unseen. %s",
			usage.MaxServices, usage.MaxEnvs, overflow.Example.Service, overflow.Example.Env, e.howToEndOverflow())})
	}
	envs := e.envs()
	for _, env := range e.Envs {
		if len(envs) > 0 && !slices.Contains(envs, env) {
			causes = append(causes, caveat.Cause{Code: caveat.UnknownEnv, Message: fmt.Sprintf(
				"No record has had the environment %.80q, so check its spelling. The environments that have reported are: %s.", env, nameList(envs))})
		}
	}
	return causes
}

func (e *Evidence) howToEndOverflow() string {
	return fmt.Sprintf("Send the name of the application as service, and not that of a pod or a host. "+
		"Then add a pattern for the wrong names to %s, and run consumer --purge-ignored.", ruleKey(e.Category, "retired"))
}
