package backfill

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"

	"github.com/tallymeter/tallymeter/internal/joblog"
	"github.com/tallymeter/tallymeter/internal/ledger"
	"github.com/tallymeter/tallymeter/internal/rowid"
)

// claimsPrefix and a table's identity make the source that holds its claims.
const claimsPrefix = "backfill-table:"

// claim is the IDs of a table that one usage job may have counted. Claims move
// with the counts, so they hold against rivals and go when the counts go.
type claim struct {
	Job   string   `json:"job"`
	First *big.Int `json:"first"`
	Last  *big.Int `json:"last"`
}

func (c claim) ids() rowid.Range {
	return rowid.Range{First: rowid.FromBig(c.First, rowid.Min), Last: rowid.FromBig(c.Last, rowid.Max)}
}

func (c *claim) widen(j *job) {
	if j.ids.First.Less(c.ids().First) {
		c.First = j.StartID
	}
	if c.ids().Last.Less(j.ids.Last) {
		c.Last = j.EndID
	}
}

func parseClaims(shard int, text string) (claims []claim, err error) {
	if err := json.Unmarshal([]byte(text), &claims); err != nil && text != "" {
		return nil, givenUp{fmt.Errorf("the ledger of shard %d holds %q, which is not a table's claims", shard, text)}
	}
	return claims, nil
}

// formatClaims encodes names and integers, which cannot fail.
func formatClaims(claims []claim) string {
	if len(claims) == 0 {
		return ""
	}
	text, _ := json.Marshal(claims)
	return string(text)
}

// claim has the first flush add the job's claim to each shard's, or refuses a
// job that could count what another has counted.
func (j *openJob) claim(ctx context.Context, s *start, origins map[string]joblog.Origin, force bool) error {
	ends, apart := map[string]rowid.ID{}, j.jobsToldApart(s)
	s.guard.To = make([]string, len(s.guard.From))
	for shard, text := range s.guard.From {
		claims, err := parseClaims(shard, text)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(claims, func(c claim) bool { return c.Job == j.name }) {
			claims = append(claims, claim{j.name, j.StartID, j.EndID})
		}
		for i := range claims {
			c := &claims[i]
			switch other := origins[c.Job]; {
			case c.Job == j.name:
				c.widen(j.job)
			case c.ids().Within(j.ids).Empty() || apart[c.Job]:
				continue
			case !areDifferentTables(other, j.origin):
			case !mayBeCopies(other, j.origin) || force || s.highest() != rowid.None:
				continue
			}
			if _, known := ends[c.Job]; !known {
				if ends[c.Job], err = j.endOfClaim(ctx, s, c.Job); err != nil {
					return err
				}
			}
			if ends[c.Job].Less(c.ids().Last) {
				c.Last = ends[c.Job].Big()
			}
			if c.Job != j.name && !c.ids().Within(j.ids).Empty() {
				return j.refuseOverlap(*c, origins)
			}
		}
		s.guard.To[shard] = formatClaims(claims)
	}
	return nil
}

// jobsToldApart returns the jobs whose stored claims overlap the job's own. That
// happens only once their tables have been told apart, and the evidence may since have gone.
func (j *openJob) jobsToldApart(s *start) map[string]bool {
	apart := map[string]bool{}
	for shard, text := range s.guard.From {
		claims, _ := parseClaims(shard, text) // claim reports the error
		own := slices.IndexFunc(claims, func(c claim) bool { return c.Job == j.name })
		for _, c := range claims {
			if own >= 0 && !c.ids().Within(claims[own].ids()).Empty() {
				apart[c.Job] = true
			}
		}
	}
	return apart
}

// endOfClaim returns the last ID that a job has counted or is configured to count.
func (j *openJob) endOfClaim(ctx context.Context, s *start, name string) (rowid.ID, error) {
	owner := j.loader.jobs[name]
	switch {
	case owner == nil || owner.EndID == nil:
		return rowid.Max, nil
	case name == j.name:
		return rowid.Higher(owner.ids.Last, s.highest()), nil
	}
	stored, err := j.loader.store.Ledger.Positions(ctx, joblog.Source(name))
	if err != nil {
		return rowid.Max, err
	}
	// A run of that job with its old settings may be under way, so the flush checks that it has not moved on.
	s.unmoved = append(s.unmoved, ledger.Move{Source: joblog.Source(name), From: stored[0]})
	positions, err := joblog.ParsePositions(stored[0])
	return rowid.Higher(owner.ids.Last, joblog.Highest(positions)), err
}

func (j *openJob) refuseOverlap(c claim, origins map[string]joblog.Origin) error {
	if other := origins[c.Job]; areDifferentTables(other, j.origin) {
		return j.refuse("dsn", "may lead to a copy of %s, whose uses the job %q has counted, since both files begin with the same row. "+
			"If they hold different uses, say so once with --force", other.File, c.Job)
	}
	var extent, otherFile string
	if c.Last != nil {
		extent = fmt.Sprintf(", and holds its IDs up to %v", c.Last)
	}
	if _, known := origins[c.Job]; !known && j.origin.File != "" {
		otherFile = fmt.Sprintf(". If %q reads another file of the same name, run it once first, so that its path is known", c.Job)
	}
	return j.refuse("table", "the job %q has counted uses from %s%s, so this one could count them twice. If it is the same job, give it its old name back. "+
		"If the rows differ, keep both jobs in the configuration, each with its own start_id and end_id, or its own view%s", c.Job, j.identity, extent, otherFile)
}
