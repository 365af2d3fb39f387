package yamlfile

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/goccy/go-yaml/ast"
)

// expansionBudget bounds the work that aliases can multiply. A step costs
// stepCost and the length of the path that it stores.
const (
	expansionBudget = 32 << 20
	stepCost        = 100
)

// A setting is a value in a file: the root, that of a key, or an item of a list.
type setting struct {
	parent    *setting
	key, path string
	line      int
	value     ast.Node
}

// A lister lists settings, each before those within it, with aliases and << written out. Left to
// the library, an alias would share its anchor's memory, and a merged key could not be overridden.
type lister struct {
	*File
	aliases  map[*ast.AliasNode]ast.Node
	budget   int
	settings []*setting
}

func (f *File) list(root ast.Node) ([]*setting, error) {
	aliases, err := f.resolveAliases(root)
	if err != nil {
		return nil, err
	}
	l := lister{File: f, aliases: aliases, budget: expansionBudget}
	err = l.add(&setting{line: lineOf(root), value: root})
	return l.settings, err
}

func (l *lister) add(s *setting) (err error) {
	if s.parent != nil {
		s.path = strings.TrimPrefix(s.parent.path+"."+s.key, ".")
		l.lines[s.path] = s.line
	}
	s.value, err = l.follow(s.value, s.path)
	if err != nil {
		return err
	}
	l.settings = append(l.settings, s)
	switch value := s.value.(type) {
	case *ast.MappingNode:
		return l.addKeys(s, value, map[string]bool{})
	case *ast.SequenceNode:
		for i, item := range value.Values {
			if err := l.add(&setting{parent: s, key: strconv.Itoa(i), line: lineOf(item), value: item}); err != nil {
				return err
			}
		}
	}
	if text, _ := typed(s.value); strings.ContainsRune(text, unicode.ReplacementChar) {
		return l.errorAt(s.line, s.path, "the text is not valid UTF-8; save the file as UTF-8")
	}
	return nil
}

// addKeys adds the keys of a mapping that are not yet set: its own, and then those that it merges in.
func (l *lister) addKeys(parent *setting, mapping *ast.MappingNode, set map[string]bool) error {
	var merged []ast.Node
	own := map[string]int{}
	for _, pair := range mapping.Values {
		key, err := l.follow(pair.Key, parent.path)
		if err != nil {
			return err
		}
		name, isText := typed(key)
		switch {
		case key.Type() == ast.MergeKeyType:
			merged = append(merged, pair.Value)
			continue
		case !isText:
			return l.errorAt(lineOf(key), parent.path, "%s cannot be a key", describe(key))
		case own[name] > 0:
			return l.errorAt(lineOf(key), parent.path, "duplicate key %q; it is already set on line %d", name, own[name])
		}
		own[name] = lineOf(key)
		if set[name] {
			continue
		}
		set[name] = true
		if err := l.add(&setting{parent: parent, key: name, line: lineOf(key), value: pair.Value}); err != nil {
			return err
		}
	}
	return l.merge(parent, merged, set)
}

func (l *lister) merge(parent *setting, sources []ast.Node, set map[string]bool) error {
	for _, source := range sources {
		source, err := l.follow(source, parent.path)
		switch source := source.(type) {
		case nil, *ast.NullNode:
		case *ast.MappingNode:
			err = l.addKeys(parent, source, set)
		case *ast.SequenceNode:
			err = l.merge(parent, source.Values, set)
		default:
			err = l.errorAt(lineOf(source), parent.path, "<< merges names with values, but found %s", describe(source))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// follow returns the value behind anchors and aliases, and charges for the step.
func (l *lister) follow(node ast.Node, path string) (ast.Node, error) {
	for {
		l.budget -= stepCost + len(path)
		if l.budget < 0 {
			return nil, l.errorAt(lineOf(node), "", "aliases expand to too many values")
		}
		switch n := node.(type) {
		case *ast.AnchorNode:
			node = n.Value
		case *ast.AliasNode:
			node = l.aliases[n]
		case *ast.MappingKeyNode:
			node = n.Value
		case *ast.TagNode:
			if n.Start.Value != "!!str" {
				return nil, l.errorAt(lineOf(n), path, "tags such as %s are not supported; if it is text, put it in quotes", n.Start.Value)
			}
			node = n.Value
		default:
			return node, nil
		}
	}
}

// typed returns a single value as it was typed, less its quotes.
func typed(node ast.Node) (text string, ok bool) {
	switch n := node.(type) {
	case *ast.NullNode:
	case *ast.LiteralNode:
		return n.Value.Value, true
	case ast.ScalarNode:
		return n.GetToken().Value, true
	}
	return "", false
}

func describe(node ast.Node) string {
	switch node.Type() {
	case ast.MappingType:
		return "names with values"
	case ast.SequenceType:
		return "a list"
	case ast.NullType:
		return "nothing"
	}
	return fmt.Sprintf("%.60q", node.GetToken().Value)
}
