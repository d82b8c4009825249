package format

// BlockHasFields reports whether a block may have further values or attributes from one time to
// another. It decodes no values. It reports true for a damaged block, which decoding then refuses.
func BlockHasFields(block string, from, to int64) bool {
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	if d.findFrames(block, from, to) != nil {
		return true
	}
	for i := range d.frames {
		f := &d.frames[i]
		if f.slack > 0 {
			readTimes(&f.body, d.timeSpace[:f.count], f.blockHead, f.final) // to get past them
		}
		start, tags := f.body.position, d.tagSpace[:1]
		var isConstant bool
		if tags[0], isConstant = readConstant(&f.body); !isConstant {
			f.body.position, tags = start, d.tagSpace[:f.count]
			readColumn(&f.body, tags)
		}
		for _, tag := range tags {
			if tag>>tagShapeShift != 0 {
				return true
			}
		}
	}
	return false
}
