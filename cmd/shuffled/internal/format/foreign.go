package format

import (
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"
)

// headSize reaches the end of a tar archive's magic, which lies the deepest.
const headSize = 262

// zstdMagic starts a frame, or a skippable one as pzstd writes it.
var zstdMagic = magic(`\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18`)

// foreign lists files that would otherwise be cut into nonsense at their newline bytes.
var foreign = []struct {
	magic *regexp.Regexp
	what  string
}{
	{magic(`PK(\x03\x04|\x05\x06|\x07\x08)`), "a zip archive or a spreadsheet; unpack it, or export it as CSV"},
	{magic(`\xd0\xcf\x11\xe0`), "an Office document; export it as CSV"},
	{magic(`PAR1\x15`), "a Parquet file; export it as CSV or JSON Lines"},
	{magic(`Obj\x01`), "an Avro file; export it as JSON Lines"},
	{magic(`ARROW1\x00`), "an Arrow file; export it as CSV or JSON Lines"},
	{magic(`SQLite format 3\x00`), "an SQLite database; export it as CSV"},
	{magic(`.{257}ustar`), "a tar archive; unpack it"},
	{magic(`7z\xbc\xaf\x27\x1c`), "a 7z archive; unpack it"},
	{magic(`Rar!\x1a\x07`), "a RAR archive; unpack it"},
	{magic(`\xfd7zXZ\x00`), "compressed with xz; pipe it through xz -dc"},
	{magic(`\x5d\x00\x00`), "compressed with lzma; pipe it through xz -dc"},
	{magic(`BZh[1-9](1AY&SY|\x17rE8P\x90)`), "compressed with bzip2; pipe it through bzip2 -dc"},
	{magic(`\x04\x22\x4d\x18|\x02\x21\x4c\x18`), "compressed with lz4; pipe it through lz4 -dc"},
	{magic(`LZIP[\x00\x01]`), "compressed with lzip; pipe it through lzip -dc"},
	{magic(`\x89LZO\x00`), "compressed with lzop; pipe it through lzop -dc"},
	{magic(`\x1f\x9d`), "packed with compress; pipe it through gzip -dc"},
	{magic(`\xff\x06\x00\x00(sNaPpY|S2sTwO)|\x82SNAPPY\x00`), "compressed with Snappy or S2; decompress it"},
	{magic(`\x1f\x8b`), "compressed twice, first with gzip; pipe it through gzip -dc or zstd -dc once"},
	{zstdMagic, "compressed twice, first with zstd; pipe it through gzip -dc or zstd -dc once"},
}

// unmarked lists, by extension, formats whose first bytes may also start a text.
var unmarked = map[string]string{
	".br":      "compressed with Brotli; pipe it through brotli -dc",
	".zz":      "compressed with zlib; pipe it through pigz -dc",
	".zlib":    "compressed with zlib; pipe it through pigz -dc",
	".deflate": "compressed with deflate; decompress it",
	".snappy":  "compressed with Snappy; decompress it",
	".orc":     "an ORC file; export it as CSV or JSON Lines",
}

// magic compiles a pattern for the start of a file, as latin1 gives it.
func magic(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?s)^(?:` + pattern + `)`) }

// latin1 makes each byte one character, since patterns match characters.
func latin1(b []byte) string {
	text := make([]rune, len(b))
	for i, c := range b {
		text[i] = rune(c)
	}
	return string(text)
}

// foreignKind says what a file is, if its name and its head show that it is not text.
func foreignKind(name string, head []byte) string {
	text := latin1(head)
	for _, f := range foreign {
		if f.magic.MatchString(text) {
			return f.what
		}
	}
	ext := strings.ToLower(filepath.Ext(name))
	if ext == ".orc" && strings.HasPrefix(text, "ORC") || !utf8.Valid(head) || strings.ContainsAny(text, "\x00\x01\x02") {
		return unmarked[ext]
	}
	return ""
}
