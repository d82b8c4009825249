package app

import (
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/schollz/progressbar/v3"
)

// barSteps is the bar's length. It shows a share, since the number of rows is not known.
const barSteps = 1_000_000

// UseTerminal draws the bar on a terminal, and makes each log line
// erase the bar first, so that the two do not share a line.
func (b *Backfill) UseTerminal(terminal io.Writer) {
	b.Terminal, b.Logger = terminal, slog.New(slog.NewTextHandler(lineEraser{terminal}, nil))
}

type lineEraser struct{ terminal io.Writer }

func (e lineEraser) Write(line []byte) (int, error) {
	_, err := fmt.Fprintf(e.terminal, "\r\x1b[K%s", line)
	return len(line), err
}

// progressBar draws one job's progress at a time. A bar that cannot be drawn is no
// reason to stop a load, so its errors are dropped.
type progressBar struct {
	out         io.Writer
	bar         *progressbar.ProgressBar
	job         string
	began       time.Time
	rowsAtStart int64 // the rows that had been read when the bar began
}

// updater returns nil without a terminal, which leaves progress to the log.
func (p *progressBar) updater() func(job string, rows int64, done float64) {
	if p.out == nil {
		return nil
	}
	return p.update
}

func (p *progressBar) update(job string, rows int64, done float64) {
	if job != p.job {
		p.close()
		p.job, p.began, p.rowsAtStart = job, time.Now(), rows
		p.bar = progressbar.NewOptions(barSteps, progressbar.OptionSetWriter(p.out), progressbar.OptionSetWidth(24),
			progressbar.OptionSetDescription(job), progressbar.OptionThrottle(200*time.Millisecond), progressbar.OptionClearOnFinish())
	} else {
		p.bar.Describe(fmt.Sprintf("%s: %d rows, %.0f/s", job, rows, float64(rows-p.rowsAtStart)/time.Since(p.began).Seconds()))
	}
	_ = p.bar.Set(int(min(done, 1) * barSteps))
}

func (p *progressBar) close() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
