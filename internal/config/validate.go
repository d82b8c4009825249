package config

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

var appName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// Validate returns a *setting.Error for the first wrong key, and fills in the defaults
// that depend on other keys: the group and the jobs' zones. It connects to nothing.
func (c *Config) Validate() error {
	for _, check := range []func() error{
		c.validateApp, c.validateLimits, c.Kafka.Validate, c.Redis.Validate, c.HTTP.Validate,
		c.validateTopics, c.validateFields, c.validateInputs, c.validateCatalogs, c.validateUsageRules,
		c.Readings.Meters().Validate, c.Backfill.Validate, c.validateJobTimes,
	} {
		if err := check(); err != nil {
			return err
		}
	}
	c.Kafka.Group = cmp.Or(c.Kafka.Group, c.App)
	for name, job := range c.Backfill.Jobs {
		job.Timezone = cmp.Or(job.Timezone, c.Timezone)
		c.Backfill.Jobs[name] = job
	}
	return nil
}

func (c *Config) validateApp() (err error) {
	if !appName.MatchString(c.App) {
		return setting.Errorf("app", "must be 1 to 64 ASCII letters, digits, '_', '.' and '-'")
	}
	if c.calendar, err = calendar.Load(c.Timezone); err != nil {
		return setting.Errorf("timezone", "%w", err)
	}
	c.earliest, err = c.parseTime("earliest", c.Earliest)
	return err
}

var year = regexp.MustCompile(`^\d{4}$`)

func (c *Config) parseTime(key, text string) (time.Time, error) {
	const allowed = "must be a date such as 2026-03-08, or a time as in records"
	if year.MatchString(text) { // would pass for Unix seconds
		return time.Time{}, setting.Errorf(key, allowed)
	}
	t, err := schema.ParseTime(text, c.calendar.Zone())
	if err != nil {
		return t, setting.Errorf(key, "%s (%v)", allowed, err)
	}
	return t, nil
}

func (c *Config) validateLimits() error {
	const maxDays, days = 36500, "must be from 1 to 36500, or 0 to keep everything"
	switch {
	case c.MaxFuture < 0:
		return setting.Errorf("max_future", "must be 0s or more")
	case c.Batch.MaxWait <= 0:
		return setting.Errorf("batch.max_wait", "must be a duration above 0, such as 200ms")
	case c.Batch.Memory < 64*setting.KiB:
		return setting.Errorf("batch.memory", "must be 64KiB or more; a number without a unit is bytes")
	case c.Usage.RetentionDays < 0 || c.Usage.RetentionDays > maxDays:
		return setting.Errorf("usage.retention_days", days)
	case c.Readings.RetentionDays < 0 || c.Readings.RetentionDays > maxDays:
		return setting.Errorf("readings.retention_days", days)
	case c.Usage.DedupeWindow < 0:
		return setting.Errorf("usage.dedupe_window", "must be a duration such as 1h, or 0 to ignore IDs")
	case c.Readings.SlotsInBucket() < 2 || c.Readings.SlotsInBucket() > 1024:
		return setting.Errorf("readings.bucket_slots", "must be from 2 to 1024")
	}
	return format.Validate(c.Redis.Format, c.Readings.Keep)
}

func (c *Config) validateTopics() error {
	usedBy := map[string]string{c.Kafka.DeadLetterTopic: "kafka.dead_letter_topic"}
	lists := map[string][]string{"usage.topics": c.Usage.Topics, "readings.topics": c.Readings.Topics}
	if c.Readings.EraseTopic != "" {
		lists["readings.erase_topic"] = []string{c.Readings.EraseTopic}
	}
	for name, input := range c.Usage.Inputs {
		lists["usage.inputs."+name+".topics"] = input.Topics
	}
	for name, input := range c.Readings.Inputs {
		lists["readings.inputs."+name+".topics"] = input.Topics
	}
	for _, key := range sortedKeys(lists) {
		for _, topic := range lists[key] {
			if err := kafka.CheckTopic(key, topic); err != nil {
				return err
			}
			if other, used := usedBy[topic]; used {
				return setting.Errorf(key, "%q is already in %s; a topic may be named only once", topic, other)
			}
			usedBy[topic] = key
		}
	}
	return nil
}

func (c *Config) validateFields() error {
	if _, err := schema.NewDecoder(c.Rules()); err != nil {
		key, message, _ := strings.Cut(err.Error(), ": ") // it begins with the field's key
		return setting.Errorf(key, "%s", message)
	}
	return nil
}

func (c *Config) validateCatalogs() error {
	for _, category := range sortedKeys(c.Usage.Catalogs) {
		if err := schema.CheckCategory(category); err != nil {
			return setting.Errorf("usage.catalogs", "takes categories as its keys (%v)", err)
		}
		if err := c.Usage.Catalogs[category].Validate(category); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) validateUsageRules() error {
	for _, category := range sortedKeys(c.Usage.Rules) {
		if err := schema.CheckCategory(category); err != nil {
			return setting.Errorf("usage.rules", "takes categories as its keys (%v)", err)
		}
		if err := c.Usage.Rules[category].Validate(category); err != nil {
			return err
		}
	}
	return nil
}

// validateJobTimes checks each job's `before`. The backfill package cannot, because it does
// not know the app's time zone.
func (c *Config) validateJobTimes() error {
	for _, name := range sortedKeys(c.Backfill.Jobs) {
		if before := c.Backfill.Jobs[name].Before; before != "" {
			if _, err := c.parseTime("backfill.jobs."+name+".before", before); err != nil {
				return err
			}
		}
	}
	return nil
}
