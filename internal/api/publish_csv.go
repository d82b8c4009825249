package api

import (
	"mime"
	"time"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/schema"
)

// csvRecords returns the rows of the body as records, or nil unless its Content-Type is text/csv.
// mapping is nil if they have no input.
func (s *server) csvRecords(c *call, usage bool, body []byte, mapping *schema.Mapping, now time.Time) postedRecords {
	mediaType, options, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	if mediaType != "text/csv" {
		return nil
	}
	file := rows.CSVInput{Text: body, Encoding: options["charset"], Usage: usage, Rules: s.Rules, Now: now}
	if mapping != nil {
		file.Mapping = *mapping
	}
	return func(visit func(*schema.Reading, *schema.Usage) error) (postRemarks, error) {
		outcome, err := file.Each(c.r.Context(), visit)
		return postRemarks{Filtered: outcome.Filtered, Blank: outcome.Blank, Warning: outcome.Warning}, err
	}
}
