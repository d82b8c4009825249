package change

// Kind is one of the two kinds of record.
type Kind string

// The kinds, as a backfill job's configuration spells them.
const (
	Usage    Kind = "usage"
	Readings Kind = "readings"
)

// Scope is the part of an app's data that a fault may have touched. A part that
// is empty or 0 stands for any, so the zero Scope is everything.
type Scope struct {
	Kind     Kind   `json:"kind,omitempty"`
	Category string `json:"category,omitempty"`
	Key      string `json:"key,omitempty"`
	Site     string `json:"site,omitempty"`
	Meter    string `json:"meter,omitempty"`
	Address  string `json:"address,omitempty"`
	// From and Until bound the times of the data, in Unix milliseconds. Both are included.
	From  int64 `json:"from,omitempty"`
	Until int64 `json:"until,omitempty"`
}
