package checked

import (
	"bytes"
	"testing"
)

func TestPoisonCoversEveryByteAndShowsAnyWrite(t *testing.T) {
	for _, size := range []int{1, len(pattern), len(pattern) + 1, 3 * len(pattern)} {
		b := make([]byte, size)
		if Poison(b); !Poisoned(b) || bytes.Count(b, []byte{0xDB}) != size {
			t.Fatalf("%d bytes are not all poisoned", size)
		}
		if b[size-1] = 0; Poisoned(b) {
			t.Errorf("a write to the last of %d bytes goes unseen", size)
		}
	}
}
