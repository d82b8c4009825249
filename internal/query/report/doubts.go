package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// doubt is one reason why a use of some keys may have gone unseen.
type doubt struct {
	cause caveat.Cause
	// coveredFrom is the first day of the earliest window that is free of this doubt, or Never if
	// time alone does not end it. The cause's message then says what does.
	coveredFrom calendar.Day
	// subject is the name of the group, service or key that the doubt is about.
	subject string
	// decisive says that the doubt has made some key unknown.
	decisive bool
}

func newDoubt(code, format string, args ...any) *doubt {
	return &doubt{cause: caveat.Cause{Code: code, Message: fmt.Sprintf(format, args...)}, coveredFrom: Never}
}

// doubts holds a report's doubts by the keys that they touch.
type doubts struct {
	evidence *Evidence
	// all touch every key.
	all []*doubt
	// byKey comes from the source of caveats, and bySpelling from the keys that the catalog lacks.
	byKey      map[string][]*doubt
	bySpelling map[string]*doubt
	byService  map[usage.Origin]*doubt
	byGroup    map[string]*doubt
	// unrecorded touches the keys that were read by a service for which there was no room.
	unrecorded *doubt
	// presumedGroups have no doubt, but only because the category as a whole has none.
	presumedGroups map[string]bool
	// envsInDoubt has, by service, the environments in which it has a doubt.
	envsInDoubt map[string][]string
	// causes become caveats whether or not they make a key unknown.
	causes caveat.Causes
}

func (e *Evidence) doubts(rows []Row, s senders) *doubts {
	d := &doubts{
		evidence: e, byKey: map[string][]*doubt{}, bySpelling: e.spellingDoubts(rows),
		byService: map[usage.Origin]*doubt{}, byGroup: map[string]*doubt{}, unrecorded: e.unrecordedDoubt(), presumedGroups: map[string]bool{},
		envsInDoubt: map[string][]string{},
	}
	d.addCauses()
	categoryGap := s.category.gap(&e.Question)
	for _, each := range slices.Concat(e.categoryDoubts(rows, s, categoryGap), e.catalogDoubts(rows)) {
		d.all = append(d.all, each)
		d.causes = append(d.causes, caveat.Cause{Code: each.cause.Code, Message: each.cause.Message + e.whenToAsk(each.coveredFrom)})
	}
	d.causes = append(d.causes, e.serviceCauses()...)

	// One that began when the whole category did has nothing to add.
	isNews := func(g *gap) bool { return g != nil && (g.silent || categoryGap == nil || *g != *categoryGap) }
	for origin, days := range s.services {
		if g := days.gap(&e.Question); origin.Service != "" && isNews(g) && !e.Rules.Retires(origin) {
			d.byService[origin] = e.serviceDoubt(origin, *g, s)
			d.envsInDoubt[origin.Service] = append(d.envsInDoubt[origin.Service], cmp.Or(origin.Env, "the records with no env"))
		}
	}
	for name, verdict := range e.judgeGroups(rows, s) {
		if d.presumedGroups[name] = verdict.presumed; isNews(verdict.gap) {
			d.byGroup[name] = e.groupDoubt(name, *verdict.gap, s)
		}
	}
	return d
}

// about appends the doubts about one key to found, the most particular first.
func (d *doubts) about(found []*doubt, key string, groups []string) []*doubt {
	found = append(found, d.byKey[key]...)
	if each := d.bySpelling[key]; each != nil {
		found = append(found, each)
	}
	for _, read := range d.evidence.Readers[key] {
		if each := d.byService[read.Origin]; each != nil {
			found = append(found, each)
		} else if read.Unrecorded {
			found = append(found, d.unrecorded)
		}
	}
	for _, group := range groups {
		if each := d.byGroup[group]; each != nil {
			found = append(found, each)
		}
	}
	return append(found, d.all...)
}

// caveats returns the report's caveats. A service, group or spelling is in them only if it has made
// a key unknown.
func (d *doubts) caveats() []caveat.Caveat {
	return slices.Concat(d.causes,
		summary(d.byGroup, caveat.SilentGroup, "These groups have not reported throughout the window, so their keys are unknown: %s."),
		summary(d.byService, caveat.SilentService, "These services have not reported throughout the window, so the keys that they have read are unknown: %s."),
		summary(d.bySpelling, caveat.OtherSpelling, "These keys of the catalog are unknown, because uses arrive for them in another spelling: %s."),
	).Caveats()
}

// summary returns one cause that names the subjects of the decisive doubts, or none.
func summary[K comparable](doubts map[K]*doubt, code, format string) caveat.Causes {
	var names []string
	for _, d := range doubts {
		if d.decisive && d.cause.Code == code {
			names = append(names, d.subject)
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return caveat.Causes{{Code: code, Message: fmt.Sprintf(format, nameList(slices.Compact(names))) + " Each key's reason says what would end this."}}
}

// nameList spells out the first few names.
func nameList(names []string) string {
	const spelled = 10
	list := strings.Join(names[:min(len(names), spelled)], ", ")
	if len(names) > spelled {
		list += fmt.Sprintf(" and %d more", len(names)-spelled)
	}
	return list
}
