package ledger

// A ledger describes its shard truly only while the shard's keys are all kept or all lost
// together. That does not hold when a master of a Redis Cluster fails while the shard's slot
// is moving, because keys move one at a time.
//
// So in a cluster the ledger also holds a manifest, which lists the shard's permanent keys.
// Those keys list all the others. After each failover or move, an audit checks that every
// listed key exists. A flush could run before the audit and create a lost key anew, so each
// flush also checks the keys that it writes. If the ledger itself is lost, any key that
// remains is a sign of damage, because the replay will add to it. Each of these findings
// leaves a note of damage, which stays until the operator acknowledges it.

import (
	"context"
	_ "embed" // the scripts
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// ManifestScript follows Script in the flush script.
//
//go:embed manifest.lua
var ManifestScript string

//go:embed audit.lua
var auditScript string

// These fields are in the ledger, and not in a key of their own, so that they
// cannot be lost while the positions are kept. The scripts know them too.
const (
	manifestField = "key:"   // and the name of a permanent key
	damageField   = "damage" // an incident, a space and a key's name
)

// auditKeysPerCall bounds the work of one script.
const auditKeysPerCall = 500

// AbsentKey names a key of a shard that is never written.
func (l *Ledger) AbsentKey(shard int) string { return l.layout.Prefix(shard) + "#absent" }

// auditedKey holds the ClusterState under which the last complete audit began.
func (l *Ledger) auditedKey() string { return l.layout.App + ":#audited" }

// WatchKeys adds the manifest's part to a call, straight after Begin. token is new for each flush.
func (l *Ledger) WatchKeys(c *Call, token string) { c.Arg(l.Clustered(), token) }

// ClusterState changes whenever a cluster may have lost some of a shard's keys.
type ClusterState struct {
	// Masters changes with a failover or a restart, and Moves when a key moves.
	Masters string `redis:"masters"`
	Moves   string `redis:"moves"`
}

// Masters returns ClusterState.Masters.
func (s Servers) Masters() string { return strings.Join(slices.Sorted(maps.Keys(s)), " ") }

// ClusterState returns the cluster's state now.
func (l *Ledger) ClusterState(ctx context.Context) (ClusterState, error) {
	servers, err := l.Servers(ctx, "server", "commandstats")
	state := ClusterState{Masters: servers.Masters()}
	for _, run := range slices.Sorted(maps.Keys(servers)) {
		calls, _, _ := strings.Cut(infoField(servers[run], "cmdstat_migrate"), ",")
		state.Moves += calls + ";"
	}
	return state, err
}

// Audited returns the state of the last audit, which is zero if there has been none.
func (l *Ledger) Audited(ctx context.Context) (state ClusterState, err error) {
	err = l.client.HGetAll(ctx, l.auditedKey()).Scan(&state)
	return state, err
}

// SaveAudited records that an audit which began under state has covered every shard.
func (l *Ledger) SaveAudited(ctx context.Context, state ClusterState) error {
	return l.client.HSet(ctx, l.auditedKey(), state).Err()
}

// CheckNotMoving fails while a shard's slot is moving, when the keys that have
// left can still be lost. A cluster then refuses a command on several keys of
// which one does not exist.
func (l *Ledger) CheckNotMoving(ctx context.Context) error {
	_, err := EachShard(ctx, l.client, l.layout, func(p redis.Pipeliner, shard int) *redis.IntCmd {
		return p.Exists(ctx, l.ledgerKey(shard), l.AbsentKey(shard))
	})
	if redis.HasErrorPrefix(err, "TRYAGAIN") {
		return fmt.Errorf("a slot is moving; if no resharding is under way, run redis-cli --cluster fix: %w", err)
	}
	return err
}

// AuditManifest returns a key that shows the shard to be damaged, or "". It adds to the
// manifest each key of permanent that exists, because the first release keeps no manifest. If
// forget is true, it takes lost keys out of the manifest.
func (l *Ledger) AuditManifest(ctx context.Context, shard int, permanent []string, forget bool) (damaged string, err error) {
	fields, err := l.client.HGetAll(ctx, l.ledgerKey(shard)).Result()
	if err != nil {
		return "", err
	}
	names := slices.Concat(permanent, []string{l.talliesKey(shard)})
	for field := range fields {
		if name, ok := strings.CutPrefix(field, manifestField); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for some := range slices.Chunk(slices.Compact(names), auditKeysPerCall) {
		found, err := l.client.Eval(ctx, auditScript, slices.Concat([]string{l.ledgerKey(shard)}, some), forget).Text()
		if err != nil {
			return "", err
		}
		damaged = max(damaged, found)
	}
	return damaged, nil
}

// Damage says that a shard has lost some keys and kept others.
type Damage struct {
	Shard int
	// Incident has no spaces, and is new when the damage may have grown.
	Incident string
	// Key was lost, or was left without the keys that belong with it.
	Key string
}

// NoteDamage replaces a shard's note of damage.
func (l *Ledger) NoteDamage(ctx context.Context, d Damage) error {
	return l.client.HSet(ctx, l.ledgerKey(d.Shard), damageField, d.Incident+" "+d.Key).Err()
}

// ForgetDamage removes a shard's note of damage.
func (l *Ledger) ForgetDamage(ctx context.Context, shard int) error {
	return l.client.HDel(ctx, l.ledgerKey(shard), damageField).Err()
}

// Damages returns the notes of all shards.
func (l *Ledger) Damages(ctx context.Context) ([]Damage, error) {
	notes, err := EachShard(ctx, l.client, l.layout, func(p redis.Pipeliner, shard int) *redis.StringCmd {
		return p.HGet(ctx, l.ledgerKey(shard), damageField)
	})
	if err != nil {
		return nil, err
	}
	var damages []Damage
	for shard, note := range notes {
		if !errors.Is(note.Err(), redis.Nil) {
			incident, key, _ := strings.Cut(note.Val(), " ")
			damages = append(damages, Damage{shard, incident, key})
		}
	}
	return damages, nil
}

// ClearMark returns the mark that a backfill's --clear has left in a shard, and
// whether that clear is unfinished. manifest.lua reads it too.
func (l *Ledger) ClearMark(ctx context.Context, shard int) (mark string, clearing bool, err error) {
	marks, err := l.Positions(ctx, "backfill-clear")
	if err != nil {
		return "", false, err
	}
	return marks[0][shard], strings.HasPrefix(marks[0][shard], "clearing "), nil
}
