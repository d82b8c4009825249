package usage

// Shrink makes small data take the paths of large data.
func (r *Reader) Shrink(rangeMembers, cacheBytes int) {
	r.rangeMembers, r.cache.budget = rangeMembers, cacheBytes
}

// CachedBytes adds up the tables, without trusting the cache's own account.
func (r *Reader) CachedBytes() (bytes int) {
	for _, t := range r.cache.tables {
		bytes += t.bytes()
	}
	return bytes
}
