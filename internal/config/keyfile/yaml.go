package keyfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

const (
	// maxYAMLItems bounds memory, since the library builds a whole document before any key is seen.
	maxYAMLItems = 500_000
	// maxYAMLSteps stops a small file whose aliases multiply without making any key.
	maxYAMLSteps = 3_000_000
)

const aliasWarning = "A YAML alias refers to its value, so deleting it may change other keys."

// parseYAML walks the nodes of every document. Decoding them instead would lose the lines and
// the aliases.
func parseYAML(text []byte, add func(Key) error) error {
	items := 0
	for at, c := range text {
		if c != '\n' && c != ',' {
			continue
		}
		if items++; items > maxYAMLItems {
			return atLine(lineOf(text, at), fmt.Errorf("the file has more than %d lines and commas, the limit for YAML; split it", maxYAMLItems))
		}
	}
	w := yamlWalk{add: add}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return explainYAML(text, err)
		}
		root := document.Content[0]
		if root.Tag == "!!null" {
			continue
		}
		if root.Kind != yaml.MappingNode {
			return atLine(root.Line, errors.New("a document must have lines of `key: value`"))
		}
		w.aliased = map[*yaml.Node]bool{}
		w.findAliases(root)
		if err := w.walk("", root, false); err != nil {
			return err
		}
	}
}

// explainYAML adds the line where the library gives none.
func explainYAML(text []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if rest, ok := strings.CutPrefix(message, "unknown anchor '"); ok { // it quotes what may be a password
		name, _, _ := strings.Cut(rest, "'")
		return atLine(lineOf(text, max(0, bytes.Index(text, []byte("*"+name)))), errors.New("a value that starts with * names no anchor; put quotes around it"))
	}
	if strings.Contains(message, "control characters") {
		at := bytes.IndexFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
		return atLine(lineOf(text, max(0, at)), errors.New("has a control character, which YAML does not allow"))
	}
	if !strings.HasPrefix(message, "line ") {
		message = "line 1: " + message
	}
	return fmt.Errorf("%s (indent with spaces, and put quotes around a value that starts with @, %% or {{)", message)
}

type yamlWalk struct {
	add     func(Key) error
	aliased map[*yaml.Node]bool // the nodes to which an alias refers
	steps   int
}

func (w *yamlWalk) findAliases(node *yaml.Node) {
	if node.Kind == yaml.AliasNode {
		w.aliased[node.Alias] = true
	}
	for _, inner := range node.Content {
		w.findAliases(inner)
	}
}

// walk adds the keys at and below a node. aliased says that an alias refers to a node above it.
func (w *yamlWalk) walk(name string, node *yaml.Node, aliased bool) error {
	line := node.Line
	if err := w.step(line, 1); err != nil {
		return err
	}
	if name != "" { // this also ends an alias that contains itself
		if err := CheckName(name); err != nil {
			return atLine(line, err)
		}
	}
	aliased = aliased || w.aliased[node]
	switch node = Dealias(node); {
	case node.Kind == yaml.MappingNode:
		return w.walkMapping(name, node, aliased)
	case selectsDocument(name):
		return nil
	case len(node.Content) == 0: // a scalar, a null or an empty list
		key := Key{Name: name}
		if aliased {
			key.Warning = aliasWarning
		}
		return atLine(line, w.add(key))
	}
	for i, inner := range node.Content {
		if err := w.walk(item(name, i), inner, aliased); err != nil {
			return err
		}
	}
	return nil
}

func (w *yamlWalk) walkMapping(name string, mapping *yaml.Node, aliased bool) error {
	pairs, seen, err := MergedPairs(mapping)
	if err == nil {
		err = w.step(mapping.Line, seen)
	}
	if err != nil {
		return err
	}
	for _, pair := range pairs {
		key := Dealias(pair[0])
		if key.Kind != yaml.ScalarNode {
			return atLine(key.Line, errors.New("a key must be text; put quotes around a value that starts with {{"))
		}
		if err := w.walk(child(name, springName(key)), pair[1], aliased); err != nil {
			return err
		}
	}
	return nil
}

func (w *yamlWalk) step(line, steps int) error {
	if w.steps += steps; w.steps > maxYAMLSteps {
		return atLine(line, fmt.Errorf("aliases make the file longer than %d values", maxYAMLSteps))
	}
	return nil
}

// MergedPairs returns a mapping's keys and values, then those that it inherits through <<.
// seen is the number of nodes that it looked at.
func MergedPairs(mapping *yaml.Node) (pairs [][2]*yaml.Node, seen int, err error) {
	owners, merged := map[string]*yaml.Node{}, map[*yaml.Node]bool{}
	var merge func(*yaml.Node) error
	merge = func(from *yaml.Node) error {
		line := from.Line
		seen++
		if from = Dealias(from); merged[from] {
			return nil
		}
		if from.Kind != yaml.MappingNode {
			return atLine(line, errors.New("<< takes a mapping or a list of them"))
		}
		merged[from], seen = true, seen+len(from.Content)/2
		var bases []*yaml.Node
		for i := 0; i < len(from.Content); i += 2 {
			name, node := from.Content[i], from.Content[i+1]
			switch owner := owners[name.Value]; {
			case name.Tag == "!!merge" && node.Kind == yaml.SequenceNode:
				bases = append(bases, node.Content...)
			case name.Tag == "!!merge":
				bases = append(bases, node)
			case owner == nil || owner == from:
				pairs, owners[name.Value] = append(pairs, [2]*yaml.Node{name, node}), from
			}
		}
		for _, base := range bases {
			if err := merge(base); err != nil {
				return err
			}
		}
		return nil
	}
	err = merge(mapping)
	return pairs, seen, err
}

// Dealias returns the node to which an alias refers, or else the node itself.
func Dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
