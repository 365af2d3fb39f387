package format

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/charmap"
)

// A keyFinder extracts keys. A key lies in its record unless it had to be
// unescaped or decoded, and then in space that the next key reuses.
type keyFinder struct {
	format Format
	whole  bool
	index  int // of the column or field, from 0
	path   string

	unescaped, decoded []byte
}

func newKeyFinder(o Options) keyFinder {
	number, _ := keyNumber(o.Key)
	// Paths written for JSONPath or jq would silently match nothing.
	path, ok := strings.CutPrefix(o.Key, "$.")
	if !ok {
		path = strings.TrimPrefix(path, ".")
	}
	return keyFinder{format: o.Format, whole: o.Key == "", index: number - 1, path: path}
}

func keyNumber(key string) (number int, ok bool) {
	number, err := strconv.Atoi(key)
	return number, err == nil
}

// find returns the key of a record that has lost its line ending.
func (k *keyFinder) find(record []byte, delimiter byte, hasQuotes bool) []byte {
	switch {
	case k.whole:
	case k.format == Lines:
		record = blankSeparated(record, k.index)
	case k.format == JSONL:
		// Decoding comes first, since member names and escapes are Unicode.
		return k.jsonValue(toUTF8(record, &k.decoded))
	case hasQuotes:
		var field []byte
		for range k.index + 1 {
			field, record, _ = cutField(record, delimiter)
		}
		record = unquote(field, &k.unescaped)
	default:
		record = plainColumn(record, delimiter, k.index)
	}
	return toUTF8(record, &k.decoded)
}

func plainColumn(row []byte, delimiter byte, index int) []byte {
	for {
		i := bytes.IndexByte(row, delimiter)
		switch {
		case i < 0 && index > 0:
			return nil
		case i < 0:
			return row
		case index == 0:
			return row[:i]
		}
		row = row[i+1:]
		index--
	}
}

// blankSeparated counts fields as awk does: runs of spaces and tabs separate them.
func blankSeparated(line []byte, index int) []byte {
	for i := 0; i < len(line); index-- {
		for i < len(line) && (line[i] == ' ' || line[i] == '\t') {
			i++
		}
		start := i
		for i < len(line) && line[i] != ' ' && line[i] != '\t' {
			i++
		}
		if index == 0 {
			return line[start:i]
		}
	}
	return nil
}

func (k *keyFinder) jsonValue(record []byte) []byte {
	// GetBytes would allocate a copy of the result. The strings here do not
	// outlive this call, and the record does not change during it.
	v := gjson.Get(unsafe.String(unsafe.SliceData(record), len(record)), k.path)
	key := k.unescaped[:0]
	switch {
	case v.Type == gjson.Null:
	case v.Type == gjson.String:
		key = append(key, v.Str...)
	case v.Type == gjson.Number && strings.ContainsAny(v.Raw, ".eE") && !math.IsInf(v.Num, 0):
		// 1.0 and 1e0 are 1. Integers stay as written: a float would merge large ones.
		key = strconv.AppendFloat(key, v.Num, 'f', -1, 64)
	case v.Type == gjson.JSON:
		key = append(key, v.Get("@ugly").Raw...)
	default:
		key = append(key, v.Raw...)
	}
	k.unescaped = key
	return key
}

// jsonFault says why a record is not one JSON value, if it is not.
func jsonFault(record []byte) string {
	// gjson is the faster, but it recurses as deep as a record nests.
	const shallow = 10000
	if len(record) <= shallow || bytes.Count(record, []byte{'['})+bytes.Count(record, []byte{'{'}) <= shallow {
		if gjson.ValidBytes(record) {
			return ""
		}
	}
	err := json.Unmarshal(chomp(record), new(json.RawMessage))
	switch {
	case err == nil:
		return ""
	case bytes.IndexByte(record, 0) >= 0:
		return "not JSON: " + nulAdvice
	case string(bytes.TrimSpace(record)) == "[":
		return "not one JSON value on one line: it starts an array, which jq -c '.[]' turns into JSON Lines"
	}
	return "not one JSON value on one line: " + err.Error()
}

const nulAdvice = "it has NUL bytes, as UTF-16 without a byte-order mark does; convert it with iconv -f UTF-16LE -t UTF-8"

// toUTF8 returns b if it is UTF-8. Otherwise it copies b into *scratch, reading
// each invalid byte as Windows-1252, which has all the letters of Latin-1.
func toUTF8(b []byte, scratch *[]byte) []byte {
	if utf8.Valid(b) {
		return b
	}
	text := (*scratch)[:0]
	for len(b) > 0 {
		c, size := utf8.DecodeRune(b)
		if size == 1 {
			c = charmap.Windows1252.DecodeByte(b[0])
		}
		text, b = utf8.AppendRune(text, c), b[size:]
	}
	*scratch = text
	return text
}
