package schema

import (
	"time"

	"github.com/golang/protobuf/proto" //nolint:staticcheck // the project's chosen front for google.golang.org/protobuf
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Marshal encodes a [UsageEvent] or a [MeterReading] as the value of a Kafka record.
func Marshal(message proto.Message) ([]byte, error) { return proto.Marshal(message) }

// Unmarshal decodes plain protobuf into message and checks nothing else. To
// read a record as the consumer does, use a [Decoder].
func Unmarshal(value []byte, message proto.Message) error { return proto.Unmarshal(value, message) }

// Event returns a checked record as a message that shares no memory with it.
func (u *Usage) Event() *UsageEvent {
	event := &UsageEvent{
		Category: string(u.Category), Time: timestamppb.New(time.UnixMilli(u.Time)),
		Service: string(u.Service), Env: string(u.Env), Id: string(u.ID),
	}
	// The first use goes in key, where decoding is quickest. That is also the
	// one key that a decoded record can repeat, so no sum passes MaxCount.
	if len(u.Uses) > 0 {
		event.Key = string(u.Uses[0].Key)
		if count := u.Uses[0].Count; count != 1 {
			event.Count = &count
		}
	}
	if len(u.Uses) > 1 {
		event.Counts = make(map[string]uint64, len(u.Uses)-1)
		for _, use := range u.Uses[1:] {
			event.Counts[string(use.Key)] += use.Count
		}
	}
	if len(u.Gauges) > 0 {
		event.Gauges = make(map[string]float64, len(u.Gauges))
		for _, gauge := range u.Gauges {
			event.Gauges[string(gauge.Key)] = gauge.Value
		}
	}
	return event
}

// Message returns a checked reading as a message that shares no memory with it.
func (r *Reading) Message() *MeterReading {
	message := &MeterReading{
		Site: string(r.Site), Meter: string(r.Meter), Address: string(r.Address),
		Time: timestamppb.New(time.UnixMilli(r.Time)), Erase: r.Erase,
	}
	if r.HasValue {
		message.Value = r.Value.String()
	}
	if len(r.Values) > 0 {
		message.Values = make(map[string]string, len(r.Values))
		for _, field := range r.Values {
			message.Values[field.Name] = field.Value.String()
		}
	}
	if len(r.Attributes) > 0 {
		message.Attributes = make(map[string]string, len(r.Attributes))
		for _, attribute := range r.Attributes {
			message.Attributes[attribute.Name] = attribute.Value
		}
	}
	return message
}
