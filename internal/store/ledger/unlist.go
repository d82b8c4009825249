package ledger

// ManifestKey names the hash that has a shard's manifest. A script that removes a permanent key
// on purpose must also delete that key's field, or an audit would report it as lost.
func (l *Ledger) ManifestKey(shard int) string { return l.ledgerKey(shard) }
