package api

import (
	"bytes"
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"github.com/tallymeter/tallymeter/schema"
)

// replyText is a part of a reply under construction. A reply can have millions of values, so its
// methods use no reflection and allocate nothing for a usual value. They spell each value exactly
// as encoding/json does.
type replyText struct {
	bytes []byte
	// clocks has one clock for each time in an item, since each mostly resembles the last item's.
	clocks [3]clock
}

func (r *replyText) add(text string) { r.bytes = append(r.bytes, text...) }

func (r *replyText) addInt(lead string, n int64) {
	r.bytes = strconv.AppendInt(append(r.bytes, lead...), n, 10)
}

func (r *replyText) addDecimal(lead string, d schema.Decimal) {
	r.bytes, _ = d.AppendText(append(r.bytes, lead...)) // it cannot fail
}

// addTime adds the nth time of an item, without quotes.
func (r *replyText) addTime(lead string, nth int, t time.Time) {
	r.bytes = r.clocks[nth].append(append(r.bytes, lead...), t)
}

// addString adds a JSON string.
func (r *replyText) addString(lead, text string) {
	r.add(lead)
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			quoted, _ := json.Marshal(text) // a string cannot fail
			r.bytes = append(r.bytes, quoted...)
			return
		}
	}
	r.bytes = append(append(append(r.bytes, '"'), text...), '"')
}

// clock spells times as instantText does. It works out a date only once for the times that share it.
type clock struct {
	text     []byte // of some time of the day, or nil
	hourAt   int    // the index of the hour in text
	midnight int64  // in Unix seconds, if offset held all day
	offset   int
}

func (c *clock) append(dst []byte, t time.Time) []byte {
	const secondsPerDay = 24 * 60 * 60
	if t.Nanosecond() != 0 {
		return t.AppendFormat(dst, time.RFC3339Nano)
	}
	_, offset := t.Zone()
	second := uint64(t.Unix() - c.midnight)
	if c.text == nil || offset != c.offset || second >= secondsPerDay {
		c.text = t.AppendFormat(c.text[:0], time.RFC3339)
		sinceMidnight := ((t.Unix()+int64(offset))%secondsPerDay + secondsPerDay) % secondsPerDay
		c.hourAt, c.midnight, c.offset = bytes.IndexByte(c.text, 'T')+1, t.Unix()-sinceMidnight, offset
		return append(dst, c.text...)
	}
	dst = append(dst, c.text...)
	digits := dst[len(dst)-len(c.text)+c.hourAt:][:len("15:04:05")]
	hour, minute, second := second/3600, second/60%60, second%60
	digits[0], digits[1] = '0'+byte(hour/10), '0'+byte(hour%10)
	digits[3], digits[4] = '0'+byte(minute/10), '0'+byte(minute%10)
	digits[6], digits[7] = '0'+byte(second/10), '0'+byte(second%10)
	return dst
}

func instantText(t time.Time) string { return t.Format(time.RFC3339Nano) }

// A long reply is held in parts, so that it is never copied to make room. A part is full once it
// has less than partSlack left.
const (
	partBytes = 256 << 10
	partSlack = 4 << 10
)

var replyParts = sync.Pool{New: func() any { return new([partBytes]byte) }}

// heldReply is a reply that is sent only once it is complete.
type heldReply struct {
	replyText
	full      [][]byte
	fullBytes int
	borrowed  []*[partBytes]byte
}

func (h *heldReply) size() int { return h.fullBytes + len(h.bytes) }

// makeRoom begins a new part if the present one is full.
func (h *heldReply) makeRoom() {
	if cap(h.bytes)-len(h.bytes) < partSlack {
		h.nextPart()
	}
}

func (h *heldReply) nextPart() {
	if len(h.bytes) > 0 {
		h.full, h.fullBytes = append(h.full, h.bytes), h.size()
	}
	part := replyParts.Get().(*[partBytes]byte)
	h.bytes, h.borrowed = part[:0], append(h.borrowed, part)
}

func (h *heldReply) sendJSON(c *call) error {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.Header().Set("Content-Length", strconv.Itoa(h.size()))
	for _, part := range append(h.full, h.bytes) {
		if _, err := c.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// release ends the use of the reply.
func (h *heldReply) release() {
	for _, part := range h.borrowed {
		replyParts.Put(part)
	}
}
