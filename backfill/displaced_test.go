package backfill_test

import (
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
)

func TestARepairFlagsTheSlotsInWhichItDropsARow(t *testing.T) {
	r := sqliteRig(t)
	r.create("1, 'replaced', '2024-01-01 06:00:00', 1", "2, 'moved', '2024-01-01 06:00:00', 2")
	r.run(everyJob, result{Rows: 2, Cursor: 2, Complete: true})
	r.exec("UPDATE t SET at = '2024-01-01 07:00:00' WHERE id = 2")
	r.insert("3, 'replaced', '2024-01-01 18:00:00', 3", "4, 'filled', '2024-01-01 18:00:00', 4", "5, 'filled', '2024-01-01 06:00:00', 5",
		"6, 'corrected', '2024-01-01 06:00:00', 6", "7, 'corrected', '2024-01-01 06:00:00', 7")
	r.verify(repair, backfill.Verdict{Checked: 7, Missing: 4, Different: 2, Repaired: 6})
	r.wantReadings("corrected 2024-01-01T06:00:00Z 7", "filled 2024-01-01T18:00:00Z 4", "moved 2024-01-01T07:00:00Z 2", "replaced 2024-01-01T18:00:00Z 3")

	causes, err := r.caveats(false).All(t.Context())
	r.must(err)
	var messages string
	for _, c := range causes {
		if c.Code == caveat.ReadingsDisplaced {
			messages += c.Message
		}
	}
	for site, want := range map[string]bool{"replaced": true, "filled": true, "moved": false, "corrected": false} {
		if strings.Contains(messages, `"`+site+`"`) != want {
			t.Errorf("%s is flagged: %v, in %q", site, !want, messages)
		}
	}
}
