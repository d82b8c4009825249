package report

import (
	"strings"
	"time"
	"unicode"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
)

// catalogDoubts says why the catalog as a whole may not match the uses.
func (e *Evidence) catalogDoubts(rows []Row) (found []*doubt) {
	active, unlisted, example := 0, 0, ""
	for _, row := range rows {
		switch row.State {
		case Active:
			active++
		case Unlisted:
			if unlisted++; unlisted == 1 || row.Key < example {
				example = row.Key
			}
		}
	}
	if unlisted > active {
		found = append(found, newDoubt(caveat.ManyUnlisted,
			"%d of the %d keys used, such as %.80q, are not in the catalog, so it probably spells keys in another way. "+
				"Correct the catalog or, if those keys were sent by mistake, add a pattern for them to %s.",
			unlisted, unlisted+active, example, ruleKey(e.Category, "ignore")))
	}
	if e.Catalog != nil && e.Catalog.Stale != nil {
		found = append(found, newDoubt(caveat.StaleCatalog, "The catalog is that of %s, since its last refresh failed: %v. Ask again after a refresh has succeeded.",
			e.Catalog.Loaded.In(e.Calendar.Zone()).Format(time.RFC3339), e.Catalog.Stale))
	}
	return found
}

// spellingDoubts returns a doubt for each key of the catalog that seems unused, while uses arrive
// for an unlisted key that differs from it only in letter case and separators.
func (e *Evidence) spellingDoubts(rows []Row) map[string]*doubt {
	unlisted := map[string]*Row{} // the latest used, by its letters
	for i := range rows {
		if row := &rows[i]; row.State == Unlisted {
			letters := lettersOf(row.Key)
			if other := unlisted[letters]; other == nil || row.LastUsed > other.LastUsed || row.LastUsed == other.LastUsed && row.Key < other.Key {
				unlisted[letters] = row
			}
		}
	}
	if len(unlisted) == 0 {
		return nil
	}
	found := map[string]*doubt{}
	for _, row := range rows {
		if row.State != Unused {
			continue
		}
		if other := unlisted[lettersOf(row.Key)]; other != nil {
			d := newDoubt(caveat.OtherSpelling, "The key %q, which is not in the catalog, was used on %s, and may be this key in another spelling. "+
				"Report it as the catalog spells it or, if it is another key, add it to %s.", other.Key, other.LastUsed, ruleKey(e.Category, "ignore"))
			d.subject, found[row.Key] = row.Key, d
		}
	}
	return found
}

// lettersOf returns what the spellings pool.maxSize, pool.max-size and POOL_MAX_SIZE have in common.
func lettersOf(key string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("-_.[]:/", r) || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, key)
}
