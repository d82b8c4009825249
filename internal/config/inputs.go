package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/config/setting"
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

func schemaInputs(inputs map[string]Input) map[string]schema.Input {
	converted := map[string]schema.Input{}
	for name, input := range inputs {
		converted[name] = schema.Input{Topics: input.Topics, Mapping: input.Mapping()}
	}
	return converted
}

var inputName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func (c *Config) validateInputs() error {
	decoder, err := schema.NewDecoder(c.Rules())
	if err != nil {
		return err
	}
	sections := map[string]map[string]Input{"usage": c.Usage.Inputs, "readings": c.Readings.Inputs}
	for _, section := range sortedKeys(sections) {
		for _, name := range sortedKeys(sections[section]) {
			if !inputName.MatchString(name) {
				return setting.Errorf(section+".inputs", "%q is not an input's name: use 1 to 64 ASCII letters, digits, '_' and '-'", name)
			}
			mapping := sections[section][name].Mapping()
			if _, err := decoder.NewMessageReader(section == "usage", &mapping); err != nil {
				key, message, _ := strings.Cut(err.Error(), ": ") // it begins with the mapping's key
				return setting.Errorf(section+".inputs."+name+"."+key, "%s", message)
			}
		}
	}
	return nil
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
