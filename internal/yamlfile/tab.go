package yamlfile

import (
	"regexp"
	"strings"

	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
)

// YAML allows tabs within text and on lines without settings, and the lexer gets three kinds wrong.

var (
	idleTab    = regexp.MustCompile(`(?m)^\t[ \t]*(#|$)`)
	unindented = regexp.MustCompile(`\S.*`)
	// Escapes and folded line breaks are matched only to pass over their tabs.
	quotedTab = regexp.MustCompile(`\\.|[ \t]*\n[ \t]*|\t`)
	innerTab  = regexp.MustCompile(`\S *\t[ \t]*\S`)
)

// dropIdleTabs unindents the empty lines and comments that start with a tab, which the lexer refuses.
func dropIdleTabs(text string) string { return idleTab.ReplaceAllString(text, "$1") }

// escapeQuotedTabs writes each tab in double quotes as \t. For a bare one, the lexer
// skips a character after the closing quote.
func escapeQuotedTabs(text string) string {
	if !strings.Contains(text, "\t") {
		return text
	}
	// With spaces in their place the tokens are right, and counting the quotes in
	// those tells which pieces of the text are quoted.
	spaced := unindented.ReplaceAllStringFunc(text, func(s string) string { return strings.ReplaceAll(s, "\t", " ") })
	pieces, quotes := strings.Split(text, `"`), 0
	for _, t := range lexer.Tokenize(spaced) {
		first := quotes + 1
		quotes += strings.Count(t.Origin, `"`)
		for i := first; t.Type == token.DoubleQuoteType && i < min(quotes, len(pieces)); i++ {
			pieces[i] = quotedTab.ReplaceAllStringFunc(pieces[i], func(s string) string {
				if s == "\t" {
					return `\t`
				}
				return s
			})
		}
	}
	return strings.Join(pieces, `"`)
}

// restoreTabs puts back the tabs that the lexer drops from within unquoted text.
func (f *File) restoreTabs(tokens token.Tokens) error {
	inBlock := false
	for _, t := range tokens {
		if t.Type == token.CommentType {
			continue
		}
		if !inBlock && t.Indicator == token.NotIndicator && t.Type != token.InvalidType && innerTab.MatchString(t.Origin) {
			t.Type, t.Value = token.StringType, strings.Trim(t.Origin, " \t\n")
			if strings.Contains(t.Value, "\n") {
				return f.errorAt(t.Position.Line, "", "text of several lines has a tab in it; put it in quotes")
			}
		}
		inBlock = t.Type == token.LiteralType || t.Type == token.FoldedType
	}
	return nil
}
