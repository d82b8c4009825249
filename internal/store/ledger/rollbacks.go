package ledger

// Rollbacks has the times, in Unix milliseconds, at which consumers last saw that
// Redis had gone back. Each writes under the name of one of its partitions, so
// that none replaces another's later time.
func (l *Ledger) Rollbacks() Notes[int64] {
	return Notes[int64]{l.client, l.layout.App + ":#rollbacks"}
}
