package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const testBuffer = 4096

func encode(checked bool, frames ...Frame) []byte {
	e := Encoder{Checked: checked}
	for i := range frames {
		e.Add(&frames[i])
	}
	return bytes.Join(e.Slices(), nil)
}

// decode returns the frames up to the first error, from pieces of the given size.
func decode(stream []byte, checked bool, pieceSize int) (frames []Frame, err error) {
	d := Decoder{Checked: checked, MaxData: testBuffer}
	var arrived []byte
	for piece := range slices.Chunk(stream, max(pieceSize, 1)) {
		arrived = append(arrived, piece...)
		for {
			var f *Frame
			if f, arrived, err = d.Next(arrived); err != nil {
				return frames, err
			} else if f == nil {
				break
			}
			f.Payload = append([]byte(nil), f.Payload...)
			frames = append(frames, *f)
		}
	}
	return frames, nil
}

func data(size int) Frame {
	return Frame{Kind: KindData, ID: 1, Size: uint32(size), Count: 1, Payload: bytes.Repeat([]byte{'d'}, size)}
}

func everyFrame() []Frame {
	frames := []Frame{data(copyBelow), data(copyBelow - 1), data(copyBelow + 1)}
	for _, name := range slices.Sorted(maps.Keys(samples)) {
		frames = append(frames, samples[name])
	}
	return frames
}

func TestFramesArriveInPiecesOfAnySize(t *testing.T) {
	for _, checked := range []bool{false, true} {
		want := append(everyFrame(), data(testBuffer))
		stream := encode(checked, want...)
		for size := 1; size <= len(stream); size += 1 + size/30 {
			if got, err := decode(stream, checked, size); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("in pieces of %d: got %d of %d frames, %v", size, len(got), len(want), err)
			}
		}
	}
}

func TestALargePayloadIsCopiedNeitherWay(t *testing.T) {
	var e Encoder
	f := data(copyBelow)
	e.Add(&f)
	parts := e.Slices()
	if len(parts) != 2 || &parts[1][0] != &f.Payload[0] {
		t.Fatalf("the frame is in %d slices, or copied", len(parts))
	}
	d, arrived := Decoder{MaxData: testBuffer}, bytes.Join(parts, nil)
	if got, _, err := d.Next(arrived); err != nil || &got.Payload[0] != &arrived[HeaderSize] {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestChecksumsCatchDamageToAnyByte(t *testing.T) {
	frames := everyFrame()[2:]
	stream := encode(true, frames...)
	for i := range stream {
		stream[i] ^= 1 << (i % 8)
		got, err := decode(stream, true, len(stream))
		if !errors.Is(err, ErrChecksum) || len(got) > 0 && !reflect.DeepEqual(got, frames[:len(got)]) {
			t.Fatalf("damage to byte %d gives %d frames and %v", i, len(got), err)
		}
		stream[i] ^= 1 << (i % 8)
	}
	hello := sampleHello.Append(nil)
	for i := range hello {
		hello[i]++
		if _, err := ReadHello(bytes.NewReader(hello)); err == nil {
			t.Fatalf("damage to byte %d of a hello goes unseen", i)
		}
		hello[i]--
	}
}

func TestAMalformedHeaderIsRefusedBeforeItsBody(t *testing.T) {
	for word, c := range map[string]struct {
		frame         string
		offset, value int
	}{
		"unknown kind 0":     {"goodbye", 0, 0},
		"unknown kind 99":    {"goodbye", 0, 99},
		"flags 0x800000":     {"barrier", 1, 0x80},
		"flags 0x000001":     {"data", 3, 1},
		"unknown codec 3":    {"data", 2, 3},
		"over the limit":     {"barrier", 11, 0xff},
		"data fields set":    {"end", 12, 1},
		"buffer size is":     {"data", 14, 1},
		": 0 bytes of data":  {"data", 12, 0},
		"a payload of 3":     {"data", 8, 3},
		"a payload of 11":    {"s2", 8, 11},
		"a count of 0":       {"data", 16, 0},
		"a count of 5 for 4": {"data", 16, 5},
	} {
		header := encode(false, samples[c.frame])[:HeaderSize]
		header[c.offset] = byte(c.value)
		if _, err := decode(header, false, len(header)); !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want %q", err, word)
		}
	}
}

// seal gives a changed hello its length and checksum.
func seal(hello []byte) []byte {
	binary.LittleEndian.PutUint16(hello[len(magic):], uint16(len(hello)-helloPrefix+crc32.Size))
	return binary.LittleEndian.AppendUint32(hello, crc32.Checksum(hello, castagnoli))
}

func TestAHelloFromALaterVersionIsReadAndNotAByteMore(t *testing.T) {
	hello := sampleHello.Append(nil)
	hello = append(hello[:len(hello)-crc32.Size], "later fields"...)
	hello[helloPrefix+5] |= 0x80 // a later feature
	r := bytes.NewReader(append(seal(hello), "frames"...))
	if got, err := ReadHello(r); got != sampleHello || err != nil || r.Len() != len("frames") {
		t.Errorf("got %+v and %v, with %d bytes left", got, err, r.Len())
	}
}

func TestAPeersTextIsBoundedAndPrintable(t *testing.T) {
	for name, want := range map[string]bool{
		"a": true, "Zürich 1": true, strings.Repeat("n", MaxName): true,
		"": false, strings.Repeat("n", MaxName+1): false, "a\n": false, "\xff": false, "\u009b": false,
	} {
		if ValidName(name) != want {
			t.Errorf("ValidName(%q) is not %v", name, want)
		}
	}
	f := (&Abort{Reason: "\x1b[2J" + strings.Repeat("x", 2*MaxText)}).Frame(KindCancel)
	if got := f.Abort().Reason; len(got) != MaxText || !strings.HasPrefix(got, " [2J") {
		t.Errorf("got %d bytes: %.10q", len(got), got)
	}
}

// FuzzDecoder checks that how bytes are split does not matter, and that whatever
// is accepted means the same when it is written again.
func FuzzDecoder(f *testing.F) {
	for _, checked := range []bool{false, true} {
		for _, frame := range everyFrame()[3:] {
			f.Add(encode(checked, frame), checked, uint8(3))
		}
		f.Add(encode(checked, everyFrame()[3:]...), checked, uint8(7))
	}
	f.Fuzz(func(t *testing.T, stream []byte, checked bool, pieceSize uint8) {
		whole, err := decode(stream, checked, len(stream))
		split, splitErr := decode(stream, checked, int(pieceSize))
		if !reflect.DeepEqual(whole, split) || (err == nil) != (splitErr == nil) {
			t.Fatalf("whole it gives %+v, %v, and split %+v, %v", whole, err, split, splitErr)
		}
		if again, err := decode(encode(true, whole...), true, 1<<20); err != nil || !reflect.DeepEqual(again, whole) {
			t.Fatalf("%+v comes back as %+v, %v", whole, again, err)
		}
		for _, f := range whole {
			if once, ok := rewrite(f); ok {
				if twice, _ := rewrite(once); f.Kind != KindCancel && f.Kind != KindRefuse && f.Kind != KindAbort && !reflect.DeepEqual(once, twice) {
					t.Fatalf("%+v is rewritten as %+v, and that as %+v", f, once, twice)
				}
			}
		}
	})
}

// FuzzReadHello also tries each input with a true checksum, to get past that.
func FuzzReadHello(f *testing.F) {
	hello := sampleHello.Append(nil)
	f.Add(hello)
	f.Add(hello[:len(hello)-crc32.Size])
	f.Fuzz(func(t *testing.T, b []byte) {
		inputs := [][]byte{b}
		if len(b) >= helloPrefix {
			inputs = append(inputs, seal(bytes.Clone(b)))
		}
		for _, input := range inputs {
			h, err := ReadHello(bytes.NewReader(input))
			if err != nil {
				continue
			}
			if !ValidName(h.From) || !ValidName(h.To) || Printable(h.Reason) != h.Reason {
				t.Fatalf("it accepts %+v", h)
			}
			again, err := ReadHello(bytes.NewReader(h.Append(nil)))
			if len(h.Reason) > MaxText { // mending its UTF-8 has made it longer
				again.Reason = h.Reason
			}
			if again != h || err != nil {
				t.Fatalf("%+v comes back as %+v, %v", h, again, err)
			}
		}
	})
}
