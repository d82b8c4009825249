package format

// Shared reports whether e holds several elements of one slot. The other methods of Element
// are for those elements, and not for e.
func (e Element) Shared() bool { return e != "" && e[0] == formShared }

// AppendShared adds an element that is not shared to a shared one, which begins as no bytes.
func AppendShared(shared []byte, e Element) []byte {
	if len(shared) == 0 {
		shared = append(shared, formShared)
	}
	return appendSized(shared, string(e))
}

// Members appends the elements that e holds, in the order of their arrival. An element that
// is not shared holds itself, and an empty one holds none.
func (e Element) Members(dst []Element) ([]Element, error) {
	switch {
	case e == "":
		return dst, nil
	case !e.Shared():
		return append(dst, e), nil
	}
	for r := (reader{rest: string(e[1:])}); ; {
		member := Element(r.sized())
		if member == "" || member.Shared() {
			return dst, ErrDamaged
		}
		if dst = append(dst, member); r.rest == "" {
			return dst, nil
		}
	}
}
