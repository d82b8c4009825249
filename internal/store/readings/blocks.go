package readings

import (
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// maxBlockBytes bounds what a read or a seal moves for one block.
const maxBlockBytes = 64 << 10

// block is an encoded block, and the last time that it covers.
type block struct {
	high  int64
	bytes []byte
}

// appendBlocks encodes entries as blocks that cover the times up to high. It halves a block that
// is too large, so that late readings find room in either half.
func appendBlocks(dst []block, entries []format.Entry, high int64) []block {
	if len(entries) == 0 {
		return dst
	}
	if len(entries) <= format.MaxBlockEntries {
		if bytes := format.AppendBlock(nil, entries); len(bytes) <= maxBlockBytes || len(entries) == 1 {
			return append(dst, block{high, bytes})
		}
	}
	half := len(entries) / 2
	return appendBlocks(appendBlocks(dst, entries[:half], entries[half-1].Time), entries[half:], high)
}

// addBlocks adds the arguments of put_blocks to a call, after their number.
func addBlocks(c *ledger.Call, blocks []block) {
	c.Arg(len(blocks))
	for _, b := range blocks {
		c.Arg(b.high, b.bytes)
	}
}

// addShapes adds the arguments of put_shapes to a call, after their number.
func addShapes(c *ledger.Call, shapes map[format.ShapeID]string) {
	c.Arg(len(shapes))
	for id, shape := range shapes {
		c.Arg(id[:], shape)
	}
}
