package backfill

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// definingKeys are the settings that decide which rows a job loads, and as what.
// A cursor is valid only while they stay the same.
var definingKeys = []string{"kind", "table", "where", "columns", "timezone", "before", "start_id"}

// definition returns a hash for each of definingKeys, so that a refusal can name
// the one that changed. It is stored with the cursor, so the way in which these
// values print is part of the storage format.
func (j *job) definition(about rows.Description) string {
	m := j.mapping
	columns := []any{strings.Join(m.Columns.IDs(), ","), m.Selected()}
	if extras := m.Extras(); extras != "" {
		columns = append(columns, extras)
	}
	if m.Columns.Updated != "" {
		columns = append(columns, "updated", m.Columns.Updated)
	}
	for _, option := range about.CellOptions {
		columns = append(columns, option)
	}
	where := strings.Join(strings.Fields(j.settings.Where), " ")
	var hashes []string
	for _, value := range []any{j.settings.Kind, about.Identity, where, columns, m.Zone, m.Cutoff, j.ids.First} {
		hashes = append(hashes, fmt.Sprintf("%08x", crc32.ChecksumIEEE(fmt.Append(nil, value))))
	}
	return strings.Join(hashes, ".")
}

// definingPart returns the hash of one of definingKeys in a definition.
func definingPart(definition, key string) string {
	parts, i := strings.Split(definition, "."), slices.Index(definingKeys, key)
	if i >= len(parts) {
		return ""
	}
	return parts[i]
}

// changedKey returns the first setting that no longer fits the rows up to a position, or "".
func (j *job) changedKey(p jobs.Position, definition string) string {
	for _, key := range definingKeys {
		if key == "before" && j.isUsage() && parseCutoffRange(p.Detail).allows(j.mapping.Cutoff) {
			continue
		}
		if definingPart(p.Definition, key) != definingPart(definition, key) {
			return key
		}
	}
	return ""
}
