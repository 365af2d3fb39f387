package store

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var writeFixture = flag.Bool("write-fixture", false, "write the fixture of a new format version")

var key = Key{Exchange: "words", Attempt: 2, Subtask: 1}

// regions is what the fixtures hold.
var regions = [][]Part{
	{
		{0, []Block{{Kind: Run, Records: 2, Data: []byte("\x03one\x03two")}, {Kind: Event, Data: []byte("\x01\x00\x07\x00\x00\x00\x00\x00\x00\x00")}}},
		{2, []Block{{Kind: Run, Records: 1, Data: []byte("\x00")}}},
	},
	{{0, []Block{{Kind: Piece, Records: 1, Total: 5, Data: []byte("thr")}}}},
	{{0, []Block{{Kind: Piece, Offset: 3, Total: 5, Data: []byte("ee")}, {Kind: Run, Records: 1, Data: []byte("\x04four")}}}},
}

var want = []string{`"\x03one\x03two" <7> thr@0/5 ee@3/5 "\x04four" `, "", `"\x00" `}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, root string, limit int64) *Dir {
	t.Helper()
	d, err := Open(OS, root, "a", limit)
	check(t, err)
	t.Cleanup(func() { d.Close() })
	return d
}

func appendAll(t testing.TB, l *Log) {
	t.Helper()
	for _, parts := range regions {
		if !l.Reserve(Size(parts)) {
			t.Fatal(l.OverQuota())
		}
		check(t, l.Append(parts))
	}
}

func keep(t testing.TB, root string) {
	l, err := open(t, root, 1200).Keep(Manifest{Key: key, BufferSize: 1024, Channels: []Channel{{Consumer: 4}, {Consumer: 5}, {Consumer: 9}}})
	check(t, err)
	appendAll(t, l)
	check(t, l.Seal("by key"))
	l.Publish()
	check(t, l.Close())
}

func readAll(l *Log, c *Cursor, limit int) (text string, err error) {
	var r Reading
	defer r.Close()
	for end := false; !end && err == nil; {
		end, err = l.Read(c, &r, limit)
		for _, b := range r.Blocks {
			switch b.Kind {
			case Run:
				text += fmt.Sprintf("%q ", b.Data)
			case Piece:
				text += fmt.Sprintf("%s@%d/%d ", b.Data, b.Offset, b.Total)
			default:
				text += fmt.Sprintf("<%d> ", bytes.TrimRight(b.Data[min(2, len(b.Data)):], "\x00"))
			}
		}
	}
	return strings.NewReplacer("<[", "<", "]>", ">").Replace(text), err
}

func replayAll(d *Dir) (texts []string, err error) {
	l, m, err := d.Replay(key)
	if err != nil {
		return nil, err
	}
	for i := range m.Channels {
		c := Start(i, 0)
		text, err := readAll(l, &c, 40)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}

func fixture(t testing.TB) (d *Dir, files []string) {
	root := t.TempDir()
	check(t, os.CopyFS(root, os.DirFS("testdata/version1")))
	files, _ = filepath.Glob(root + "/*/*")
	return open(t, root, 0), files
}

func TestVersion1IsReadAsEverAndWrittenAlike(t *testing.T) {
	if *writeFixture {
		keep(t, fmt.Sprint("testdata/version", Version))
	}
	old, _ := fixture(t)
	root := t.TempDir()
	keep(t, root)
	for _, d := range []*Dir{old, open(t, root, 0)} {
		got, err := replayAll(d)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Error(diff, err)
		}
		all, err := d.List()
		check(t, err)
		if all[0].Salt = 0; !cmp.Equal(all, []*Manifest{{
			Key: key, Node: "a", Routing: []byte("by key"), BufferSize: 1024, Segments: []int64{171, 154}, Channels: []Channel{{4, 4}, {5, 0}, {9, 1}},
		}}) || d.Used() != 325 {
			t.Errorf("%d bytes in %+v", d.Used(), all[0])
		}
	}
}

func TestACursorSkipsRecordsAndTheEventsBeforeThem(t *testing.T) {
	d, _ := fixture(t)
	l, _, err := d.Replay(key)
	check(t, err)
	for skip, want := range []string{want[0], `"\x03two" <7> thr@0/5 ee@3/5 "\x04four" `, `<7> thr@0/5 ee@3/5 "\x04four" `, `"\x04four" `, ""} {
		for limit := 1; limit < 150; limit++ {
			c := Start(0, uint64(skip))
			if got, err := readAll(l, &c, limit); got != want || err != nil {
				t.Fatalf("from %d, %d bytes at a time: got %s, %v; want %s", skip, limit, got, err, want)
			}
		}
	}
}

func TestEveryFlippedBitAndEveryCutIsNamed(t *testing.T) {
	d, files := fixture(t)
	for _, path := range files {
		whole, err := os.ReadFile(path)
		check(t, err)
		for i := range whole {
			flipped := bytes.Clone(whole)
			flipped[i] ^= 1 << (i % 8)
			for _, data := range [][]byte{flipped, whole[:i]} {
				check(t, os.WriteFile(path, data, 0o600))
				if got, err := replayAll(d); !errors.Is(err, ErrDisk) || !strings.Contains(err.Error(), path) {
					t.Fatalf("%s at byte %d: got %q, %v", path, i, got, err)
				}
			}
		}
		check(t, os.WriteFile(path, whole, 0o600))
	}
}

func TestALaterVersionIsRefusedByName(t *testing.T) {
	if _, err := parseManifest([]byte("shuffled kept output, version 2, checksum 00000000\n")); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Error(err)
	}
}

func TestASegmentGoesWhenEveryChannelHasPassedIt(t *testing.T) {
	d := open(t, t.TempDir(), 1200)
	l, err := d.Spill()
	check(t, err)
	defer l.Close()
	c := Start(0, 0)
	for range 5 { // which is over the limit unless it is freed
		appendAll(t, l)
		if got, err := readAll(l, &c, 100); got != want[0] || err != nil {
			t.Fatalf("got %s, %v", got, err)
		}
		if check(t, l.Free(c)); d.Used() != 171 {
			t.Errorf("%d bytes are left for the channel that has not read", d.Used())
		}
		check(t, l.Free(End(2)))
		if files, _ := filepath.Glob(l.path + "/*"); d.Used() != 0 || len(files) > 0 {
			t.Errorf("%d bytes are left, in %q", d.Used(), files)
		}
	}
}

func TestOpenSweepsOnlyWhatNobodyHolds(t *testing.T) {
	root := t.TempDir()
	notes := filepath.Join(root, "shuffled-notes.work.lock")
	check(t, os.WriteFile(notes, nil, 0o600))
	first := open(t, root, 0)
	l, err := first.Keep(Manifest{Key: key, Channels: make([]Channel, 3)})
	check(t, err)
	defer l.Close()
	appendAll(t, l)
	if _, _, err := open(t, root, 0).Replay(key); !errors.Is(err, ErrNotYet) {
		t.Error(err)
	}
	_, err = os.Stat(l.file(0))
	check(t, err)

	release(&first.work.file) // as the end of its process would
	release(&first.work.folder)
	if _, _, err := open(t, root, 0).Replay(key); !errors.Is(err, ErrNotKept) {
		t.Error(err)
	}
	if left, _ := filepath.Glob(first.work.path + "*"); len(left) > 0 {
		t.Errorf("%q are still there", left)
	}
	_, err = os.Stat(notes)
	check(t, err)
}

// reseal gives whatever looks like a header its right checksum, so that the fuzzer gets past them.
func reseal(segment []byte) {
	seal := func(at, head, size int) bool {
		if at+head+4+size > len(segment) {
			return false
		}
		le.PutUint32(segment[at+head:], checksum(0, place{0, int64(at)}, segment[at:at+head], segment[at+head+4:][:size]))
		return true
	}
	for at := 0; seal(at, regionHeader-4, 0); {
		end, channels := at+int(le.Uint16(segment[at:])), le.Uint16(segment[at+12:])
		for at += regionHeader; channels > 0 && seal(at, indexEntry-4, 0); channels-- {
			at += indexEntry
		}
		for at < end && at+blockHeader <= len(segment) && seal(at, blockHeader-4, blockSize(segment[at:])) {
			at += blockHeader + blockSize(segment[at:])
		}
	}
}

// inMemory is a file system in which every path leads to one file.
type inMemory struct {
	FS
	File
	r *bytes.Reader
}

func (f inMemory) Open(string) (File, error)              { return f, nil }
func (f inMemory) Close() error                           { return nil }
func (f inMemory) ReadAt(p []byte, at int64) (int, error) { return f.r.ReadAt(p, at) }

func FuzzSegment(f *testing.F) {
	_, files := fixture(f)
	for _, path := range files[:2] {
		data, _ := os.ReadFile(path)
		f.Add(data, uint8(0), uint8(1), uint8(30))
	}
	f.Fuzz(func(t *testing.T, data []byte, channel, skip, limit uint8) {
		data = bytes.Clone(data)
		reseal(data)
		l := &Log{dir: &Dir{fs: inMemory{r: bytes.NewReader(data)}}, segments: []*segment{{size: int64(len(data))}}}
		c, d := Start(int(channel), uint64(skip)), Start(int(channel), uint64(skip))
		piecemeal, err := readAll(l, &c, int(limit))
		atOnce, again := readAll(l, &d, 1<<16)
		if err != nil && !errors.Is(err, ErrDisk) || (err == nil) != (again == nil) || err == nil && piecemeal != atOnce {
			t.Errorf("%s, %v; and at once %s, %v", piecemeal, err, atOnce, again)
		}
	})
}

func FuzzManifest(f *testing.F) {
	_, files := fixture(f)
	data, _ := os.ReadFile(files[2])
	_, body, _ := bytes.Cut(data, []byte("\n"))
	f.Add(body)
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _ = parseManifest(body)
		if m, err := parseManifest(append(fmt.Appendf(nil, manifestHead, Version, checksum(0, place{}, body, nil)), body...)); err == nil {
			if again, err := parseManifest(m.encode()); err != nil || !cmp.Equal(m, again) {
				t.Errorf("%+v is read back as %+v, %v", m, again, err)
			}
		}
	})
}
