package readings

import "github.com/tallymeter/tallymeter/internal/store/format"

// sharedSlots builds a list in which a slot can hold several readings.
type sharedSlots struct {
	slots  []string
	shared [][]byte // by slot, once any has a second reading
}

func (s *sharedSlots) add(index int, e format.Element) {
	if s.slots[index] == "" {
		s.slots[index] = string(e)
		return
	}
	if s.shared == nil {
		s.shared = make([][]byte, len(s.slots))
	}
	if s.shared[index] == nil {
		s.shared[index] = format.AppendShared(make([]byte, 0, 256), format.Element(s.slots[index]))
	}
	s.shared[index] = format.AppendShared(s.shared[index], e)
}

// close puts the shared elements into their slots, and returns their bytes.
func (s *sharedSlots) close() (bytes int) {
	for index, shared := range s.shared {
		if shared != nil {
			s.slots[index], bytes = string(shared), bytes+len(shared)
		}
	}
	return bytes
}
