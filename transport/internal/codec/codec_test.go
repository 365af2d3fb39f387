package codec

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func text(size int) []byte { return bytes.Repeat([]byte("shuffled "), size/9+1)[:size] }

func pack(id ID, src []byte) []byte { return new(Compressor).Compress(id, src) }

func TestPayloadsOfEverySizeComeBack(t *testing.T) {
	for _, id := range []ID{S2, Zstd} {
		for _, size := range []int{MinSize, 1000, 32 << 10, 128<<10 + 1, maxWindow} {
			src, dst := text(size), make([]byte, size)
			packed := pack(id, src)
			if err := Decompress(id, dst, packed); err != nil || !bytes.Equal(dst, src) {
				t.Errorf("codec %d, %d bytes: %v", id, size, err)
			}
			for _, wrong := range []int{size - 1, size + 1} {
				if Decompress(id, make([]byte, wrong), packed) == nil {
					t.Errorf("codec %d: %d bytes pass for %d", id, size, wrong)
				}
			}
		}
	}
	if pack(None, text(1000)) != nil || pack(S2, text(MinSize-1)) != nil || Decompress(Zstd+1, nil, nil) == nil {
		t.Error("no codec, a tiny payload or an unknown codec is not passed over")
	}
}

func TestACompressorRestsWhileItDoesNotPayAndThenTriesAgain(t *testing.T) {
	noise := make([]byte, 1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	for _, id := range []ID{S2, Zstd} {
		var c Compressor
		tries := 0
		for range 1000 {
			if c.skip == 0 {
				tries++
			}
			if c.Compress(id, noise) != nil {
				t.Fatal("noise was compressed")
			}
		}
		skipped := 0
		for c.Compress(id, text(1000)) == nil && skipped <= maxRest {
			skipped++
		}
		if tries > 30 || skipped > maxRest || c.Compress(id, text(1000)) == nil {
			t.Errorf("codec %d tried %d of 1000 times, and then skipped %d that would pay", id, tries, skipped)
		}
	}
}

func TestAPayloadThatUnpacksToFarMoreIsRefusedInLittleMemory(t *testing.T) {
	huge := make([]byte, 16<<20)
	var unsized bytes.Buffer // a streamed frame does not state its size
	w, err := zstd.NewWriter(&unsized, zstd.WithWindowSize(maxWindow), zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := w.Write(huge); err != nil || w.Close() != nil {
		t.Fatal("compressing failed")
	}
	for name, c := range map[string]struct {
		id  ID
		src []byte
	}{
		"s2":            {S2, pack(S2, huge)},
		"zstd":          {Zstd, pack(Zstd, huge)},
		"zstd, unsized": {Zstd, unsized.Bytes()},
		"zstd, joined":  {Zstd, bytes.Repeat(pack(Zstd, huge[:4096]), 4096)},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := Decompress(c.id, make([]byte, 4096), c.src)
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; err == nil || spent > 2*maxWindow {
			t.Errorf("%s: got %v after allocating %d bytes", name, err, spent)
		}
	}
}

// FuzzDecompress checks that the frames on either side in a buffer are safe.
func FuzzDecompress(f *testing.F) {
	for _, id := range []ID{S2, Zstd} {
		f.Add(id == Zstd, uint16(1000), pack(id, text(1000)))
		f.Add(id == Zstd, uint16(999), pack(id, text(1000)))
	}
	f.Fuzz(func(t *testing.T, useZstd bool, size uint16, src []byte) {
		id := S2
		if useZstd {
			id = Zstd
		}
		const margin = 64
		var results [2][]byte
		for i := range results {
			buf := bytes.Repeat([]byte{byte(i)}, int(size)+2*margin)
			dst := buf[margin : margin+int(size)]
			if Decompress(id, dst, src) == nil {
				results[i] = dst
			}
			if bytes.Count(buf[:margin], []byte{byte(i)})+bytes.Count(buf[margin+len(dst):], []byte{byte(i)}) != 2*margin {
				t.Fatal("it wrote outside its payload")
			}
		}
		if !bytes.Equal(results[0], results[1]) {
			t.Fatal("the result depends on what the buffer held before")
		}
	})
}
