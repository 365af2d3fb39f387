// Package yamlfile loads a YAML file of settings into a struct, strictly, with
// errors that give the file, the line and the setting.
//
// It owns syntax, types, unknown and repeated keys, and the bounds on what a
// file can cost. What the values mean is left to the caller, which reports its
// own findings through [File.Errorf].
//
// Every exported field needs a tag: `yaml:"name"`, `yaml:",inline"` to lift an embedded
// struct's fields, or `yaml:"-"` if no file may set it. Fields may be of type string, bool,
// int, int64, float64 or time.Duration, implementations of encoding.TextUnmarshaler, and
// structs, pointers, slices and string-keyed maps of those. Text is kept as it was typed.
// A field that the file does not mention keeps its value.
//
// The library is goccy/go-yaml because people leave commands and addresses
// unquoted. Of go.yaml.in/yaml, v3 refuses [curl, http://a/b?c] and
// {listen: :7412}, v4 refuses [cat, -] and [awk, -F:], and both refuse
// "delimiter: ,". TestLooseSpellingsKeepLoading lists what any other must read.
package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// maxSize is far more than people write, and little enough to parse in a moment.
const maxSize = 256 << 10

// An Error is a fault in a file.
type Error struct {
	File    string
	Line    int    // from 1, or 0 if the fault is the whole file's
	Setting string // such as nodes.a.addr; may be empty
	Err     error
}

func (e *Error) Error() string {
	text := e.File
	if e.Line > 0 {
		text += ":" + strconv.Itoa(e.Line)
	}
	if e.Setting != "" {
		text += ": " + e.Setting
	}
	// Keys and the parser's messages quote the file, which must not drive the terminal.
	return strings.Map(func(c rune) rune {
		if unicode.IsGraphic(c) {
			return c
		}
		return unicode.ReplacementChar
	}, text+": "+e.Err.Error())
}

func (e *Error) Unwrap() error { return e.Err }

// A File remembers where each setting stood. A setting's path is its keys and
// list indexes joined by dots, as in "nodes.a.addr" or "faults.0.at".
type File struct {
	name  string
	lines map[string]int
}

// Load reads the file at path into the struct that into points to.
func Load(path string, into any) (*File, error) {
	data, err := readFile(path)
	if e, ok := errors.AsType[*os.PathError](err); ok {
		err = e.Err
	}
	if err != nil {
		return nil, &Error{File: path, Err: err}
	}
	return Parse(path, data, into)
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxSize+1))
}

// Parse is Load for a file that is already in memory.
func Parse(name string, data []byte, into any) (*File, error) {
	f := &File{name: name, lines: map[string]int{}}
	if len(data) > maxSize {
		return nil, f.errorAt(0, "", "the file is over the limit of %v", Size(maxSize))
	}
	root, err := f.parse(data)
	if err != nil {
		return nil, err
	}
	settings, err := f.list(root)
	if err != nil {
		return nil, err
	}
	if decode(settings, into) != nil {
		return nil, f.explain(settings, reflect.TypeOf(into).Elem())
	}
	return f, nil
}

// Has reports whether the file mentions a setting.
func (f *File) Has(path string) bool { return f.lines[path] > 0 }

// Line returns the line of a setting or, if it is absent, of the nearest
// setting that would hold it. It is 0 when there is none.
func (f *File) Line(path string) int {
	for !f.Has(path) && strings.Contains(path, ".") {
		path = path[:strings.LastIndexByte(path, '.')]
	}
	return f.lines[path]
}

// Errorf returns an [*Error] about a setting, at its line.
func (f *File) Errorf(path, format string, args ...any) error {
	return f.errorAt(f.Line(path), path, format, args...)
}

func (f *File) errorAt(line int, path, format string, args ...any) error {
	return &Error{File: f.name, Line: line, Setting: path, Err: fmt.Errorf(format, args...)}
}

// Suggest returns the end of a message about an unknown name: the nearest of
// the known names if one is near, and otherwise all of them.
func Suggest(name string, known []string) string {
	nearest, least := "", min(max(2, len(name)/3), len(name)-1)+1
	for _, k := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(k)); d < least {
			nearest, least = k, d
		}
	}
	switch {
	case nearest != "":
		return fmt.Sprintf("did you mean %q?", nearest)
	case len(known) == 0:
		return "there are none"
	}
	return "choose from " + strings.Join(known, ", ")
}
