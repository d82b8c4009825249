package schema

import "google.golang.org/protobuf/encoding/protowire"

// The functions here are a fast path. They read the common protobuf record, which has no maps,
// without allocating. They report false for anything else, such as an unknown or misplaced
// field or any fault, and the protobuf library then decodes the record. So they only need to
// be right about what they accept. UTF-8 is checked later.

// Tags, as a field's number and wire type.
const (
	tagCategory = 1<<3 | byte(protowire.BytesType)
	tagKey      = 2<<3 | byte(protowire.BytesType)
	tagCount    = 3<<3 | byte(protowire.VarintType)
	tagTime     = 4<<3 | byte(protowire.BytesType)
	tagService  = serviceNumber<<3 | byte(protowire.BytesType)
	tagEnv      = envNumber<<3 | byte(protowire.BytesType)
	tagID       = idNumber<<3 | byte(protowire.BytesType)

	tagSite    = 1<<3 | byte(protowire.BytesType)
	tagMeter   = 2<<3 | byte(protowire.BytesType)
	tagAddress = 3<<3 | byte(protowire.BytesType)
	tagValue   = 5<<3 | byte(protowire.BytesType)
	tagErase   = 7<<3 | byte(protowire.VarintType)

	tagSeconds = 1<<3 | byte(protowire.VarintType)
	tagNanos   = 2<<3 | byte(protowire.VarintType)
)

func (d *Decoder) usageFromWire(b []byte, stamp int64) bool {
	u := d.newUsage(stamp)
	use := Use{Count: 1}
	u.Category, b = cutBytes(b, tagCategory)
	use.Key, b = cutBytes(b, tagKey)
	use.Count, b = cutVarint(b, tagCount, 1)
	timestamp, b := cutBytes(b, tagTime)
	if len(b) > 0 && b[0] != tagCount {
		u.Service, b = cutBytes(b, tagService)
		u.Env, b = cutBytes(b, tagEnv)
		u.ID, b = cutBytes(b, tagID)
	}
	// Go's encoder writes an optional field after the others.
	use.Count, b = cutVarint(b, tagCount, use.Count)
	ok := stamp > 0
	if timestamp != nil {
		u.Time, ok = timeFromWire(timestamp)
	}
	u.Uses = append(u.Uses, use)
	return ok && len(b) == 0
}

func (d *Decoder) readingFromWire(b []byte) (ok bool) {
	r := d.newReading()
	r.Site, b = cutBytes(b, tagSite)
	r.Meter, b = cutBytes(b, tagMeter)
	r.Address, b = cutBytes(b, tagAddress)
	timestamp, b := cutBytes(b, tagTime)
	value, b := cutBytes(b, tagValue)
	erase, b := cutVarint(b, tagErase, 0)
	if len(b) > 0 || timestamp == nil {
		return false
	}
	r.Erase = erase != 0
	r.Time, ok = timeFromWire(timestamp)
	return ok && r.setValue(stringOf(value)) == nil
}

func timeFromWire(b []byte) (ms int64, ok bool) {
	seconds, b := cutVarint(b, tagSeconds, 0)
	nanos, b := cutVarint(b, tagNanos, 0)
	ms, ok = millis(int64(seconds), int64(nanos))
	return ms, ok && len(b) == 0
}

// cutBytes takes the field with the given tag off the front of b. If it is not
// there, or not whole, the value is nil and b is left as it was.
func cutBytes(b []byte, tag byte) (value, rest []byte) {
	if len(b) < 2 || b[0] != tag {
		return nil, b
	}
	if end := 2 + int(b[1]); b[1] < 0x80 && end <= len(b) {
		return b[2:end:end], b[end:]
	}
	value, n := protowire.ConsumeBytes(b[1:])
	if n < 0 {
		return nil, b
	}
	return value[:len(value):len(value)], b[1+n:]
}

// cutVarint is like cutBytes, with a value for when the field is absent.
func cutVarint(b []byte, tag byte, absent uint64) (value uint64, rest []byte) {
	if len(b) > 0 && b[0] == tag {
		if value, n := protowire.ConsumeVarint(b[1:]); n > 0 {
			return value, b[1+n:]
		}
	}
	return absent, b
}
