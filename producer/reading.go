package producer

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tallymeter/tallymeter/schema"
)

// Reading is what one series showed at one time.
type Reading struct {
	// Site, Meter and Address name the series; at least one must be set.
	Site, Meter, Address string
	// Time is required, and kept to the millisecond.
	Time time.Time
	// Value is a decimal of up to 38 digits, such as "15630.4", which is kept exactly.
	Value string
	// Values are further decimals by name, such as one for each tariff.
	Values map[string]string
	// Attributes are texts that are stored with the reading.
	Attributes map[string]string
	// Erase makes the reading empty its slot.
	Erase bool
}

// Reading sends readings and waits until Kafka has them all. If one is invalid,
// none is sent. After any other error some may arrive; sending all again is
// safe, because a reading overwrites its slot.
func (p *Producer) Reading(ctx context.Context, readings ...Reading) error {
	decoder, err := schema.NewDecoder(schema.Rules{})
	if err != nil {
		return fmt.Errorf("producer: %w", err)
	}
	records := make([]*kgo.Record, len(readings))
	for i, r := range readings {
		value, err := r.encode(decoder)
		if err != nil {
			return fmt.Errorf("producer: reading %d: %w", i+1, err)
		}
		// With no timestamp, the client stamps the record with the time of sending.
		records[i] = &kgo.Record{Topic: p.config.ReadingsTopic, Key: schema.SeriesKey(r.Site, r.Meter, r.Address), Value: value}
	}

	ctx, cancel := context.WithTimeout(ctx, p.config.Timeout)
	defer cancel()
	answers := make(chan error, len(records))
	for _, record := range records {
		// ctx is not passed on, because cancelling a record also fails other callers' records
		// in its partition.
		p.client.TryProduce(context.Background(), record, func(_ *kgo.Record, err error) { answers <- err })
	}
	for range records {
		if err := await(ctx, p.config.ReadingsTopic, answers); err != nil {
			return err
		}
	}
	return nil
}

func (r Reading) encode(decoder *schema.Decoder) ([]byte, error) {
	message := &schema.MeterReading{
		Site: r.Site, Meter: r.Meter, Address: r.Address,
		Value: r.Value, Values: r.Values, Attributes: r.Attributes, Erase: r.Erase,
	}
	if !r.Time.IsZero() {
		message.Time = timestamppb.New(r.Time)
	}
	value, err := schema.Marshal(message)
	if err != nil {
		return nil, err
	}
	// The reading is checked as if it arrived at its own time. Only the consumer knows how
	// old, or how far ahead, a reading may be.
	_, err = decoder.Reading(value, 0, r.Time.UnixMilli())
	return value, err
}
