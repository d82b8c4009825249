package caveat

// WithoutMarks takes out the cause that stands for all marks of displaced readings, for a caller
// that looks up the marks of its own series. It reports whether there was one.
func (causes Causes) WithoutMarks() (others Causes, hasMarks bool) {
	others, m := causes.cutMarks()
	return others, m != nil
}
