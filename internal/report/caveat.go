package report

// Caveat is a reason to doubt an answer.
type Caveat struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// The codes of caveats. The first two also apply to readings.
const (
	Lagging         = "lagging"
	RecordsLost     = "records_lost"
	RecordsRejected = "records_rejected"
	ShortHistory    = "short_history"
	RecentSilence   = "recent_silence"
	ManyUnlisted    = "many_unlisted"
	StaleCatalog    = "stale_catalog"
	SilentGroup     = "silent_group"
)

// BackfillIncomplete applies to readings only. To a report, that is a short history.
const BackfillIncomplete = "backfill_incomplete"
