package yamlfile

import (
	"errors"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The parser stores each value's whole path, so its memory grows with the
// square of the nesting, and with the length of keys.
const (
	maxBrackets = 32
	maxIndent   = 128
	maxKeyLen   = 256
)

var (
	tabIndent     = regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`)
	tabOnIdleLine = regexp.MustCompile(`^ *\t[ \t]*(#|$)`)
	// Text pasted from a web page has these, and YAML takes them for part of a key.
	noBreakSpace = regexp.MustCompile(`(?m)^ *(-|[\w-]+:?)?\x{a0}`)
)

// parse returns the root of the file's one document.
func (f *File) parse(data []byte) (ast.Node, error) {
	text, err := f.text(data)
	if err != nil {
		return nil, err
	}
	tokens := lexer.Tokenize(escapeQuotedTabs(dropIdleTabs(text)))
	if err := f.checkNesting(tokens); err != nil {
		return nil, err
	}
	if err := f.restoreTabs(tokens); err != nil {
		return nil, err
	}
	tree, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey()) // the lister explains those better
	if err != nil {
		return nil, f.syntaxError(text, err)
	}
	var root ast.Node
	for _, doc := range tree.Docs {
		switch {
		case doc.Body == nil || doc.Body.Type() == ast.DirectiveType:
		case root != nil:
			return nil, f.errorAt(lineOf(doc.Body), "", "a second document starts here; the file must hold just one")
		default:
			root = doc.Body
		}
	}
	if root == nil {
		return nil, f.errorAt(0, "", "the file has no settings")
	}
	return root, nil
}

// text returns data as UTF-8 with plain newlines.
func (f *File) text(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return "", f.errorAt(0, "", "%w", err)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	if i := strings.IndexByte(text, 0); i >= 0 {
		return "", f.errorAt(lineAt(text, i), "", "a NUL byte, as in UTF-16 without a byte-order mark; save the file as UTF-8")
	}
	if at := noBreakSpace.FindStringIndex(text); at != nil {
		return "", f.errorAt(lineAt(text, at[0]), "", "the line has a no-break space; YAML needs plain spaces")
	}
	return text, nil
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

func (f *File) checkNesting(tokens token.Tokens) error {
	brackets := 0
	for _, t := range tokens {
		indented := false
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(0, brackets-1)
		case token.SequenceEntryType, token.MappingKeyType:
			indented = t.Position.Column > maxIndent
		case token.MappingValueType:
			if t.Prev != nil && len(t.Prev.Value) > maxKeyLen {
				return f.errorAt(t.Position.Line, "", "a key is longer than %d bytes", maxKeyLen)
			}
		}
		if brackets > maxBrackets || indented {
			return f.errorAt(t.Position.Line, "", "settings are nested too deeply")
		}
	}
	return nil
}

func (f *File) syntaxError(text string, err error) error {
	const tabbed = "the line is indented with a tab; YAML needs spaces"
	line, message := 0, err.Error()
	if e, ok := errors.AsType[yaml.Error](err); ok && e.GetToken() != nil {
		line, message = e.GetToken().Position.Line, e.GetMessage()
	}
	// The parser stumbles over a tab a line or so later, and in other words.
	if at := tabIndent.FindStringIndex(text); at != nil && lineAt(text, at[0]) <= line {
		return f.errorAt(lineAt(text, at[0]), "", tabbed)
	}
	if lines := strings.Split(text, "\n"); 0 < line && line <= len(lines) && tabOnIdleLine.MatchString(lines[line-1]) {
		return f.errorAt(line, "", tabbed)
	}
	return f.errorAt(line, "", "not valid YAML: %s", message)
}

// resolveAliases maps each alias to what it stands for. An anchor counts only
// once its value is complete, so no value can contain itself.
func (f *File) resolveAliases(root ast.Node) (map[*ast.AliasNode]ast.Node, error) {
	r := &resolver{file: f, anchors: map[string]ast.Node{}, aliases: map[*ast.AliasNode]ast.Node{}}
	ast.Walk(r, root)
	return r.aliases, r.err
}

type resolver struct {
	file    *File
	anchors map[string]ast.Node
	aliases map[*ast.AliasNode]ast.Node
	err     error
}

// Visit implements ast.Visitor.
func (r *resolver) Visit(node ast.Node) ast.Visitor {
	switch n := node.(type) {
	case *ast.AnchorNode:
		ast.Walk(r, n.Value)
		r.anchors[n.Name.GetToken().Value] = n.Value
		return nil
	case *ast.AliasNode:
		name := n.Value.GetToken().Value
		r.aliases[n] = r.anchors[name]
		if r.aliases[n] == nil && r.err == nil {
			r.err = r.file.errorAt(lineOf(n), "", "*%s refers to no earlier anchor; if it is text, put it in quotes", name)
		}
		return nil
	}
	return r
}

func lineOf(n ast.Node) int { return n.GetToken().Position.Line }
