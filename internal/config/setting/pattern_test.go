package setting

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestAPatternMatchesAsItsRegularExpressionDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters []rune) string {
		var b strings.Builder
		for range random.IntN(6) {
			b.WriteRune(letters[random.IntN(len(letters))])
		}
		return b.String()
	}
	for range 500 {
		pattern := word([]rune("aa配?**"))
		model := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		for range 20 {
			if text := word([]rune("aaa配?*")); Matches(pattern, text) != model.MatchString(text) {
				t.Fatalf("Matches(%q, %q) is %v", pattern, text, !model.MatchString(text))
			}
		}
	}
}
