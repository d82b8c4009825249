package schema

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/runtime/protoiface"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// The functions here decode with the protobuf library. They read maps in key order, so that a
// record with several faults is always rejected for the same one.

func (d *Decoder) usageFromProtobuf(body []byte, stamp int64) (err error) {
	var event UsageEvent
	if err = d.unmarshal(body, &event); err != nil {
		if cleaned := d.withoutBadLabels(body); 0 < len(cleaned) && len(cleaned) < len(body) {
			err = d.unmarshal(cleaned, &event)
		}
	}
	if err != nil {
		return err
	}
	if len(event.Counts)+len(event.Gauges) > MaxKeys {
		return tooMany("keys", MaxKeys)
	}
	u := d.newUsage(stamp)
	u.Category = bytesOf(event.Category)
	u.Service, u.Env, u.ID = bytesOf(event.Service), bytesOf(event.Env), bytesOf(event.Id)
	switch {
	case event.Key != "" && event.Count == nil:
		u.Uses = append(u.Uses, Use{bytesOf(event.Key), 1})
	case event.Key != "":
		u.Uses = append(u.Uses, Use{bytesOf(event.Key), *event.Count})
	case event.GetCount() > 0:
		return missingKey()
	}
	for _, key := range slices.Sorted(maps.Keys(event.Counts)) {
		u.Uses = append(u.Uses, Use{bytesOf(key), event.Counts[key]})
	}
	for _, key := range slices.Sorted(maps.Keys(event.Gauges)) {
		u.Gauges = append(u.Gauges, Gauge{bytesOf(key), event.Gauges[key]})
	}
	if event.Time != nil {
		u.Time, err = timeFromProtobuf(event.Time)
	} else if stamp <= 0 {
		err = missingUsageTime()
	}
	return err
}

func (d *Decoder) readingFromProtobuf(body []byte) (err error) {
	var message MeterReading
	if err := d.unmarshal(body, &message); err != nil {
		return err
	}
	if len(message.Values) > MaxValues {
		return tooMany("values", MaxValues)
	}
	if len(message.Attributes) > MaxAttributes {
		return tooMany("attributes", MaxAttributes)
	}
	r := d.newReading()
	r.Site, r.Meter, r.Address = bytesOf(message.Site), bytesOf(message.Meter), bytesOf(message.Address)
	r.Erase = message.Erase
	if err := r.setValue(message.Value); err != nil {
		return inField("value", err)
	}
	for _, name := range slices.Sorted(maps.Keys(message.Values)) {
		value, err := ParseDecimal(message.Values[name])
		if err != nil {
			return inField("values "+quote(name), err)
		}
		r.Values = append(r.Values, Field{name, value})
	}
	for name, value := range message.Attributes { // CheckReading sorts these
		r.Attributes = append(r.Attributes, Attribute{name, value})
	}
	if message.Time == nil {
		return missingReadingTime()
	}
	r.Time, err = timeFromProtobuf(message.Time)
	return err
}

// setValue treats an empty text as no value, because protobuf cannot tell the two apart.
func (r *Reading) setValue(text string) (err error) {
	r.HasValue = text != ""
	if r.HasValue {
		r.Value, err = ParseDecimal(text)
	}
	return err
}

type generatedMessage interface {
	protoiface.MessageV1
	protoreflect.ProtoMessage
}

// unmarshal is stricter than the library, which treats a known field of the wrong type as an
// unknown one. A count sent as text would then silently count as 1.
func (d *Decoder) unmarshal(body []byte, message generatedMessage) error {
	if err := Unmarshal(body, message); err != nil {
		return unreadable(body, err.Error())
	}
	reflected := message.ProtoReflect()
	unknown := reflected.GetUnknown()
	if len(unknown) == len(body) { // short text often parses as unknown fields
		return unreadable(body, "it has no field of a "+string(reflected.Descriptor().Name()))
	}
	for len(unknown) > 0 {
		number, _, size := protowire.ConsumeField(unknown)
		if size < 0 {
			return unreadable(body, protowire.ParseError(size).Error())
		}
		if field := reflected.Descriptor().Fields().ByNumber(number); field != nil {
			return reject(ReasonMalformed, "%s: wrong protobuf type for field %d; is the record a %s?",
				field.Name(), number, reflected.Descriptor().Name())
		}
		d.reportUnknownField(fmt.Sprintf("protobuf field %d", number))
		unknown = unknown[size:]
	}
	return nil
}

func timeFromProtobuf(t *timestamppb.Timestamp) (int64, error) {
	ms, ok := millis(t.Seconds, int64(t.Nanos))
	if !ok {
		return 0, reject(ReasonBadTime, "time: %d seconds and %d nanoseconds is not a time of the years 1 to 9999", t.Seconds, t.Nanos)
	}
	return ms, nil
}

func millis(seconds, nanos int64) (ms int64, ok bool) {
	return seconds*1000 + nanos/1e6, seconds >= firstTime/1000 && seconds <= lastTime/1000 && nanos >= 0 && nanos < 1e9
}
