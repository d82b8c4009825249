package ledger

// An app's settings are stored in #settings and in each shard's ledger, and no one step can
// change them all. So the app is at the highest stage that any of those places shows, and no place
// is ever lowered. An upgrade takes effect with its first write. Every writer that then finds
// a place behind raises it, whether the upgrade was killed or a restore took that place back.
//
// A restore can also take every place back. An instance that keeps the latest readings then goes
// on in format 1, so that the first release can use the app again. One that has been keeping all
// readings cannot write that format, and repeats the upgrade.

import (
	"context"
	_ "embed" // the script
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

//go:embed raise.lua
var raiseScript string

// stage is the part of an app's settings that an upgrade raises.
type stage int

const (
	format1 stage = iota
	keepsLatest
	keepsAll
	stages
)

func (l *Ledger) settingsAt(s stage) format.Settings {
	settings := l.layout.Settings
	settings.Format, settings.KeepAll = 2, s == keepsAll
	if s == format1 {
		settings.Format = 1
	}
	return settings
}

// stageOf returns -1 for settings that differ from ours in more than their stage.
func (l *Ledger) stageOf(stored string) stage { return stage(slices.Index(l.fingerprints, stored)) }

// unsealedKey names a shard's index of the buckets that wait to be sealed, which package readings
// owns. Its empty member says that the shard may also have lists that are not in the index.
func (l *Ledger) unsealedKey(shard int) string { return l.layout.Prefix(shard) + "#unsealed" }

// Survey is what Redis holds of an app's settings.
type Survey struct {
	// Settings are the app's, or those with which this instance would create it.
	format.Settings
	// Exists says that Redis has the app's settings somewhere, and Saved that #settings has them.
	Exists, Saved bool
	// Behind lists the shards that an upgrade has yet to raise.
	Behind []int

	stage          stage
	settingsBehind bool
}

// Unfinished reports whether an upgrade has begun and has not reached every place.
func (s Survey) Unfinished() bool { return s.settingsBehind || len(s.Behind) > 0 }

// Survey is CheckSettings with its findings.
func (l *Ledger) Survey(ctx context.Context) (Survey, error) {
	found, err := l.survey(ctx)
	if err != nil {
		return found, err
	}
	if found.KeepAll != l.layout.KeepAll {
		return found, l.mismatch(l.fingerprints[found.stage])
	}
	if found.Exists {
		l.appSeen.Store(true)
		l.format.Store(int64(found.Format))
	}
	return found, nil
}

// survey accepts an app at any stage.
func (l *Ledger) survey(ctx context.Context) (Survey, error) {
	saved, err := storedSettings(ctx, l.client, l.layout.App)
	found := Survey{Saved: err == nil, stage: l.stageOf(saved)}
	switch {
	case err != nil && !errors.Is(err, ErrNoApp):
		return found, err
	case found.Saved && found.stage < 0:
		return found, l.mismatch(saved)
	}
	held, err := EachShard(ctx, l.client, l.layout, func(p redis.Pipeliner, shard int) *redis.StringCmd {
		return p.HGet(ctx, l.ledgerKey(shard), "settings")
	})
	if err != nil {
		return found, err
	}
	// A cluster can lose #settings alone. The ledger of shard 0 has the same name for every
	// number of shards above 1.
	if first := held[0].Val(); !found.Saved && first != "" && l.stageOf(first) < 0 {
		return found, l.mismatch(first)
	}
	for _, settings := range held {
		found.stage = max(found.stage, l.stageOf(settings.Val()))
	}
	found.Exists = found.stage >= 0
	if !found.Exists || l.layout.KeepAll && l.appSeen.Load() {
		ours, _ := l.writable()
		found.stage = l.stageOf(ours)
	}
	found.Settings = l.settingsAt(found.stage)
	found.settingsBehind = found.Saved && l.stageOf(saved) < found.stage
	for shard, settings := range held {
		if s := l.stageOf(settings.Val()); s >= 0 && s < found.stage {
			found.Behind = append(found.Behind, shard)
		}
	}
	return found, nil
}

// target is the stage to which this instance's settings upgrade an app.
func (l *Ledger) target() stage {
	if l.layout.KeepAll {
		return keepsAll
	}
	return keepsLatest
}

// CheckUpgrade fails if Upgrade would refuse the app, with ErrNoApp if there is none. It writes
// nothing.
func (l *Ledger) CheckUpgrade(ctx context.Context) (Survey, error) {
	found, err := l.survey(ctx)
	switch {
	case err != nil:
		return found, err
	case !found.Exists:
		return found, ErrNoApp
	case found.stage > l.target():
		return found, l.mismatch(l.fingerprints[found.stage])
	}
	return found, nil
}

// Upgrade raises the app to the latest format, and to keeping all readings if this instance does.
// It returns what it found beforehand. It is safe to interrupt and to repeat.
func (l *Ledger) Upgrade(ctx context.Context) (Survey, error) {
	before, err := l.CheckUpgrade(ctx)
	if err != nil {
		return before, err
	}
	// A shard with no ledger gets one, or a running program of the first release could write there.
	every := make([]int, l.layout.Shards)
	for shard := range every {
		every[shard] = shard
	}
	if err := l.raise(ctx, l.target(), every); err != nil {
		return before, err
	}
	after, err := l.Survey(ctx)
	if err == nil && (after.stage != l.target() || !after.Saved || after.Unfinished()) {
		err = errors.New("the app's settings went back during the upgrade, as after a failover")
	}
	return before, err
}

// raise brings #settings and then the shards up to a stage.
func (l *Ledger) raise(ctx context.Context, to stage, shards []int) error {
	args := []any{l.fingerprints[to]}
	for _, lower := range l.fingerprints[:to] {
		args = append(args, lower)
	}
	raiseOne := func(keys ...string) error {
		stored, err := l.client.Eval(ctx, raiseScript, keys, args...).Text()
		if err != nil {
			return fmt.Errorf("upgrading the Redis key %q: %w", keys[0], err)
		}
		if stored != l.fingerprints[to] {
			return l.mismatch(stored)
		}
		return nil
	}
	if err := raiseOne(settingsKey(l.layout.App)); err != nil {
		return err
	}
	for _, shard := range shards {
		if err := raiseOne(l.ledgerKey(shard), l.unsealedKey(shard)); err != nil {
			return err
		}
	}
	return nil
}
