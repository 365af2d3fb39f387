package yamlfile

import (
	"encoding"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

// expansionBudget bounds the work that aliases can multiply. A step costs
// stepCost and the length of the path that it stores.
const (
	expansionBudget = 32 << 20
	stepCost        = 100
)

// A decoder fills Go values from the syntax tree. The library's own decoder (v1.19), even when
// strict, changes values without a word: the text 1.10 becomes 1.1, the count 1.5 becomes 1 and
// 010 becomes 8, a missing value is passed over, and a key that is a number empties its struct.
// It also refuses to override a key that came through <<, and does not tell where a value stood.
type decoder struct {
	*File
	aliases map[*ast.AliasNode]ast.Node
	budget  int
}

// An entry is one key of a mapping.
type entry struct {
	key    string
	line   int
	value  ast.Node
	merged bool // it came through <<, and yields to any earlier entry
}

// follow returns the value behind anchors and aliases, and charges for the step.
func (d *decoder) follow(node ast.Node, path string) (ast.Node, error) {
	for {
		if d.budget -= stepCost + len(path); d.budget < 0 {
			return nil, d.errorAt(lineOf(node), "", "aliases expand to too many values")
		}
		switch n := node.(type) {
		case *ast.AnchorNode:
			node = n.Value
		case *ast.AliasNode:
			node = d.aliases[n]
		case *ast.MappingKeyNode:
			node = n.Value
		case *ast.TagNode:
			if n.Start.Value != "!!str" {
				return nil, d.errorAt(lineOf(n), path, "tags such as %s are not supported; if it is text, put it in quotes", n.Start.Value)
			}
			node = n.Value
		default:
			return node, nil
		}
	}
}

func (d *decoder) decode(node ast.Node, path string, v reflect.Value) error {
	node, err := d.follow(node, path)
	if err != nil {
		return err
	}
	for v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = v.Elem()
	}
	// A slice that can be read from text can still be written as a list.
	if _, isText := v.Addr().Interface().(encoding.TextUnmarshaler); !isText || v.Kind() == reflect.Slice && node.Type() == ast.SequenceType {
		switch v.Kind() {
		case reflect.Struct:
			return d.decodeStruct(node, path, v)
		case reflect.Map:
			return d.decodeMap(node, path, v)
		case reflect.Slice:
			return d.decodeList(node, path, v)
		}
	}
	text, err := scalarText(node)
	if err == nil {
		err = setScalar(v, text)
	}
	if err != nil {
		return d.Errorf(path, "%w", err)
	}
	return nil
}

// entries returns a mapping's own entries, and then those that it merges in.
func (d *decoder) entries(node ast.Node, path string) ([]entry, error) {
	mapping, ok := node.(*ast.MappingNode)
	if !ok {
		if node.Type() == ast.NullType {
			return nil, nil
		}
		return nil, d.errorAt(lineOf(node), path, "expected names with values, as in {name: value}, but found %s", describe(node))
	}
	var own, merged []entry
	for _, pair := range mapping.Values {
		key, err := d.follow(pair.Key, path)
		if err != nil {
			return nil, err
		}
		if key.Type() == ast.MergeKeyType {
			more, err := d.merge(pair.Value, path)
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
			continue
		}
		name, err := scalarText(key)
		if err != nil {
			return nil, d.errorAt(lineOf(key), path, "%s cannot be a key", describe(key))
		}
		own = append(own, entry{key: name, line: lineOf(key), value: pair.Value})
	}
	return append(own, merged...), nil
}

func (d *decoder) merge(node ast.Node, path string) (all []entry, err error) {
	if node, err = d.follow(node, path); err != nil {
		return nil, err
	}
	list, ok := node.(*ast.SequenceNode)
	if !ok {
		all, err = d.entries(node, path)
		for i := range all {
			all[i].merged = true
		}
		d.budget -= len(all)
		return all, err
	}
	for _, item := range list.Values {
		more, err := d.merge(item, path)
		if err != nil {
			return nil, err
		}
		all = append(all, more...)
	}
	return all, nil
}

// claim records where the setting called name stands, and reports whether e is what sets it.
func (d *decoder) claim(seen map[string]int, e entry, path, name string) (bool, error) {
	if first, repeated := seen[name]; repeated {
		if e.merged {
			return false, nil
		}
		return false, d.errorAt(e.line, path, "duplicate key %q; it is already set on line %d", e.key, first)
	}
	seen[name], d.lines[join(path, name)] = e.line, e.line
	return true, nil
}

func (d *decoder) decodeStruct(node ast.Node, path string, v reflect.Value) error {
	entries, err := d.entries(node, path)
	if err != nil {
		return err
	}
	fields, seen := map[string]field{}, map[string]int{}
	collectFields(v, fields)
	for _, e := range entries {
		f, known := fields[e.key]
		if !known {
			return d.errorAt(e.line, path, "unknown key %q; %s", e.key, Suggest(e.key, slices.Sorted(maps.Keys(fields))))
		}
		sets, err := d.claim(seen, e, path, f.name)
		if sets {
			err = d.decode(e.value, join(path, f.name), f.value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type field struct {
	name  string // the first of its spellings
	value reflect.Value
}

func collectFields(v reflect.Value, fields map[string]field) {
	for f, value := range v.Fields() {
		switch tag := f.Tag.Get("yaml"); tag {
		case "", "-":
		case ",inline":
			collectFields(value, fields)
		default:
			names := strings.Split(strings.TrimSuffix(tag, ",omitempty"), ",")
			for _, name := range names {
				fields[name] = field{names[0], value}
			}
		}
	}
}

func (d *decoder) decodeMap(node ast.Node, path string, v reflect.Value) error {
	entries, err := d.entries(node, path)
	if err != nil {
		return err
	}
	v.Set(reflect.MakeMap(v.Type()))
	seen := map[string]int{}
	for _, e := range entries {
		sets, err := d.claim(seen, e, path, e.key)
		if sets {
			item := reflect.New(v.Type().Elem()).Elem()
			err = d.decode(e.value, join(path, e.key), item)
			v.SetMapIndex(reflect.ValueOf(e.key).Convert(v.Type().Key()), item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeList(node ast.Node, path string, v reflect.Value) error {
	list, ok := node.(*ast.SequenceNode)
	if !ok {
		return d.Errorf(path, "expected a list, as in [a, b], but found %s", describe(node))
	}
	v.Set(reflect.MakeSlice(v.Type(), len(list.Values), len(list.Values)))
	for i, item := range list.Values {
		itemPath := join(path, strconv.Itoa(i))
		d.lines[itemPath] = lineOf(item)
		if err := d.decode(item, itemPath, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}
