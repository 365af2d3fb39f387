package format

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxZstdWindow bounds the memory that an archive can demand. The zstd command has the same default.
	maxZstdWindow = 128 << 20
	// TextSample is how much of the start of a stream shows whether it is text.
	TextSample = 1 << 10
)

var utf8Mark = []byte("\ufeff")

// A decoder unpacks a file, and decodes it if it has a byte-order mark. It
// looks at the file on the first Read, so that making one never waits.
type decoder struct {
	name    string
	raw     io.Reader
	text    io.Reader
	archive string // the kind of compression, if any
	zstd    *zstd.Decoder
}

func (d *decoder) Read(p []byte) (n int, err error) {
	if d.text == nil {
		err = d.open()
	}
	if err == nil {
		n, err = d.text.Read(p)
	}
	switch {
	case err == nil || d.archive == "" || errors.Is(err, io.EOF):
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("the %s archive is truncated", d.archive)
	default:
		err = fmt.Errorf("the %s archive cannot be read: %w", d.archive, err)
	}
	return n, err
}

func (d *decoder) close() {
	if d.zstd != nil {
		d.zstd.Close()
	}
}

func (d *decoder) open() error {
	plain, err := d.unpack(bufio.NewReader(d.raw))
	if err != nil {
		return err
	}
	text := bufio.NewReader(plain) // which large reads bypass
	first, err := text.Peek(1)
	d.text = text
	switch {
	case err != nil:
	case first[0] >= 0xfe:
		d.text = transform.NewReader(text, unicode.BOMOverride(transform.Nop))
	case first[0] == utf8Mark[0]:
		if mark, _ := text.Peek(len(utf8Mark)); bytes.Equal(mark, utf8Mark) {
			_, err = text.Discard(len(mark))
		}
	}
	return err
}

// unpack goes by content, since pipes have no name and downloads often keep a wrong one.
func (d *decoder) unpack(src *bufio.Reader) (plain io.Reader, err error) {
	var head []byte
	for len(head) < 4 && err == nil && !bytes.Contains(head, []byte{'\n'}) { // a short line must not wait
		head, err = src.Peek(len(head) + 1)
	}
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		d.archive = "gzip"
		return gzip.NewReader(src)
	case string(head) == "\x28\xb5\x2f\xfd", bytes.HasSuffix(head, []byte("\x2a\x4d\x18")): // the second is a skippable frame
		d.archive = "zstd"
		d.zstd, err = zstd.NewReader(src, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		return d.zstd, err
	case !errors.Is(err, io.EOF):
		return src, err
	case namedCompressed(d.name):
		return nil, errors.New("the archive is truncated")
	}
	return bytes.NewReader(head), nil // a terminal would wait for more after its end of file
}

// IsText reports whether a stream that starts so may be text. Text has no NUL in or just
// after its first line, and no control characters among bytes that are not UTF-8. Either
// of those alone may be a separator or an accent.
func IsText(start []byte) bool {
	start = start[:min(len(start), TextSample)]
	first, _, _ := bytes.Cut(start, []byte{'\n'})
	if bytes.IndexByte(start[:min(len(start), len(first)+2)], 0) >= 0 {
		return false
	}
	control := func(c byte) bool { return c < ' ' && (c < '\a' || c > '\r') && c != '\x1b' }
	return !slices.ContainsFunc(start, control) || utf8.Valid(withoutLastRune(start))
}

// withoutLastRune drops a character that has been cut in two.
func withoutLastRune(b []byte) []byte {
	for i := len(b) - 1; i >= max(len(b)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(b[i]) && !utf8.FullRune(b[i:]) {
			return b[:i]
		}
	}
	return b
}

type countingReader struct {
	src   io.Reader
	count *atomic.Int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.src.Read(p)
	c.count.Add(int64(n))
	return n, err
}
