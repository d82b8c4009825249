package verify

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

// A row is disputed if the stream has a reading of the same series and exact time, and that
// reading lacks one of the row's numbers or has another. Attributes and further values that
// only the stream has are no dispute, and neither is an erase.

// correction is a record that gives the stream's reading the numbers of a row.
type correction struct {
	Site       string                    `json:"site,omitempty"`
	Meter      string                    `json:"meter,omitempty"`
	Address    string                    `json:"address,omitempty"`
	Time       string                    `json:"time"`
	Value      *schema.Decimal           `json:"value,omitempty"`
	Values     map[string]schema.Decimal `json:"values,omitempty"`
	Attributes map[string]string         `json:"attributes,omitempty"`
}

// dispute returns the correction for a row whose place holds a record from the stream, or
// nil if the two do not disagree.
func (v *verifier) dispute(ctx context.Context, bucket string, row slotRow, held format.Element) (_ *correction, err error) {
	if !held.IsReading() || !row.element.IsReading() || held.Offset() != row.element.Offset() {
		return nil, nil
	}
	series := bucketOf(bucket).Series
	var streamed format.Content
	err = v.job.Retry.Do(ctx, func() (err error) {
		streamed, err = v.job.Store.Readings.ContentOf(ctx, series, held)
		return err
	})
	if err != nil {
		return nil, err
	}
	table, err := row.content()
	if err != nil || !disagree(table, streamed) {
		return nil, err
	}
	c := &correction{
		Time:   v.job.Store.Layout.Calendar.Time(row.time).Format(time.RFC3339Nano),
		Values: map[string]schema.Decimal{}, Attributes: map[string]string{},
	}
	c.Site, c.Meter, c.Address = format.SplitName(series)
	// A correction replaces the whole reading, so it repeats what only the stream has.
	for _, content := range []format.Content{streamed, table} {
		if content.HasValue {
			c.Value = &content.Value
		}
		for _, field := range content.Values {
			c.Values[field.Name] = field.Value
		}
		for _, attribute := range content.Attributes {
			c.Attributes[attribute.Name] = attribute.Value
		}
	}
	return c, nil
}

func disagree(table, streamed format.Content) bool {
	if table.HasValue && (!streamed.HasValue || table.Value.Cmp(streamed.Value) != 0) {
		return true
	}
	return slices.ContainsFunc(table.Values, func(own schema.Field) bool {
		return !slices.ContainsFunc(streamed.Values, func(other schema.Field) bool { return other.Name == own.Name && other.Value.Cmp(own.Value) == 0 })
	})
}

// countDispute takes a place that the stream holds, once the row that counts for it is known.
func (v *verifier) countDispute(ctx context.Context, m *mismatch) error {
	if !slices.ContainsFunc(m.unmatched, func(row slotRow) bool { return row.id == m.winner.id }) {
		return nil
	}
	c, err := v.dispute(ctx, m.bucket, m.winner, m.held)
	if c == nil {
		return err
	}
	v.counts.Disputed++
	v.logDifference("disputed", m.bucket, m.winner, m.held)
	if v.options.Corrections == nil {
		return nil
	}
	return json.NewEncoder(v.options.Corrections).Encode(c)
}
