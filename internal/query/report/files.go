package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/keyfile"
	"github.com/tallymeter/tallymeter/internal/config/setting"
)

const (
	// settleTime is how long changed files must stay the same before their keys are believed.
	settleTime     = time.Second
	settleAttempts = 5
	// The limits count a key each time that a file defines it.
	maxFileKeys     = 1_000_000
	maxFileKeyBytes = 128 * setting.MiB
	// absenceAllowed is how long a key may be missing, as in a broken checkout, and keep its age.
	absenceAllowed = 24 * time.Hour
)

// Build tools give files a fixed time before this one, which says nothing about their age.
var earliestFileTime = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)

// fileCatalog loads a catalog from files, and remembers since when it has known each key.
type fileCatalog struct {
	config CatalogConfig
	zone   *time.Location
	now    func() time.Time
	settle func(context.Context) // waits for settleTime

	files []keyfile.File // those of the last good load
	ages  map[string]keyAge
}

type keyAge struct{ created, listed, lastSeen time.Time }

func newFileCatalog(config CatalogConfig, zone *time.Location) *fileCatalog {
	return &fileCatalog{config: config, zone: zone, now: time.Now, settle: func(ctx context.Context) {
		select {
		case <-ctx.Done():
		case <-time.After(settleTime):
		}
	}}
}

// load returns the keys of one state of the files. A checkout that is being written can look
// like a sound one with fewer keys, so a result counts only if the files stay as they were.
func (f *fileCatalog) load(ctx context.Context) ([]Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	files, findErr := keyfile.Find(ctx, f.config.Files)
	for range settleAttempts {
		entries, err := []Entry(nil), findErr
		if err == nil {
			entries, err = f.read(ctx, files)
		}
		before := files
		if err != nil || !keyfile.Same(files, f.files) {
			f.settle(ctx)
		}
		if files, findErr = keyfile.Find(ctx, f.config.Files); !keyfile.Same(before, files) {
			continue
		}
		if err != nil {
			return nil, err
		}
		f.files = files
		f.setAges(entries)
		return entries, nil
	}
	return nil, cmp.Or(ctx.Err(), errors.New("the files kept changing while they were read"))
}

func (f *fileCatalog) read(ctx context.Context, files []keyfile.File) ([]Entry, error) {
	times, err := newCreationTimes(f.zone)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	size, now := 0, f.now()
	for _, file := range files {
		place, err := placeholders(file.Path)
		if err != nil {
			return nil, err
		}
		prefix, group := place.Replace(f.config.Prefix), place.Replace(f.config.Group)
		listed := file.Info.ModTime()
		if listed.Before(earliestFileTime) || listed.After(now) {
			listed = now
		}
		err = keyfile.Read(file.Path, func(key keyfile.Key) (err error) {
			entry := Entry{Key: prefix + key.Name, listed: listed, warning: key.Warning}
			if size += len(entry.Key); len(entries) == maxFileKeys || size > int(maxFileKeyBytes) {
				return fmt.Errorf("the files define more than %d keys or %s of them, the limit for a catalog", maxFileKeys, maxFileKeyBytes)
			}
			entry.Created, err = times.parse(key.Created)
			if err != nil || entry.Created.UTC().Year() == 1970 { // a spreadsheet's serial number would pass for Unix seconds
				return fmt.Errorf("the creation time of key %q cannot be read; write it as 2026-03-08 or 2026-03-08 14:30 "+
					"(without a header, the columns are key, created and group)", key.Name)
			}
			if group := cmp.Or(key.Group, group); group != "" {
				entry.Groups = []string{group}
			}
			entries = append(entries, entry)
			return cmp.Or(keyfile.CheckName(entry.Key), ctx.Err())
		})
		if err != nil {
			return nil, err
		}
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("the files that match %s define no key", strings.Join(f.config.Files, ", "))
	}
	return mergeRepeats(entries), nil
}

// placeholders replaces {dir} and {file} for one file.
func placeholders(path string) (*strings.Replacer, error) {
	path, err := filepath.Abs(path)
	name := filepath.Base(path)
	return strings.NewReplacer("{dir}", filepath.Base(filepath.Dir(path)), "{file}", strings.TrimSuffix(name, filepath.Ext(name))), err
}

// setAges dates the keys that have no creation time. One that earlier loads lacked was created
// now. The others keep their ages, although a new checkout gives every file a new time.
func (f *fileCatalog) setAges(entries []Entry) {
	now, first := f.now(), f.ages == nil
	ages := make(map[string]keyAge, len(entries))
	for i := range entries {
		entry := &entries[i]
		age, known := f.ages[entry.Key]
		switch {
		case known:
		case first:
			age.listed = entry.listed
		default:
			age.created, age.listed = now, now
		}
		age.lastSeen = now
		ages[entry.Key] = age
		if entry.listed = age.listed; entry.Created.IsZero() {
			entry.Created = age.created
		}
	}
	for key, age := range f.ages {
		if _, present := ages[key]; !present && now.Sub(age.lastSeen) < absenceAllowed && len(ages) < 2*maxFileKeys {
			ages[key] = age
		}
	}
	f.ages = ages
}
