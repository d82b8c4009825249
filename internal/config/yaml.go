package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tallymeter/tallymeter/internal/config/keyfile"
	"github.com/tallymeter/tallymeter/internal/config/setting"
)

const quoteHint = "put quotes around a value that starts with * & ! @ % [ or {, and inside [] or {} around ${NAME} and commas"

// readYAML walks the document's nodes. Decoding it instead would guess the types of values,
// and would quote them, secrets included, in errors.
func (s settings) readYAML(path string, data []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for found := false; ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && strings.Contains(err.Error(), "anchor"): // quotes what may be a password
			return setting.Errorf(path, "a value that starts with * names no anchor; %s", quoteHint)
		case err != nil:
			return setting.Errorf(path, "%v (indent with spaces; %s)", err, quoteHint)
		}
		switch root := document.Content[0]; {
		case root.Tag == "!!null":
		case found:
			return setting.Errorf(path, "line %d starts a second YAML document; only one is allowed", document.Line)
		case root.Kind != yaml.MappingNode:
			return setting.Errorf(path, "must be YAML with lines of `key: value`, or have a name that ends in .properties")
		default:
			found = true
			if err := s.readMapping(path, "", root); err != nil {
				return err
			}
		}
	}
}

func (s settings) readMapping(path, prefix string, mapping *yaml.Node) error {
	if strings.Count(prefix, ".") > 80 { // a catalog can be an alias of itself
		return setting.Errorf(path, "line %d is nested too deep", mapping.Line)
	}
	pairs, _, err := keyfile.MergedPairs(mapping)
	if err != nil {
		return setting.Errorf(path, "%w", err)
	}
	for _, pair := range pairs {
		name, node := prefix+pair[0].Value, keyfile.Dealias(pair[1])
		v := value{origin: fmt.Sprintf("%s, line %d", path, pair[0].Line)}
		k, entry, known := findDotted(name)
		if !known && node.Tag == "!!null" && mapping.Style == yaml.FlowStyle {
			// In {password: a,b} the unknown key is the end of a password.
			return setting.Errorf(v.origin, "an item in {} is not `key: value`; put quotes around a value with a comma, and a space after each colon")
		}
		if !known {
			return unknownKey(name, v.origin)
		}
		if node.Kind != yaml.MappingNode && !v.readNode(node) || node.Kind == yaml.MappingNode && !k.takesMapping() {
			return setting.Errorf(name, "takes text or a list of texts; %s (%s)", quoteHint, v.origin)
		}
		v.isMapping = node.Kind == yaml.MappingNode
		if first, twice := s[name]; twice {
			return setting.Errorf(name, "is set twice (%s, and %s)", first.origin, v.origin)
		}
		if err := s.add(k, entry, v); err != nil {
			return err
		}
		if v.isMapping {
			if err := s.readMapping(path, name+".", node); err != nil {
				return err
			}
		}
	}
	return nil
}

// readNode reports whether node is a scalar or a list of them. An unquoted password that
// starts with ! or & is a tag or an anchor to YAML, and would be lost in silence.
func (v *value) readNode(node *yaml.Node) bool {
	plain := func(n *yaml.Node) bool {
		return n.Kind == yaml.ScalarNode && strings.HasPrefix(n.Tag, "!!") &&
			(n.Value != "" || n.Tag == "!!str" || n.Anchor == "" && n.Style&yaml.TaggedStyle == 0)
	}
	if node.Kind != yaml.SequenceNode {
		v.isNull = node.Tag == "!!null"
		if !v.isNull {
			v.text = node.Value
		}
		return plain(node)
	}
	v.isList = true
	for _, item := range node.Content {
		if item = keyfile.Dealias(item); !plain(item) {
			return false
		}
		v.items = append(v.items, item.Value)
	}
	return true
}
