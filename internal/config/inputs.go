package config

import (
	"slices"

	"github.com/tallymeter/tallymeter/schema"
)

// Input is a source of JSON that has a shape of its own. [schema.Mapping] documents its keys.
type Input struct {
	// Topics are consumed besides the section's own. An input without topics serves posts only.
	Topics     []string            `key:"topics"`
	Fields     map[string][]string `key:"fields,nested"`
	Each       string              `key:"each"`
	Constants  map[string]string   `key:"constants,nested"`
	Only       map[string][]string `key:"only,nested"`
	TimeFormat string              `key:"time_format"`
	Timezone   string              `key:"timezone"`
	Decimal    string              `key:"decimal"`
	Format     string              `key:"format"`
}

// Mapping returns the input's keys other than its topics.
func (in Input) Mapping() schema.Mapping {
	return schema.Mapping{
		Fields: in.Fields, Each: in.Each, Constants: in.Constants, Only: in.Only,
		TimeFormat: in.TimeFormat, Timezone: in.Timezone, Decimal: in.Decimal, Format: in.Format,
	}
}

// UsageTopics returns usage.topics, followed by the topics of usage.inputs.
func (c Config) UsageTopics() []string { return withInputTopics(c.Usage.Topics, c.Usage.Inputs) }

// ReadingTopics returns readings.topics, followed by the topics of readings.inputs.
func (c Config) ReadingTopics() []string {
	return withInputTopics(c.Readings.Topics, c.Readings.Inputs)
}

func withInputTopics(own []string, inputs map[string]Input) []string {
	topics := slices.Clone(own)
	for _, name := range sortedKeys(inputs) {
		topics = append(topics, inputs[name].Topics...)
	}
	return topics
}
