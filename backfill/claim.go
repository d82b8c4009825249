package backfill

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"

	"github.com/tallymeter/tallymeter/backfill/internal/retry"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// The ledgers keep a table's claims under claimsPrefix followed by the table's identity.
const claimsPrefix = "backfill-table:"

// claim is the IDs of a table that one usage job may have counted. A claim is
// written in the same atomic step as the counts. So two runs cannot both take the
// same IDs, and if Redis loses the counts, it loses the claim too.
type claim struct {
	Job   string   `json:"job"`
	First *big.Int `json:"first"`
	Last  *big.Int `json:"last"`
}

func (c claim) ids() rowid.Range {
	return rowid.Range{First: rowid.FromBig(c.First, rowid.Min), Last: rowid.FromBig(c.Last, rowid.Max)}
}

// widen makes the claim cover all the IDs that a job is configured to count.
func (c *claim) widen(j *job) {
	if j.ids.First.Less(c.ids().First) {
		c.First = j.settings.StartID
	}
	if c.ids().Last.Less(j.ids.Last) {
		c.Last = j.settings.EndID
	}
}

func parseClaims(shard int, text string) (claims []claim, err error) {
	if err := json.Unmarshal([]byte(text), &claims); err != nil && text != "" {
		return nil, retry.GiveUp(fmt.Errorf("the ledger of shard %d holds %q, which is not a table's claims", shard, text))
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

// claimIDs has the first flush add the job's claim in each shard, or refuses
// a job that could count what another has counted.
func (r *run) claimIDs(ctx context.Context, s *ledgerState, origins map[string]jobs.Origin) error {
	j, origin := r.job, r.origin()
	ends, onOtherTable := map[string]rowid.ID{}, j.jobsOnOtherTables(s)
	s.guard.To = make([]string, len(s.guard.From))
	for shard, text := range s.guard.From {
		claims, err := parseClaims(shard, text)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(claims, func(c claim) bool { return c.Job == j.name }) {
			claims = append(claims, claim{j.name, j.settings.StartID, j.settings.EndID})
		}
		for i := range claims {
			c := &claims[i]
			switch other := origins[c.Job]; {
			case c.Job == j.name:
				c.widen(j)
			case c.ids().Within(j.ids).Empty() || onOtherTable[c.Job]:
				continue
			case !areDifferentTables(other, origin):
			case !mayBeCopies(other, origin) || r.options.Force || s.highest() != rowid.None:
				continue
			}
			// The claim's job may have been given an end_id since, which frees the IDs after it.
			if _, known := ends[c.Job]; !known {
				if ends[c.Job], err = j.endOfClaim(ctx, s, c.Job); err != nil {
					return err
				}
			}
			if ends[c.Job].Less(c.ids().Last) {
				c.Last = ends[c.Job].Big()
			}
			if c.Job != j.name && !c.ids().Within(j.ids).Empty() {
				return r.refuseOverlap(*c, origins)
			}
		}
		s.guard.To[shard] = formatClaims(claims)
	}
	return nil
}

// jobsOnOtherTables returns the jobs whose stored claims overlap the job's own. An earlier
// run allowed that only after it found their tables to be different. Its finding
// stands, even if the rows or files that showed it are now gone.
func (j *job) jobsOnOtherTables(s *ledgerState) map[string]bool {
	onOtherTable := map[string]bool{}
	for shard, text := range s.guard.From {
		claims, _ := parseClaims(shard, text) // claimIDs reports the error
		own := slices.IndexFunc(claims, func(c claim) bool { return c.Job == j.name })
		for _, c := range claims {
			if own >= 0 && !c.ids().Within(claims[own].ids()).Empty() {
				onOtherTable[c.Job] = true
			}
		}
	}
	return onOtherTable
}

// endOfClaim returns the last ID that a job has counted or is configured to count.
func (j *job) endOfClaim(ctx context.Context, s *ledgerState, name string) (rowid.ID, error) {
	owner := j.loader.jobs[name]
	switch {
	case owner == nil || owner.settings.EndID == nil:
		return rowid.Max, nil
	case name == j.name:
		return rowid.Higher(owner.ids.Last, s.highest()), nil
	}
	stored, err := j.loader.store.Ledger.Positions(ctx, jobs.Source(name))
	if err != nil {
		return rowid.Max, err
	}
	// A run of that job with its old settings may be under way, so the flush checks that it has not moved on.
	s.unmoved = append(s.unmoved, ledger.Move{Source: jobs.Source(name), From: stored[0]})
	positions, err := jobs.ParsePositions(stored[0])
	return rowid.Higher(owner.ids.Last, jobs.Highest(positions)), err
}

func (r *run) refuseOverlap(c claim, origins map[string]jobs.Origin) error {
	j, origin := r.job, r.origin()
	if other := origins[c.Job]; areDifferentTables(other, origin) {
		return j.refuse("dsn", "may lead to a copy of %s, whose uses the job %q has counted, since both files begin with the same row. "+
			"If they hold different uses, say so once with --force", other.File, c.Job)
	}
	var extent, otherFile string
	if c.Last != nil {
		extent = fmt.Sprintf(", and holds its IDs up to %v", c.Last)
	}
	if _, known := origins[c.Job]; !known && origin.File != "" {
		otherFile = fmt.Sprintf(". If %q reads another file of the same name, run it once first, so that its path is known", c.Job)
	}
	return j.refuse("table", "the job %q has counted uses from %s%s, so this one could count them twice. If it is the same job, give it its old name back. "+
		"If the rows differ, keep both jobs in the configuration, each with its own start_id and end_id, or its own view%s", c.Job, r.source.Identity, extent, otherFile)
}
