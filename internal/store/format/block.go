package format

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"unsafe"
)

// MaxBlockEntries is the most entries that one block holds.
const MaxBlockEntries = 16384

const (
	blockKind     = 1   // the first byte; other values are kept for later kinds of block
	frameEntries  = 256 // a reader decodes or skips this many entries at a time
	checksumBytes = 4
)

var (
	castagnoli     = crc32.MakeTable(crc32.Castagnoli)
	errBlockLayout = fmt.Errorf("%w: a block's content is malformed", ErrDamaged)
)

// AppendBlock appends the block that holds entries. docs/blocks.md describes its bytes.
//
// There must be 1 to MaxBlockEntries entries, with strictly rising times within ±2^52, and
// with content within the schema's limits. AppendBlock panics otherwise, because the caller
// would replace readings with a block that nobody can decode.
func AppendBlock(dst []byte, entries []Entry) []byte {
	head := headOf(entries)
	w := bitWriter{bytes: append(dst, blockKind)}
	head.write(&w)
	for ; len(entries) > frameEntries; entries = entries[frameEntries:] {
		start := len(w.align())
		slack := head.slackOf(entries[:frameEntries+1])
		w.number(slack)
		writeFrame(&w, entries[:frameEntries], head.step, slack)
		var size [binary.MaxVarintLen64]byte
		width := binary.PutUvarint(size[:], uint64(len(w.align())-start))
		w.bytes = slices.Insert(w.bytes, start, size[:width]...)
	}
	writeFrame(&w, entries, head.step, head.slackOf(entries))
	block := w.align()
	return binary.LittleEndian.AppendUint32(block, crc32.Checksum(block[len(dst):], castagnoli))
}

// DecodeBlock appends the block's entries with from <= Time <= to, oldest first. It decodes
// only the frames that hold such times. An error wraps ErrDamaged, and comes with dst at its
// old length. The entries share no memory with block.
func DecodeBlock(dst []Entry, block string, from, to int64) ([]Entry, error) {
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	if err := d.findFrames(block, from, to); err != nil {
		return dst, err
	}
	out := dst
	for _, f := range d.frames {
		d.readColumns(&f)
		if !d.readShapes(&f.body) {
			return dst, errBlockLayout
		}
		out = d.appendEntries(out, from, to)
	}
	return out, nil
}

// findFrames sets d.frames to those of a block's frames that can hold a time from from to to.
func (d *decoder) findFrames(block string, from, to int64) error {
	b, err := OpenBlock(block)
	if err != nil {
		return err
	}
	return d.findFramesOf(&b, from, to)
}

// findFramesOf is findFrames for a block that is open.
func (d *decoder) findFramesOf(b *Block, from, to int64) error {
	d.frames = d.frames[:0]
	// rest describes the entries from the next frame on.
	rest, r := b.head, b.frames
	if rest.count == 0 || from > rest.last() || to < rest.first || from > to {
		return nil
	}
	for rest.count > frameEntries {
		f := frame{body: bitReader{bytes: r.sized()}}
		f.blockHead = blockHead{first: rest.first, step: rest.step, count: frameEntries, slack: f.body.number()}
		if f.slack > rest.slack || f.body.failed() {
			return errBlockLayout
		}
		rest.first = f.last() + rest.step
		rest.count -= f.count
		rest.slack -= f.slack
		if from < rest.first {
			d.frames = append(d.frames, f)
		}
		if to < rest.first {
			return nil
		}
	}
	d.frames = append(d.frames, frame{blockHead: rest, body: r, final: true})
	return nil
}

// Block is a block whose checksum is right and whose head has been read. The zero value has no
// entries.
type Block struct {
	head   blockHead
	frames bitReader
}

// OpenBlock checks a block's checksum, and then reads only its head. An error wraps ErrDamaged.
func OpenBlock(block string) (Block, error) {
	// Nothing writes to these bytes, and a copy would cost more than reading one frame.
	bytes := unsafe.Slice(unsafe.StringData(block), len(block))
	end := len(bytes) - checksumBytes
	if end < 1 || crc32.Checksum(bytes[:end], castagnoli) != binary.LittleEndian.Uint32(bytes[end:]) {
		return Block{}, fmt.Errorf("%w: a block of %d bytes does not match its checksum", ErrDamaged, len(block))
	}
	if bytes[0] != blockKind {
		return Block{}, fmt.Errorf("%w: a block is of kind %d, and this release reads only kind %d", ErrDamaged, bytes[0], blockKind)
	}
	r := bitReader{bytes: bytes[1:end]}
	head := readHead(&r)
	if r.failed() {
		return Block{}, errBlockLayout
	}
	return Block{head, r}, nil
}

// Span returns the times of the first and last entries, and the number of entries.
func (b *Block) Span() (first, last int64, count int) {
	return b.head.first, b.head.last(), b.head.count
}
