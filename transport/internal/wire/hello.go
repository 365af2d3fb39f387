package wire

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"unicode/utf8"
)

const (
	magic       = "SHFL"
	helloPrefix = len(magic) + 2
	helloFixed  = 32
	maxHello    = 4096
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Status is an acceptor's verdict on a connection.
type Status uint8

// The verdicts. Unknown ones mean StatusRetry.
const (
	StatusOK      Status = iota
	StatusRetry          // not this connection, but another may do
	StatusRefused        // the two nodes cannot work together
)

// Hello is the first message in each direction. Its layout holds for every
// version, so that any two peers can tell each other why they do not fit.
type Hello struct {
	Version        uint16
	Status         Status
	BufferSize     uint32
	LivenessMillis uint32
	Incarnation    uint64 // of the sender's side of this link; never zero
	Remembers      uint64 // the receiver's incarnation, if the sender has met it
	From, To       string
	Reason         string // unless the status is StatusOK
}

// Append appends the encoded message to b.
func (h *Hello) Append(b []byte) []byte {
	le := binary.LittleEndian
	start := len(b)
	b = append(b, magic+"\x00\x00"...)
	b = le.AppendUint16(b, h.Version) // the lowest that it speaks,
	b = le.AppendUint16(b, h.Version) // and the highest
	b = append(b, byte(h.Status), 0, 0, 0)
	b = le.AppendUint32(b, h.BufferSize)
	b = le.AppendUint32(b, h.LivenessMillis)
	b = le.AppendUint64(b, h.Incarnation)
	b = le.AppendUint64(b, h.Remembers)
	for _, s := range []string{h.From, h.To, clip(h.Reason)} {
		b = append(le.AppendUint16(b, uint16(len(s))), s...)
	}
	le.PutUint16(b[start+len(magic):], uint16(len(b)-start-helloPrefix+crc32.Size))
	return le.AppendUint32(b, crc32.Checksum(b[start:], castagnoli))
}

// ReadHello reads one Hello from r, and not a byte more. Bytes
// after the known fields are ignored, which is how later versions add to it.
func ReadHello(r io.Reader) (Hello, error) {
	le := binary.LittleEndian
	b := make([]byte, helloPrefix)
	if _, err := io.ReadFull(r, b); err != nil {
		return Hello{}, err
	}
	size := int(le.Uint16(b[len(magic):]))
	if string(b[:len(magic)]) != magic || size < helloFixed+crc32.Size || size > maxHello {
		return Hello{}, fmt.Errorf("%w: the peer starts with %q: it is no shuffled node, or only one side uses TLS", ErrMalformed, b)
	}
	b = append(b, make([]byte, size)...)
	if _, err := io.ReadFull(r, b[helloPrefix:]); err != nil {
		return Hello{}, err
	}
	end := len(b) - crc32.Size
	if le.Uint32(b[end:]) != crc32.Checksum(b[:end], castagnoli) {
		return Hello{}, ErrChecksum
	}
	b = b[helloPrefix:end]
	h := Hello{
		Version: le.Uint16(b[2:]), Status: Status(b[4]),
		BufferSize: le.Uint32(b[8:]), LivenessMillis: le.Uint32(b[12:]),
		Incarnation: le.Uint64(b[16:]), Remembers: le.Uint64(b[24:]),
	}
	b = b[helloFixed:]
	for _, s := range []*string{&h.From, &h.To, &h.Reason} {
		if len(b) < 2 || len(b)-2 < int(le.Uint16(b)) {
			return Hello{}, fmt.Errorf("%w: a short handshake", ErrMalformed)
		}
		n := 2 + int(le.Uint16(b))
		*s, b = string(b[2:n]), b[n:]
	}
	if !ValidName(h.From) || !ValidName(h.To) {
		return Hello{}, fmt.Errorf("%w: a node's name in the handshake", ErrMalformed)
	}
	h.Reason = Printable(clip(h.Reason))
	return h, nil
}

// ValidName reports whether s may name a node or an exchange: 1 to MaxName bytes
// of UTF-8 without control characters.
func ValidName(s string) bool {
	return s != "" && len(s) <= MaxName && utf8.ValidString(s) && Printable(s) == s
}
