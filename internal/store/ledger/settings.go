package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/store/format"
)

// ErrNoApp says that Redis holds no settings for an app.
var ErrNoApp = errors.New("nothing has been stored for this app yet")

func settingsKey(app string) string { return app + ":#settings" }

// fingerprint is the stored form of the settings.
func fingerprint(s format.Settings) string {
	return fmt.Sprintf(`{"format":%d,"shards":%d,"timezone":%q,"slot":%q,"bucket_slots":%d}`,
		s.Format, s.Shards, s.Timezone, s.Slot.String(), s.BucketSlots)
}

func parseSettings(app, stored string) (format.Settings, error) {
	var version struct{ Format int }
	if json.Unmarshal([]byte(stored), &version) == nil && version.Format > format.Version {
		return format.Settings{}, setting.Errorf("app", "%q is stored in format %d, and this release reads up to format %d: upgrade it",
			app, version.Format, format.Version)
	}
	var s format.Settings
	if json.Unmarshal([]byte(stored), &s) != nil || s.Format < 1 || s.Shards < 1 || s.BucketSlots < 1 {
		return s, fmt.Errorf("the Redis key %q holds something that Tallymeter did not write", settingsKey(app))
	}
	return s, nil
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
// settings. It writes nothing.
func (l *Ledger) CheckSettings(ctx context.Context) error {
	if err := l.compareStored(ctx); !errors.Is(err, ErrNoApp) {
		return err
	}
	return nil
}

// SaveSettings is CheckSettings for a writer: it stores the settings if Redis
// has none.
func (l *Ledger) SaveSettings(ctx context.Context) error {
	if err := l.compareStored(ctx); !errors.Is(err, ErrNoApp) {
		return err
	}
	if err := l.ignoreEvictionsBeforeApp(ctx); err != nil {
		return err
	}
	if err := l.client.SetNX(ctx, settingsKey(l.layout.App), l.fingerprint, 0).Err(); err != nil {
		return err
	}
	return l.compareStored(ctx)
}

func (l *Ledger) compareStored(ctx context.Context) error {
	stored, err := storedSettings(ctx, l.client, l.layout.App)
	if errors.Is(err, ErrNoApp) {
		// A cluster can lose the settings key alone. The ledger of shard 0 also holds the
		// settings, and it has the same name for every number of shards above 1.
		if held, _ := l.client.HGet(ctx, l.ledgerKey(0), "settings").Result(); held != "" && held != l.fingerprint {
			return l.mismatch(held)
		}
	}
	if err != nil {
		return err
	}
	l.appSeen.Store(true)
	if stored == l.fingerprint {
		return nil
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
	return fmt.Errorf("the stored settings of app %q were edited: %s", l.layout.App, stored)
}
