package router

import (
	"errors"
	"math"
	"math/bits"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
)

// The vectors come from the reference C implementation of XXH64. Users' state
// lies where they say, so they can never change.
func TestXXHashIsFrozen(t *testing.T) {
	for _, v := range []struct {
		key  string
		want [3]int
	}{
		{"", [3]int{22, 3828, 934677}},
		{"a", [3]int{19, 3364, 821516}},
		{"alice", [3]int{10, 1850, 451721}},
		{"user-1234567", [3]int{19, 3401, 830509}},
		{"Zürich", [3]int{12, 2143, 523223}},
		{"\x00\xff\x80\n", [3]int{5, 909, 221952}},
		{strings.Repeat("k", 32), [3]int{21, 3683, 899384}},
		{strings.Repeat("0123456789", 11), [3]int{22, 3797, 927009}},
	} {
		for i, groups := range []int{24, DefaultGroups, 1000003} {
			if got := must(XXHash().Group([]byte(v.key), groups)); got != v.want[i] {
				t.Errorf("%q is in group %d of %d, want %d", v.key, got, groups, v.want[i])
			}
		}
	}
}

func TestXXHashAgreesWithTheLibraryAtEveryLength(t *testing.T) {
	random, key := rand.NewChaCha8([32]byte{}), make([]byte, 2*xxStripe)
	for range 100 {
		_, _ = random.Read(key)
		for n := range key {
			want, _ := bits.Mul64(xxhash.Sum64(key[:n]), math.MaxInt)
			if got := must(xxhashGroup(key[:n], math.MaxInt)); got != int(want) {
				t.Fatalf("%x is in group %d, want %d", key[:n], got, want)
			}
		}
	}
}

var builtinHashes = map[string]Hash{
	"xxhash": XXHash(), "kafka": Kafka(),
	"flink-string": FlinkString(), "flink-int": FlinkInt(), "flink-long": FlinkLong(),
}

func sampleKeyFor(name string) []byte {
	if name == "flink-int" {
		return []byte("1234")
	}
	return []byte("user😀")
}

func TestHashesKeepTheirNamesAndDoNotAllocate(t *testing.T) {
	for name, h := range builtinHashes {
		if h.Name != name {
			t.Errorf("%s is named %q", name, h.Name)
		}
		key := sampleKeyFor(name)
		if n := testing.AllocsPerRun(100, func() { must(h.Group(key, 128)) }); n != 0 {
			t.Errorf("%s makes %v allocations per key", name, n)
		}
	}
}

func TestKeyOfAnotherTypeIsRefused(t *testing.T) {
	for _, c := range []struct {
		hash      Hash
		key, want string
	}{
		{FlinkInt(), "", "4 bytes, not 0"},
		{FlinkInt(), "12345678", "4 bytes, not 8"},
		{FlinkLong(), "1234", "8 bytes, not 4"},
		{FlinkString(), "Z\xfcrich", "byte 2 is 0xfc"},
		{FlinkString(), "\xed\xa0\x80", "byte 1 is 0xed"},
	} {
		_, err := c.hash.Group([]byte(c.key), 128)
		if !errors.Is(err, ErrKeyType) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s of %q: got %v, want ErrKeyType with %q", c.hash.Name, c.key, err, c.want)
		}
	}
	if _, err := FlinkString().Group([]byte("\uFFFD"), 128); err != nil {
		t.Errorf("the replacement character is valid text: %v", err)
	}
}

func BenchmarkHash(b *testing.B) {
	for name, h := range builtinHashes {
		b.Run(name, func(b *testing.B) {
			key := sampleKeyFor(name)
			for b.Loop() {
				must(h.Group(key, DefaultGroups))
			}
		})
	}
}
