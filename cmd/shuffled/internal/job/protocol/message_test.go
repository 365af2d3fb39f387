package protocol

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestMessagesKeepTheirBytes(t *testing.T) {
	if got := (Record{ID: 300, File: 1, Line: 7, Data: []byte("a\n")}).Append(nil); string(got) != "\xac\x02\x01\x07a\n" {
		t.Errorf("a record is %q", got)
	}
	if got := AppendBlock(nil, []byte("a\nb\n"), 2); string(got) != "\x00\x00\x00\x02a\nb\n" {
		t.Errorf("a block is %q", got)
	}
}

func FuzzMessages(f *testing.F) {
	for _, seed := range []string{"", "\x80", "\xac\x02\x01\x07a\n", "\x00\x00\x00\x02a\nb\n", "\xff\xff\xff\xffa\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if r, err := ParseRecord(b); err == nil {
			again, err := ParseRecord(r.Append(nil))
			if diff := cmp.Diff(r, again); err != nil || diff != "" {
				t.Fatal(err, diff)
			}
		}
		if records, count, err := ParseBlock(b); err == nil && !bytes.Equal(AppendBlock(nil, records, count), b) {
			t.Fatalf("%q parses as %d records in %q", b, count, records)
		}
	})
}
