package yamlfile

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"sort"
	"strconv"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// decode has the library fill a struct. It is given every single value in quotes, or the text
// 1.10 would become 1.1, and our own parsers, or the count 1.5 would become 1 and 010 become 8.
func decode(settings []*setting, into any) error {
	nodes := map[*setting]ast.Node{}
	for _, s := range settings {
		nodes[s] = emptied(s.value)
		switch parent := nodes[s.parent].(type) {
		case *ast.MappingNode:
			parent.Values = append(parent.Values, ast.MappingValue(nil, quoted(s.key), nodes[s]))
		case *ast.SequenceNode:
			parent.Values = append(parent.Values, nodes[s])
		}
	}
	return yaml.NodeToValue(nodes[settings[0]], into, yaml.Strict(),
		readWith(parseBool), readWith(parseInt[int]), readWith(parseInt[int64]), readWith(parseFloat), readWith(parseDuration))
}

// emptied returns a value without the settings within it. One that is missing becomes {}, which
// fits only a section: the library would pass over a null anywhere.
func emptied(value ast.Node) ast.Node {
	if text, ok := typed(value); ok {
		return quoted(text)
	}
	if value.Type() == ast.SequenceType {
		return ast.Sequence(token.SequenceStart("[", &token.Position{}), true)
	}
	return ast.Mapping(token.MappingStart("{", &token.Position{}), true)
}

func quoted(text string) *ast.StringNode {
	return ast.String(token.DoubleQuote(text, strconv.Quote(text), &token.Position{}))
}

// readWith has the library read every T with parse.
func readWith[T any](parse func(string) (T, error)) yaml.DecodeOption {
	return yaml.CustomUnmarshaler(func(v *T, source []byte) error {
		text, err := strconv.Unquote(string(source))
		if err == nil {
			*v, err = parse(text)
		}
		return err
	})
}

// explain returns the first fault in settings that do not decode into a root. The library does
// not tell where a parser's error arose, but the shortest start of the file that fails ends there.
func (f *File) explain(settings []*setting, root reflect.Type) error {
	upTo := func(i int) error { return decode(settings[:i+1], reflect.New(root).Interface()) }
	first := sort.Search(len(settings)-1, func(i int) bool { return upTo(i) != nil })
	s, err := settings[first], upTo(first)

	_, unknown := errors.AsType[*yaml.UnknownFieldError](err)
	shape, misshapen := errors.AsType[*yaml.UnexpectedNodeTypeError](err)
	_, single := typed(s.value)
	switch {
	case unknown:
		known := slices.Sorted(maps.Keys(keysOf(s.parent.typeIn(root))))
		return f.errorAt(s.line, s.parent.path, "unknown key %q; %s", s.key, Suggest(s.key, known))
	case misshapen && shape.Expected == ast.SequenceType:
		return f.errorAt(s.line, s.path, "expected a list, as in [a, b], but found %s", describe(s.value))
	case misshapen:
		return f.errorAt(s.line, s.path, "expected names with values, as in {name: value}, but found %s", describe(s.value))
	case s.value.Type() == ast.NullType:
		return f.errorAt(s.line, s.path, "the value is missing; if it is text such as null or starts with #, put it in quotes")
	case !single:
		return f.errorAt(s.line, s.path, "expected a single value, but found %s", describe(s.value))
	}
	return f.errorAt(s.line, s.path, "%w", err)
}

// typeIn returns the type that a known setting is decoded into.
func (s *setting) typeIn(root reflect.Type) (t reflect.Type) {
	if s.parent == nil {
		return root
	}
	if parent := s.parent.typeIn(root); parent.Kind() == reflect.Struct {
		t = keysOf(parent)[s.key]
	} else {
		t = parent.Elem()
	}
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func keysOf(section reflect.Type) map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(section) {
		if key := field.Tag.Get("yaml"); field.IsExported() && !field.Anonymous && key != "-" {
			keys[key] = field.Type
		}
	}
	return keys
}
