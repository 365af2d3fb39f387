package format

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// maxZstdWindow bounds the memory that an archive can demand. The zstd command has the same default.
const maxZstdWindow = 128 << 20

// A decoder turns the bytes of a file into its text: decompressed, without a
// byte-order mark, and in UTF-8 if that mark said UTF-16 or UTF-32. It looks
// at the file on the first Read, so that making one never waits.
type decoder struct {
	name    string
	raw     io.Reader
	count   *atomic.Int64 // of bytes taken from raw
	text    io.Reader
	archive string // the kind of compression, if any
	zstd    *zstd.Decoder
}

func (d *decoder) Read(p []byte) (n int, err error) {
	if d.text == nil {
		err = d.sniff()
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

func (d *decoder) sniff() error {
	src, err := d.decompress(newSniffer(countingReader{d.raw, d.count}))
	if err != nil {
		return err
	}
	if what := foreignKind(d.name, src.head()); what != "" {
		return errors.New("this is not text: it is " + what)
	}
	switch {
	case src.startsWith("\xef\xbb\xbf"):
		d.text = src
		_, err = src.Discard(3)
	case src.startsWith("\xff\xfe\x00\x00"), src.startsWith("\x00\x00\xfe\xff"):
		d.text = utf32.UTF32(utf32.LittleEndian, utf32.ExpectBOM).NewDecoder().Reader(src)
	case src.startsWith("\xff\xfe"), src.startsWith("\xfe\xff"):
		d.text = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Reader(src)
	default:
		d.text = src
	}
	return err
}

// decompress goes by content, since pipes have no name and downloads often keep a wrong one.
func (d *decoder) decompress(src sniffer) (sniffer, error) {
	switch {
	case src.startsWith("\x1f\x8b"):
		d.archive = "gzip"
		return newSniffer(&gzipMembers{src: src.Reader}), nil
	case zstdMagic.MatchString(latin1(src.head())):
		d.archive = "zstd"
		var err error
		d.zstd, err = zstd.NewReader(src, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		return newSniffer(d.zstd), err
	case namedCompressed(d.name):
		if head, err := src.Peek(4); errors.Is(err, io.EOF) && !strings.Contains(string(head), "\n") {
			return src, errors.New("the archive is truncated")
		}
	}
	return src, nil
}

// gzipMembers reads concatenated gzip archives. The library would do so too, but
// it holds back the end of each until the next one starts to arrive, and refuses
// the zeros that pad an archive to the end of a block.
type gzipMembers struct {
	src      *bufio.Reader
	member   gzip.Reader
	inMember bool
}

func (g *gzipMembers) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if !g.inMember {
			if err := g.skipZeros(); err != nil {
				return 0, err
			}
			if err := g.member.Reset(g.src); errors.Is(err, io.EOF) {
				return 0, io.ErrUnexpectedEOF // within the file name that a header may hold
			} else if err != nil {
				return 0, err
			}
			g.member.Multistream(false)
		}
		n, err = g.member.Read(p)
		if g.inMember = !errors.Is(err, io.EOF); !g.inMember {
			err = nil
		}
	}
	return n, err
}

func (g *gzipMembers) skipZeros() error {
	for {
		if c, err := g.src.ReadByte(); err != nil {
			return err
		} else if c != 0 {
			return g.src.UnreadByte()
		}
	}
}

// A sniffer looks at the start of a stream. Large reads bypass its buffer.
type sniffer struct{ *bufio.Reader }

func newSniffer(src io.Reader) sniffer {
	return sniffer{bufio.NewReader(&stickyReader{src: src})}
}

// startsWith waits for another byte only while all so far match. No magic holds
// a newline, so it never holds back a whole line.
func (s sniffer) startsWith(magic string) bool {
	for n := 1; n <= len(magic); n++ {
		if head, _ := s.Peek(n); string(head) != magic[:n] {
			return false
		}
	}
	return true
}

// head returns the first headSize bytes, or fewer if a line ends before that.
func (s sniffer) head() (head []byte) {
	for n := 1; n <= headSize; n++ {
		if head, _ = s.Peek(n); len(head) < n || head[n-1] == '\n' {
			break
		}
	}
	return head
}

// A stickyReader repeats its first error. Peek reports an error only once,
// and a terminal would wait for more input after its end of file.
type stickyReader struct {
	src io.Reader
	err error
}

func (s *stickyReader) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.src.Read(p)
	}
	return n, s.err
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
