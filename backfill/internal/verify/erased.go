package verify

import (
	"github.com/tallymeter/tallymeter/internal/store/erases"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

// IsErased reports whether a rejected row is certainly about erased readings. A table may still
// have such rows, and no log or count is to name them.
func IsErased(erased *erases.Set, about schema.Subject) bool {
	return about.IsReading && erased.Covers(string(format.AppendName(nil, about.Site, about.Meter, about.Address)), about.Until)
}
