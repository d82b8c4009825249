package keyfile

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Keys have the names under which Spring Boot stores them, because the starter counts those.

// child names a nested key. As in Spring, a name in brackets needs no dot.
func child(parent, name string) string {
	if parent == "" || strings.HasPrefix(name, "[") {
		return parent + name
	}
	return parent + "." + name
}

func item(list string, index int) string { return fmt.Sprintf("%s[%d]", list, index) }

// selectsDocument reports whether a key only tells Spring when a document applies. No program
// reads such a key, and deleting it would apply one profile's values to all.
func selectsDocument(name string) bool {
	name, _, _ = strings.Cut(name, "[")
	return name == "spring.profiles" || strings.HasPrefix(name, "spring.config.activate.")
}

// The plain text that YAML 1.1, which Spring reads, takes for something other than text.
var (
	yamlTrue    = regexp.MustCompile(`^(yes|Yes|YES|true|True|TRUE|on|On|ON)$`)
	yamlFalse   = regexp.MustCompile(`^(no|No|NO|false|False|FALSE|off|Off|OFF)$`)
	yamlInteger = regexp.MustCompile(`^[-+]?(0b[01_]+|0[0-7_]*|[1-9][0-9_]*|0x[0-9a-fA-F_]+)$`)
	yamlBase60  = regexp.MustCompile(`^[1-9][0-9]{0,3}(:[0-5]?[0-9]){1,3}$`)
	yamlFloat   = regexp.MustCompile(`^[-+]?([0-9][0-9_]*\.[0-9_]*|\.[0-9_]+)$`)
)

// springName returns a mapping's key as Spring spells it. One that is a number or a boolean
// goes in brackets, as in errors[404].
func springName(key *yaml.Node) string {
	text := key.Value
	if key.Style != 0 || len(text) > 100 { // it has quotes or a tag, or is too long for a number
		return text
	}
	digits := strings.ReplaceAll(text, "_", "")
	switch {
	case yamlTrue.MatchString(text):
		return "[true]"
	case yamlFalse.MatchString(text):
		return "[false]"
	case yamlInteger.MatchString(text):
		if n, ok := new(big.Int).SetString(digits, 0); ok {
			return "[" + n.String() + "]"
		}
	case yamlBase60.MatchString(text):
		n := 0
		for part := range strings.SplitSeq(text, ":") {
			place, _ := strconv.Atoi(part) // the pattern allows only digits
			n = 60*n + place
		}
		return item("", n)
	case yamlFloat.MatchString(text):
		if f, err := strconv.ParseFloat(digits, 64); err == nil {
			return "[" + javaDouble(f) + "]"
		}
	}
	return text
}

// javaDouble writes a number as Java's Double.toString does.
func javaDouble(f float64) string {
	format := byte('f')
	if size := math.Abs(f); size != 0 && (size < 1e-3 || size >= 1e7) {
		format = 'E'
	}
	text, exponent, scientific := strings.Cut(strconv.FormatFloat(f, format, -1, 64), "E")
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	if scientific {
		n, _ := strconv.Atoi(exponent) // drops the plus sign and the leading zero
		text += "E" + strconv.Itoa(n)
	}
	return text
}
