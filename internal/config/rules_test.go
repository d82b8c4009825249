package config

import (
	"reflect"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/query/report"
)

func TestUsageRulesLoadAndAreChecked(t *testing.T) {
	c, err := loadText(t, "c.yaml", `
usage:
  rules:
    API.v2:
      keep: {"app:*.ignore": for a failover}
      retired: [billing, "shop@preview-*"]
      ignore: tmp.*
`)
	want := map[string]report.Rules{"API.v2": {
		Keep: map[string]string{"app:*.ignore": "for a failover"}, Retired: []string{"billing", "shop@preview-*"}, Ignore: []string{"tmp.*"},
	}}
	if err != nil || !reflect.DeepEqual(c.Usage.Rules, want) {
		t.Errorf("got %+v, %v", c.Usage.Rules, err)
	}
	for rules, want := range map[string]string{
		`config: {keep: {"db.*": ""}}`: `usage.rules.config.keep: the pattern "db.*" needs a reason`,
		`config: {keep: {"db.*": }}`:   `usage.rules.config.keep: the pattern "db.*" needs a reason`,
		`config: {keep: [db.*]}`:       "takes names with a text for each",
		`config: {ignore: ["*"]}`:      "cannot hide every key",
		`"a b": {retired: [x]}`:        "takes categories as its keys",
	} {
		if _, err := loadText(t, "c.yaml", "usage: {rules: {"+rules+"}}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", rules, err, want)
		}
	}
}
