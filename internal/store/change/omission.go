package change

import "github.com/tallymeter/tallymeter/schema"

// KeptOmissions is how many omissions a shard stores with their keys or series. The next
// KeptOmissions are stored without those names. Any further ones are merged into one omission
// for each source.
const KeptOmissions = 500

// Omission says which data lacks some rejected records.
type Omission struct {
	// Source is a topic, or "backfill:" and a job.
	Source string `json:"source"`
	// Reason is "" if the records may have been rejected for several reasons.
	Reason schema.Reason `json:"reason,omitempty"`
	Scope
	// Unnamed and Expired are as in [schema.Subject].
	Unnamed bool `json:"unnamed,omitempty"`
	Expired bool `json:"expired,omitempty"`
}

// NewOmission returns the omission for a rejected record.
func NewOmission(source string, reason schema.Reason, s schema.Subject) Omission {
	scope := Scope{Kind: Usage, Category: s.Category, Key: s.Key, Site: s.Site, Meter: s.Meter, Address: s.Address, From: s.From, Until: s.Until}
	if s.IsReading {
		scope.Kind = Readings
	}
	return Omission{Source: source, Reason: reason, Scope: scope, Unnamed: s.Unnamed, Expired: s.Expired}
}

// WithoutNames widens an omission to every key of its category, or to every series.
func (o Omission) WithoutNames() Omission {
	o.Key, o.Site, o.Meter, o.Address = "", "", "", ""
	return o
}

// Widest widens an omission to all data of its kind.
func (o Omission) Widest() Omission { return Omission{Source: o.Source, Scope: Scope{Kind: o.Kind}} }

// maxRejectScopes is the most series that a rejection names.
const maxRejectScopes = 4

// scopesOf returns a rejection's About. Usage is never erased, so it needs no names. A record
// that shows no site, or too many, may be anyone's, and is dated by its arrival.
func scopesOf(subjects []schema.Subject, arrived int64) (scopes []Scope) {
	for _, s := range subjects {
		switch {
		case !s.IsReading:
			return []Scope{{Kind: Usage}}
		case s.Site == "" || len(subjects) > maxRejectScopes:
			return []Scope{{Kind: Readings, From: max(arrived, 0)}}
		}
		scopes = append(scopes, Scope{Kind: Readings, Site: s.Site, Meter: s.Meter, Address: s.Address, From: s.From})
	}
	return scopes
}
