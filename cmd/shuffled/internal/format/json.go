package format

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// maxZeros is how many zeros a whole number's exponent may add to its key.
const maxZeros = 1000

// maxKeyDepth is how deep the values within a key are given one spelling.
const maxKeyDepth = 32

var jsonEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

// subscript matches [0] and ["a b"], as jq and JSONPath write them.
var subscript = regexp.MustCompile(`\.?\[(?:([0-9]+)|"([^"]*)"|'([^']*)')\]`)

// jsonPaths returns the gjson path for text, and another to try if that matches
// nothing. Paths written for JSONPath or jq would otherwise never match.
func jsonPaths(text string) (path, other string) {
	path, ok := strings.CutPrefix(text, "$.")
	if !ok {
		path = strings.TrimPrefix(path, ".")
	}
	if !subscript.MatchString(path) {
		return path, ""
	}
	other = subscript.ReplaceAllStringFunc(path, func(s string) string {
		return "." + gjson.Escape(strings.Join(subscript.FindStringSubmatch(s)[1:], ""))
	})
	return path, strings.TrimPrefix(strings.TrimPrefix(other, "$."), ".")
}

// lookUp sets *v to what a record has at a part's path.
func lookUp(record []byte, p *part, v *gjson.Result) {
	// GetBytes would allocate a copy of the result. The strings here do not
	// outlive the search for a key, and the record does not change during it.
	text := unsafe.String(unsafe.SliceData(record), len(record))
	*v = gjson.Get(text, p.path)
	if p.otherPath != "" && !v.Exists() {
		*v = gjson.Get(text, p.otherPath)
	}
}

func (k *keyFinder) jsonValue(record []byte, p *part) []byte {
	var v gjson.Result
	lookUp(record, p, &v)
	key := k.unescaped[:0]
	switch v.Type {
	case gjson.Null:
	case gjson.String:
		key = append(key, v.Str...)
	case gjson.Number:
		key = k.appendNumber(key, v)
	case gjson.JSON:
		key = k.appendCanonical(key, v, maxKeyDepth)
	default:
		key = append(key, v.Raw...)
	}
	k.unescaped = key
	return key
}

// appendNumber spells a whole number with all of its digits, and any other as
// the shortest decimal that gives the same float.
func (k *keyFinder) appendNumber(key []byte, v gjson.Result) []byte {
	start, d := len(key), &k.number
	key = append(key, v.Raw...)
	if !strings.ContainsAny(v.Raw, ".eE") && v.Raw != "-0" || !d.parse(key[start:]) {
		return key
	}
	key = key[:start]
	zeros := d.point - len(d.digits)
	switch {
	case len(d.digits) == 0:
		return append(key, '0')
	case zeros < 0:
		return strconv.AppendFloat(key, v.Num, 'f', -1, 64)
	case d.negative:
		key = append(key, '-')
	}
	key = append(key, d.digits...)
	if zeros > maxZeros {
		return strconv.AppendInt(append(key, 'e'), int64(zeros), 10)
	}
	for range zeros {
		key = append(key, '0')
	}
	return key
}

// appendCanonical spells equal values alike: without white space or needless escapes, and
// with an object's members in the order of their text.
func (k *keyFinder) appendCanonical(key []byte, v gjson.Result, depth int) []byte {
	switch {
	case v.Type == gjson.String:
		return append(key, `"`+jsonEscapes.Replace(v.Str)+`"`...)
	case v.Type == gjson.Number:
		return k.appendNumber(key, v)
	case v.Type != gjson.JSON || depth == 0:
		return append(key, v.Get("@ugly").Raw...)
	}
	var items []string
	for name, value := range v.ForEach {
		var item []byte
		if v.IsObject() {
			item = append(k.appendCanonical(nil, name, 0), ':')
		}
		items = append(items, string(k.appendCanonical(item, value, depth-1)))
	}
	if v.IsArray() {
		return append(key, "["+strings.Join(items, ",")+"]"...)
	}
	slices.Sort(items)
	return append(key, "{"+strings.Join(items, ",")+"}"...)
}

// isShallow reports whether gjson may check a record. It is the faster, but it
// recurses as deep as a record nests.
func isShallow(record []byte) bool {
	const depth = 10000
	return len(record) <= depth || bytes.Count(record, []byte{'['})+bytes.Count(record, []byte{'{'}) <= depth
}

// isJSON reports whether a line is one value, which may hold NaN or Infinity.
func isJSON(line []byte) bool { return isShallow(line) && gjson.ValidBytes(quoteNonFinite(nil, line)) }

// jsonFault says why a record is not one JSON value, if it is not, and whether
// it is one only after quoteNonFinite.
func jsonFault(record []byte, scratch *[]byte) (fault string, nonFinite bool) {
	shallow := isShallow(record)
	if shallow && gjson.ValidBytes(record) {
		return "", false
	}
	*scratch = quoteNonFinite((*scratch)[:0], record)
	nonFinite = len(*scratch) != len(record)
	if nonFinite && shallow && gjson.ValidBytes(*scratch) {
		return "", true
	}
	err := json.Unmarshal(chomp(*scratch), new(json.RawMessage))
	switch {
	case err == nil:
		return "", nonFinite
	case string(bytes.TrimSpace(record)) == "[":
		return "not one JSON value on one line: it starts an array, which jq -c '.[]' turns into JSON Lines", false
	}
	return "not one JSON value on one line: " + err.Error(), false
}

// quoteNonFinite appends a record to dst, with strings in place of the NaN,
// Infinity and -Infinity that Python writes.
func quoteNonFinite(dst, record []byte) []byte {
	copied, inString := 0, false
	for i := 0; i < len(record); i++ {
		switch c := record[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case !inString && (c == 'N' || c == 'I' || c == '-'):
			for _, word := range []string{"NaN", "Infinity", "-Infinity"} {
				rest, found := bytes.CutPrefix(record[i:], []byte(word))
				if found && !bytes.HasPrefix(bytes.TrimLeft(rest, " \t"), []byte{':'}) {
					dst = append(append(append(append(dst, record[copied:i]...), '"'), word...), '"')
					copied = i + len(word)
					i = copied - 1
					break
				}
			}
		}
	}
	return append(dst, record[copied:]...)
}
