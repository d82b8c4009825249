package consumption

import (
	"time"

	"github.com/tallymeter/tallymeter/schema"
)

// Request says how to turn readings into rows. Its words are those of the HTTP API.
type Request struct {
	// Meters has the types and the catalog. Without it, Kind must say what the numbers mean.
	Meters *Meters
	// Step is "15m", "30m", "hour", "day", "week", "month", "quarter", "year" or "all", the default.
	Step string
	// Offset moves the start of each period, as "14d" or "6h" do.
	Offset string
	// Kind, Every and Stamp, if set, take the place of the types'.
	Kind, Every, Stamp string
	// Labels keeps the series that have, for each name, one of its values.
	Labels map[string][]string
	// Units, if not empty, keeps the series that have one of them. "" stands for no unit.
	Units []string
	// GroupBy adds up series by "site", "meter", "address", "field" and "label.NAME", or as "all".
	GroupBy []string
	// Tariff, if set, splits each row by its bands.
	Tariff *Tariff
	// Peak is "15m", "30m", "hour" or "day", and adds the most used in one such span to each row.
	Peak string
	// Top, if above 0, keeps so many rows with the largest values, largest first.
	Top int
	// Statuses, if not empty, keeps the rows that have one of them.
	Statuses []string
	// Doubts are added to the caveats that Redis knows, which every answer takes into account.
	Doubts []Doubt
	// Page, if set, limits the answer. It is ignored with Top.
	Page *Page
}

// Page limits an answer to the rows of some series, or of some groups.
type Page struct {
	// Limit is the most series or groups that give rows, or 0 for all.
	Limit int
	// After is the Next of the page before, or "".
	After string
	// Next is set once the last row has been read. It is "" on the last page.
	Next string
}

// Doubt is a reason to distrust some readings. It makes the rows that rest on them doubtful.
type Doubt struct {
	// Code becomes a note of those rows.
	Code string
	// Site, Meter and Address name the series. An empty part matches any.
	Site, Meter, Address string
	// From and Until bound the readings' times, and are both included. A zero time leaves that end open.
	From, Until time.Time
}

// The statuses of a row, worst first.
const (
	Untyped   = "untyped"
	Missing   = "missing"
	Doubtful  = "doubtful"
	Partial   = "partial"
	Estimated = "estimated"
	Complete  = "complete"
)

// Row is what one series or group used in one period.
type Row struct {
	// Site, Meter, Address and Field are empty in a group that is not made by them. Field is
	// also empty for a reading's own value.
	Site, Meter, Address, Field string
	// Labels has all labels of a series, or those by which a group is made. Do not change it.
	Labels map[string]string
	Unit   string
	// Band is set if the request has a tariff. A band that has no time in a period has no row.
	Band string
	// From is included and To is not. They are cut to the range asked for.
	From, To time.Time
	Value    schema.Decimal
	HasValue bool // false if the status is "untyped" or "missing"
	// Coverage is the share of the row's time that Value accounts for, rounded down to four places.
	Coverage schema.Decimal
	// Status is "untyped", "missing", "doubtful", "partial", "estimated" or "complete".
	Status string
	// Notes give the reasons for the status. They are never nil. Do not change them.
	Notes []string
	// Series counts a group's series by their own status, apart from those that it leaves out of
	// the period. It is zero in the row of a single series.
	Series StatusCounts
	// Peak is the most used in one span, and PeakTime is the start of the first such span.
	Peak     schema.Decimal
	PeakTime time.Time
	HasPeak  bool // whether the request has a Peak and the row has a value
}
