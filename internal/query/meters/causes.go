package meters

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
)

// problem is a fault in one row of the catalog.
type problem struct {
	series  consumption.Series // zero if the row names none
	message string
	// isConflict says that two rows disagree, so that the series' labels are not known either.
	isConflict bool
}

// Selection says which series an answer is about.
type Selection struct {
	Question caveat.Question
	Labels   LabelFilter
}

// Causes returns the faults of the catalog that touch an answer. Those in ofRows also touch the
// rows of their series. The others are about rows of the catalog that name no series.
func (f Fleet) Causes(s Selection) (all, ofRows caveat.Causes) {
	everything := caveat.Scope{Kind: caveat.Readings}
	switch {
	case f.Unloaded != nil:
		ofRows = append(ofRows, caveat.Cause{Code: caveat.StaleCatalog, Scope: everything, Message: fmt.Sprintf(
			"This answer lacks the catalog's labels, types and meters, because %v. Mend that, and it is read again within seconds.", f.Unloaded)})
	case f.stale != nil:
		ofRows = append(ofRows, caveat.Cause{Code: caveat.StaleCatalog, Scope: everything, Message: fmt.Sprintf(
			"The catalog of meters was last read at %s, and may have changed since. readings.catalog cannot be read now: %v.", f.Loaded.Format(time.RFC3339), f.stale)})
	}
	var nameless caveat.Causes
	for _, p := range f.problems {
		cause := caveat.Cause{Code: caveat.BadCatalogRow, Message: p.message, Scope: everything}
		cause.Scope.Site, cause.Scope.Meter, cause.Scope.Address = p.series.Site, p.series.Meter, p.series.Address
		switch {
		case p.series == consumption.Series{}:
			nameless = append(nameless, cause)
		case p.isConflict || f.MayMatch(cause.Scope, s.Labels):
			ofRows = append(ofRows, cause)
		}
	}
	ofRows = ofRows.Touching(s.Question)
	return slices.Concat(ofRows, nameless), ofRows
}

func seriesInWords(s consumption.Series) string {
	var parts []string
	for i, part := range []string{s.Site, s.Meter, s.Address} {
		if part != "" {
			parts = append(parts, fmt.Sprintf("%s %.80q", ownColumns[i], part))
		}
	}
	if parts == nil {
		return ""
	}
	return ", for the " + strings.Join(parts, " and ") + ","
}
