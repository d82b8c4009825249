package readings

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// decodedAhead is shared by the two views of a block in which both scans of [Reader.Around] begin.
// A frame can only be decoded whole, so the backward scan keeps the first of the other's values.
type decodedAhead struct {
	until   int64 // the last time to keep
	isReady bool
	run     format.Run
}

// backward is Block.Runs for the backward scan, which wants the times from from to to.
func (a *decodedAhead) backward(block *format.Block, from, to int64, yield func(*format.Run) bool) (more bool, err error) {
	if !block.IsOneRun() {
		return block.Runs(from, to, true, yield)
	}
	return block.Runs(from, a.until, true, func(run *format.Run) bool {
		cut, _ := slices.BinarySearch(run.Times, to+1)
		if a.isReady = len(run.Wide) == 0; a.isReady {
			kept := slices.Concat(run.Times[cut:], run.Units[cut:])
			a.run = format.Run{Times: kept[:len(kept)/2], Units: kept[len(kept)/2:], Exp: run.Exp}
			run.Units = run.Units[:cut]
		} else {
			run.Wide = run.Wide[:cut]
		}
		run.Times = run.Times[:cut]
		return cut == 0 || yield(run)
	})
}
