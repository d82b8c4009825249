package schema

import "strconv"

// DefaultCategory is the category of a usage record that names none.
const DefaultCategory = "config"

// The limits of a record.
const (
	MaxRecordBytes     = 1 << 20
	MaxKeys            = 10_000 // uses and gauges together
	MaxKeyBytes        = 1024
	MaxServiceBytes    = 256 // a longer service is ignored
	MaxEnvBytes        = 256 // a longer env is ignored
	MaxCount           = 1_000_000_000_000
	MaxIdentifierBytes = 256 // of a site, a meter, an address, or the name of a value
	MaxValues          = 32
	MaxAttributes      = 32
	MaxAttributeBytes  = 4096 // names and values together

	maxCategoryLength = 64
	maxDepth          = 32
	maxDigits         = 38
)

// Usage is a decoded usage record.
type Usage struct {
	Category []byte
	Time     int64 // Unix milliseconds
	Uses     []Use // a key may recur, and its counts then add up
	Gauges   []Gauge
	// Service and Env say who used the keys, and where. Either may be empty.
	Service, Env []byte
	// ID is empty, or is shared only with repeats of this record.
	ID []byte
}

// Use is a number of uses of a key. A count of 0 says that the key is still held.
type Use struct {
	Key   []byte
	Count uint64
}

// Gauge is the present value of a key.
type Gauge struct {
	Key   []byte
	Value float64
}

// Reading is a decoded meter reading. Once it is checked, its Values and
// Attributes are sorted by name and unique, and an erasing one has no content.
type Reading struct {
	Site, Meter, Address []byte
	Time                 int64 // Unix milliseconds
	Value                Decimal
	HasValue, Erase      bool
	Values               []Field
	Attributes           []Attribute
}

// Field is a named decimal of a reading, such as one tariff's register.
type Field struct {
	Name  string
	Value Decimal
}

// Attribute is a named text of a reading, such as its quality.
type Attribute struct{ Name, Value string }

// SeriesKey returns the Kafka record key that keeps a series in one partition:
// for each part its length in bytes, a colon and its bytes, as in "2:S12:M16:310115".
func SeriesKey(site, meter, address string) []byte {
	key := make([]byte, 0, len(site)+len(meter)+len(address)+3*len("256:"))
	for _, part := range [...]string{site, meter, address} {
		key = strconv.AppendInt(key, int64(len(part)), 10)
		key = append(append(key, ':'), part...)
	}
	return key
}
