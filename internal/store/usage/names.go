package usage

import (
	"hash/maphash"
	"slices"
	"unsafe"
)

var nameSeed = maphash.MakeSeed()

// names numbers a shard's keys in the order in which they were added. It takes about 12 bytes
// for a key beside its text, where a map and a slice take 70, and it holds no pointers for the
// garbage collector to follow. The zero value is empty.
type names struct {
	text []byte   // all the keys, which never change once they are appended
	ends []uint32 // where each key ends in text
	// slots is a hash table with linear probing, at most half full. It holds numbers plus one.
	slots []uint32
	// shared says that a snapshot uses slots, which must therefore be copied before a change.
	shared bool
}

func (n *names) len() int { return len(n.ends) }

func (n *names) bytes() int { return cap(n.text) + 4*cap(n.ends) + 4*len(n.slots) }

func (n *names) at(number int) string {
	start := uint32(0)
	if number > 0 {
		start = n.ends[number-1]
	}
	name := n.text[start:n.ends[number]]
	return unsafe.String(unsafe.SliceData(name), len(name))
}

// slotOf returns the slot that holds a key's number, or the empty one that would.
func (n *names) slotOf(name string) int {
	mask := len(n.slots) - 1
	slot := int(maphash.String(nameSeed, name)) & mask
	for n.slots[slot] != 0 && n.at(int(n.slots[slot]-1)) != name {
		slot = (slot + 1) & mask
	}
	return slot
}

// find returns a key's number, or -1.
func (n *names) find(name string) int {
	if len(n.slots) == 0 {
		return -1
	}
	return int(n.slots[n.slotOf(name)]) - 1
}

// add returns a key's number, and gives it the next one if it has none.
func (n *names) add(name string) int {
	if number := n.find(name); number >= 0 {
		return number
	}
	if 2*n.len() >= len(n.slots) {
		n.slots = make([]uint32, max(8, 2*len(n.slots)))
		for number := range n.len() {
			n.slots[n.slotOf(n.at(number))] = uint32(number + 1)
		}
	} else if n.shared {
		n.slots = slices.Clone(n.slots)
	}
	n.text = append(n.text, name...)
	n.ends, n.shared = append(n.ends, uint32(len(n.text))), false
	n.slots[n.slotOf(name)] = uint32(n.len())
	return n.len() - 1
}

// snapshot returns the present names. Later additions to either side do not reach the other.
func (n *names) snapshot() names {
	n.shared = true
	return names{text: slices.Clip(n.text), ends: slices.Clip(n.ends), slots: n.slots, shared: true}
}
