package app

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// Verify compares Redis with the tables, and fails if differences remain.
func (b Backfill) Verify(ctx context.Context, options backfill.VerifyOptions) (err error) {
	if b.Corrections != "" {
		file, createErr := os.Create(b.Corrections)
		if createErr != nil {
			return setting.Errorf("--corrections", "%w", createErr)
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		options.Corrections = file
	}
	return b.withLoader(ctx, func(loader *backfill.Loader) error {
		if err := loader.AddLoadedFiles(ctx); err != nil {
			return err
		}
		bar := progressBar{out: b.Terminal}
		options.Progress = bar.updater()
		verdicts, err := loader.Verify(ctx, options)
		bar.close()
		if err != nil && ctx.Err() != nil {
			b.Logger.Warn("stopped before the last row, so there is no verdict on the rest")
			err = nil
		}
		var remaining, extra, disputed int64
		for i, v := range verdicts {
			remaining, extra, disputed = remaining+v.Missing+v.Different-v.Repaired, extra+v.Extra-v.Pruned, disputed+v.Disputed
			err = errors.Join(err, b.printVerdict(v, i == 0 && (options.Extra || options.Prune)))
		}
		if disputed > 0 && b.Corrections == "" {
			b.Logger.Warn("some rows disagree with the stream, whose readings stay: verify --corrections FILE writes those rows as records to send", "rows", disputed)
		}
		if remaining > 0 {
			err = errors.Join(err, fmt.Errorf("rows that are missing or different: %d; verify --repair mends them", remaining))
		}
		if extra > 0 {
			err = errors.Join(err, fmt.Errorf("readings that no row accounts for: %d; verify --prune removes them, and --from leaves out archived rows", extra))
		}
		return err
	})
}

func (b Backfill) printVerdict(v backfill.Verdict, withExtra bool) error {
	text := fmt.Sprintf("%s: %d rows checked, %d missing, %d different, %d superseded, %d repaired", v.Job, v.Checked, v.Missing, v.Different, v.Superseded, v.Repaired)
	if v.Disputed > 0 {
		text += fmt.Sprintf("; %d disputed by the stream", v.Disputed)
	}
	if !withExtra {
		return b.print(v, "%s", text)
	}
	// These two are shown even if they are 0.
	return b.print(struct {
		backfill.Verdict
		Extra  int64 `json:"extra"`
		Pruned int64 `json:"pruned"`
	}{v, v.Extra, v.Pruned}, "%s\nall jobs: %d extra, %d pruned", text, v.Extra, v.Pruned)
}
