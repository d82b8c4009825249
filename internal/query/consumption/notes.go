package consumption

import "math/bits"

// notes is a set of the notes of a row. Each code of a doubt gets a bit after those named here.
type notes uint64

const (
	noteReset notes = 1 << iota
	noteJump
	noteRepeat
	noteGap
	noteProrated
	noteSkipped
	noteWrap
	noteRestart
	noteOutOfService
	// isUntyped is a status and has no note.
	isUntyped
	noteDisplaced

	harmless = noteGap | noteProrated | noteSkipped | noteWrap | noteRestart | noteOutOfService
)

// DisplacedNote is the note of a row that rests on a slot which lost a reading to another.
const DisplacedNote = "displaced"

// noteNames are in the order of the bits. The codes of doubts follow them, DisplacedNote first.
var noteNames = []string{"reset", "jump", "repeat", "gap", "prorated", "skipped", "wrap", "restart", "out_of_service", ""}

// spell takes the name of each bit.
func (n notes) spell(names []string) []string {
	spelled := make([]string, 0, bits.OnesCount64(uint64(n)))
	for ; n != 0; n &= n - 1 {
		spelled = append(spelled, names[bits.TrailingZeros64(uint64(n))])
	}
	return spelled
}

// StatusCounts says how many of a group's series have each status. Each field of a series counts.
type StatusCounts struct{ Untyped, Missing, Doubtful, Partial, Estimated, Complete int }

func (c *StatusCounts) add(status string) {
	switch status {
	case Complete:
		c.Complete++
	case Estimated:
		c.Estimated++
	case Partial:
		c.Partial++
	case Doubtful:
		c.Doubtful++
	case Missing:
		c.Missing++
	case Untyped:
		c.Untyped++
	}
}
