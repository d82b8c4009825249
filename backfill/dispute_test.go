package backfill_test

import (
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
)

func TestRowsThatDisagreeWithTheStreamAreCountedAndWrittenAsCorrections(t *testing.T) {
	t.Parallel()
	for _, keep := range []string{"latest", "all"} {
		r := sqliteRig(t)
		r.settings.Keep = keep
		r.create("1, 'wrong', '2024-01-01', 50", "2, 'same', '2024-01-01', 7", "3, 'mended', '2024-01-01', 1", "4, 'mended', '2024-01-01', 2",
			"5, 'erased', '2024-01-01', 3")
		r.stream(`{"site": "wrong", "time": "2024-01-01T00:00:00Z", "value": 500, "attributes": {"quality": "raw"}}`,
			`{"site": "same", "time": "2024-01-01T00:00:00Z", "value": 7.0, "values": {"volts": 230}}`,
			`{"site": "mended", "time": "2024-01-01T00:00:00Z", "value": 2}`, `{"site": "erased", "time": "2024-01-01T00:00:00Z", "erase": true}`)
		r.runToEnd(everyJob)

		var corrections strings.Builder
		r.verify(backfill.VerifyOptions{Repair: true, Corrections: &corrections}, backfill.Verdict{Checked: 5, Superseded: 4, Disputed: 1})
		const want = `{"site":"wrong","time":"2024-01-01T00:00:00Z","value":50,"attributes":{"quality":"raw"}}` + "\n"
		if corrections.String() != want {
			t.Fatalf("the corrections are %q", corrections.String())
		}
		r.stream(want)
		r.verify(everyRow, backfill.Verdict{Checked: 5, Superseded: 4})
	}
}
