package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/store/format"
)

// ErrNoApp says that Redis holds no settings for an app.
var ErrNoApp = errors.New("nothing has been stored for this app yet")

func settingsKey(app string) string { return app + ":#settings" }

// fingerprint is the stored form of the settings. The first release compares that of format 1
// byte for byte.
func fingerprint(s format.Settings) string {
	keep := ""
	if s.KeepAll {
		keep = `,"keep":"all"`
	} else if s.Format > 1 {
		keep = `,"keep":"latest"`
	}
	return fmt.Sprintf(`{"format":%d,"shards":%d,"timezone":%q,"slot":%q,"bucket_slots":%d%s}`,
		s.Format, s.Shards, s.Timezone, s.Slot.String(), s.BucketSlots, keep)
}

func parseSettings(app, stored string) (format.Settings, error) {
	var version struct{ Format int }
	if json.Unmarshal([]byte(stored), &version) == nil && version.Format > format.Version {
		return format.Settings{}, setting.Errorf("app", "%q is stored in format %d, and this release reads up to format %d: upgrade it",
			app, version.Format, format.Version)
	}
	var s struct {
		format.Settings
		Keep string
	}
	if json.Unmarshal([]byte(stored), &s) != nil || s.Format < 1 || s.Shards < 1 || s.BucketSlots < 1 {
		return s.Settings, fmt.Errorf("the Redis key %q holds something that Tallymeter did not write", settingsKey(app))
	}
	s.KeepAll = s.Keep == "all"
	return s.Settings, nil
}

func storedSettings(ctx context.Context, client redis.UniversalClient, app string) (string, error) {
	p := client.Pipeline()
	get := p.Get(ctx, settingsKey(app))
	if err := Exec(ctx, p); err != nil {
		return "", err
	}
	if errors.Is(get.Err(), redis.Nil) {
		return "", ErrNoApp
	}
	return get.Val(), nil
}

// LoadLayout returns the layout that an app's data was stored with.
func LoadLayout(ctx context.Context, client redis.UniversalClient, app string) (*format.Layout, error) {
	stored, err := storedSettings(ctx, client, app)
	if err != nil {
		return nil, err
	}
	s, err := parseSettings(app, stored)
	if err != nil {
		return nil, err
	}
	return format.NewLayout(app, s)
}

// CheckSettings returns a setting.Error if the app was stored with other
// settings. Any format that this release reads will do. It writes nothing.
func (l *Ledger) CheckSettings(ctx context.Context) error {
	_, err := l.Survey(ctx)
	return err
}

// SaveSettings is CheckSettings for a writer. It stores the settings if Redis has none, and
// finishes an upgrade that was interrupted, or that a restore has partly undone.
func (l *Ledger) SaveSettings(ctx context.Context) error {
	found, err := l.Survey(ctx)
	if err == nil && !found.Saved {
		found, err = l.create(ctx, found.stage)
	}
	if err != nil || !found.Unfinished() {
		return err
	}
	return l.raise(ctx, found.stage, found.Behind)
}

func (l *Ledger) create(ctx context.Context, s stage) (Survey, error) {
	if err := l.ignoreEvictionsBeforeApp(ctx); err != nil {
		return Survey{}, err
	}
	if err := l.client.SetNX(ctx, settingsKey(l.layout.App), l.fingerprints[s], 0).Err(); err != nil {
		return Survey{}, err
	}
	return l.Survey(ctx) // another program may have come first
}

// writable returns the two fingerprints with which a shard takes this instance's writes. The
// first is for a shard that has no ledger.
func (l *Ledger) writable() (ours, other string) {
	switch {
	case l.layout.KeepAll:
		return l.fingerprints[keepsAll], l.fingerprints[keepsAll]
	case l.Format() == 1:
		return l.fingerprints[format1], l.fingerprints[keepsLatest]
	}
	return l.fingerprints[keepsLatest], l.fingerprints[format1]
}

// refusedBy explains why a shard with the stored settings took no write.
func (l *Ledger) refusedBy(stored string) error {
	if l.layout.KeepAll && slices.Contains(l.fingerprints, stored) {
		// The writer starts again with SaveSettings, which raises the shard or says why not.
		return fmt.Errorf("a shard has not been upgraded to keep all readings: %w", ErrMoved)
	}
	return l.mismatch(stored)
}

// mismatch names the setting in which stored differs from ours.
func (l *Ledger) mismatch(stored string) error {
	theirs, err := parseSettings(l.layout.App, stored)
	if err != nil {
		return err
	}
	ours := l.layout.Settings
	if ours.KeepAll && !theirs.KeepAll && ours.BucketSlots != theirs.BucketSlots {
		return setting.Errorf("readings.keep", "is all, but app %q is stored in format %d with one reading for each slot: "+
			"set readings.bucket_slots to the app's %d and run consumer --upgrade, or set readings.keep to latest",
			l.layout.App, theirs.Format, theirs.BucketSlots)
	}
	if theirs.KeepAll && !ours.KeepAll {
		return setting.Errorf("readings.keep", "is latest or unset, but app %q is stored with all: use that, or replay into a new app", l.layout.App)
	}
	for _, s := range []struct {
		key          string
		ours, theirs any
	}{
		{"redis.shards", ours.Shards, theirs.Shards},
		{"timezone", ours.Timezone, theirs.Timezone},
		{"readings.slot", ours.Slot, theirs.Slot},
		{"readings.bucket_slots", ours.BucketSlots, theirs.BucketSlots},
	} {
		if s.ours != s.theirs {
			return setting.Errorf(s.key, "is %v, but app %q is stored with %v: use that, or replay into a new app",
				s.ours, l.layout.App, s.theirs)
		}
	}
	if ours.KeepAll && !theirs.KeepAll {
		return setting.Errorf("readings.keep", "is all, but app %q is stored in format %d with one reading for each slot: "+
			"run consumer --upgrade with this configuration, or set it to latest", l.layout.App, theirs.Format)
	}
	return fmt.Errorf("the stored settings of app %q were edited: %s", l.layout.App, stored)
}
