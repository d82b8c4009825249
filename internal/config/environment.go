package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

const variablePrefix = "TALLYMETER_"

type environment map[string]string

func newEnvironment(environ []string) environment {
	env := environment{}
	for _, pair := range environ {
		name, text, _ := strings.Cut(pair, "=")
		env[name] = text
	}
	return env
}

var separators = strings.NewReplacer(".", "_", "-", "_")

func variableFor(name string) string { return separators.Replace(strings.ToUpper(name)) }

// readEnvironment reads the TALLYMETER_ variables. One that names no key is an error, unless a
// value refers to it as ${NAME}. If a misspelt TALLYMETER_TIMEZONE were ignored, the data
// would be stored in the wrong zone for good.
func (s settings) readEnvironment(env environment) error {
	written := s.allText()
	for _, variable := range sortedKeys(env) {
		if strings.HasPrefix(variable, variablePrefix) {
			written += env[variable]
		}
	}
	for _, variable := range sortedKeys(env) {
		name, ours := strings.CutPrefix(variable, variablePrefix)
		if !ours || isForeignVariable(name, env[variable]) {
			continue
		}
		k, entry, err := s.findVariable(name)
		switch {
		case err == nil:
			// A variable replaces a table, as it does a list.
			maps.DeleteFunc(s, func(_ string, a assignment) bool { return a.key.pattern == k.pattern && a.entry == entry })
			s[k.name(entry)] = assignment{value{text: env[variable], origin: variable}, k, entry}
		case !strings.Contains(written, "${"+variable+"}"):
			return setting.Errorf(variable, "%w", err)
		}
	}
	return nil
}

// allText joins all values, so that they can be searched for ${NAME}.
func (s settings) allText() string {
	var all []string
	for _, a := range s {
		all = append(append(all, a.text), a.items...)
	}
	return strings.Join(all, "\n")
}

// Kubernetes sets these in every pod, for each service whose name starts with tallymeter.
var serviceLink = regexp.MustCompile(`(^|_)(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_(PROTO|PORT|ADDR))?)$`)

// isForeignVariable reports whether a TALLYMETER_ variable belongs to the tests or to
// Kubernetes, and is to be ignored.
func isForeignVariable(name, text string) bool {
	if _, _, isKey := findKey(name, variableFor, func(k key, _ string) bool {
		return !k.section && !strings.HasSuffix(k.pattern, "*")
	}); isKey {
		return false
	}
	return strings.HasPrefix(name, "TEST_") || serviceLink.MatchString(name) ||
		strings.HasSuffix(name, "PORT") && strings.Contains(text, "p://") // tcp, udp or sctp
}

// findVariable returns the key that a variable sets, and the job, catalog or field that it is
// for. A variable cannot show letter case or punctuation, so an entry that is already named is
// preferred. Otherwise a new entry is named, in lower case.
func (s settings) findVariable(name string) (key, string, error) {
	k, entry, ok := findKey(name, variableFor, func(k key, entry string) bool {
		return !k.section && len(s.entries(k, entry)) > 0
	})
	if ok {
		entries := s.entries(k, entry)
		if len(entries) > 1 {
			return k, "", fmt.Errorf("could mean any of %s; use ${NAME} in the file instead", strings.Join(entries, ", "))
		}
		return k, entries[0], nil
	}
	if k, entry, ok = findKey(name, variableFor, func(k key, _ string) bool { return !k.section }); ok {
		return k, strings.ToLower(entry), nil
	}
	section, _, _ := findKey(name, func(pattern string) string { return variableFor(pattern) + "_*" }, func(k key, _ string) bool { return k.section })
	return k, "", fmt.Errorf("this variable names no key; allowed here: %s", allowedNear(section.pattern+"."))
}

// entries lists the names in k's map whose form in a variable is spelled.
func (s settings) entries(k key, spelled string) []string {
	prefix, _, _ := strings.Cut(k.pattern, "*")
	var names []string
	for _, a := range s {
		if a.entry != "" && strings.HasPrefix(a.key.pattern, prefix+"*") && variableFor(a.entry) == spelled {
			names = append(names, a.entry)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var (
	reference = regexp.MustCompile(`\$\$\{|\$\{[A-Za-z_]\w*\}|\$\{`)
	// inPassword matches the start of a DSN up to any point in its password.
	inPassword = regexp.MustCompile(`^\w+://[^:/]*:[^@]*$`)
)

// expand replaces each ${NAME}. What it puts in is never expanded again.
func (env environment) expand(a assignment) (value, error) {
	v, pattern := a.value, a.key.pattern
	secret := strings.HasSuffix(pattern, "password") || strings.HasSuffix(pattern, "token")
	if _, isVariable := env[v.origin]; isVariable && secret {
		return v, nil // a generated secret may hold anything
	}
	var err error
	if v.text, err = env.expandText(v.text, strings.HasSuffix(pattern, ".dsn")); err != nil {
		return v, err
	}
	v.items = slices.Clone(v.items)
	for i, item := range v.items {
		if v.items[i], err = env.expandText(item, false); err != nil {
			return v, err
		}
	}
	return v, nil
}

func (env environment) expandText(text string, dsn bool) (string, error) {
	out, done := "", 0
	for _, at := range reference.FindAllStringIndex(text, -1) {
		out, done = out+text[done:at[0]], at[1]
		found := text[at[0]:at[1]]
		if found == "$${" {
			out += "${"
			continue
		}
		if found == "${" {
			return "", errors.New("a variable is written ${NAME}, with no default; write $${ for the characters ${")
		}
		name := found[2 : len(found)-1]
		replacement, set := env[name]
		if !set {
			return "", fmt.Errorf("the environment variable %s is not set", name)
		}
		if dsn && inPassword.MatchString(out) && strings.Contains(text[done:], "@") {
			// The variable holds the password itself, not a piece of a URL.
			replacement = strings.ReplaceAll(url.QueryEscape(replacement), "+", "%20")
		}
		out += replacement
	}
	return out + text[done:], nil
}
