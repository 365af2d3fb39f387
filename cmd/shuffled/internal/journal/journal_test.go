package journal

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var fixtureJob = Job{Settings: map[string]string{"the command": `["cat"]`}, Inputs: []Input{{Name: "in.csv", Size: 99, Digest: 1<<63 + 1}}}

// A found is what a later run learns from a journal.
type found struct {
	State State
	Runs  []Run
}

func reopen(t testing.TB, content []byte) (f found, err error) {
	path := filepath.Join(t.TempDir(), "journal")
	must(t, os.WriteFile(path, content, 0o600))
	j, err := Open(path, fixtureJob)
	if err != nil {
		return f, err
	}
	defer j.Close()
	f.State = j.State
	err = j.Runs(func(r Run) error {
		r.Answers = bytes.Clone(r.Answers)
		f.Runs = append(f.Runs, r)
		return nil
	})
	return f, err
}

// The fixture holds these states, in turn.
var history = []found{
	{},
	{State{Output: 6, Done: 2, Headed: true, Lanes: []Lane{{Settled: [][2]uint64{{0, 2}}}}}, []Run{{0, 3, 1, []byte("d\n")}}},
	{
		State{Output: 10, Rejects: 7, Done: 4, Rejected: 2, RejectsFile: "bad", Headed: true, Lanes: []Lane{{Settled: [][2]uint64{{0, 4}}, Refused: 1}}},
		[]Run{{0, 5, 2, []byte("f\ng\n")}, {0, 7, 1, []byte{}}},
	},
}

func fixture(t testing.TB) []byte {
	b, err := os.ReadFile("testdata/v2.journal")
	must(t, err)
	return b
}

func TestVersion2IsWrittenAndReadAsItWas(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	j, err := Open(path, fixtureJob)
	must(t, err)
	defer j.Close()
	for _, step := range history[1:] {
		for _, r := range step.Runs {
			must(t, j.Keep(r))
		}
		must(t, j.Save(step.State))
	}
	written, err := os.ReadFile(path)
	must(t, err)
	if !bytes.Equal(written, fixture(t)) {
		t.Errorf("the journal is now written as %q", written)
	}
	got, err := reopen(t, fixture(t))
	if diff := cmp.Diff(history[2], got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestVersion1IsReadAndStaysVersion1(t *testing.T) {
	content, err := os.ReadFile("testdata/v1.journal")
	must(t, err)
	got, err := reopen(t, content)
	if diff := cmp.Diff(history[2], got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	path := filepath.Join(t.TempDir(), "journal")
	must(t, os.WriteFile(path, content, 0o600))
	j, err := Open(path, fixtureJob)
	must(t, err)
	defer j.Close()
	if !IsVersion1(path) {
		t.Error("its records would be numbered anew")
	}
}

// A power cut may leave any part of what was not yet synced, or zeros in its place.
func TestAJournalThatIsCutOffGivesAnEarlierState(t *testing.T) {
	whole := fixture(t)
	for _, fill := range []int{0, 64} {
		reached := -1
		for size := 0; size <= len(whole); size++ {
			if size < len(whole) && size%7 != 0 {
				continue
			}
			got, err := reopen(t, append(bytes.Clone(whole[:size]), make([]byte, fill)...))
			if err == nil && reached+1 < len(history) && cmp.Equal(got, history[reached+1]) {
				reached++
			}
			if reached < 0 && err == nil || reached >= 0 && (err != nil || !cmp.Equal(got, history[reached])) {
				t.Fatalf("cut at %d, it gives %+v (%v)", size, got, err)
			}
		}
		if reached != len(history)-1 {
			t.Errorf("only %d states were seen", reached+1)
		}
	}
}

func TestOtherFilesAreRefusedByName(t *testing.T) {
	for content, says := range map[string]string{
		"": "not a journal", "user,n\n": "not a journal", "shuffled journal 3\n": `version "3"`, "shuffled journal 2\n": "damaged",
		strings.Replace(string(fixture(t)), "cat", "cut", 1): "damaged",
	} {
		if _, err := reopen(t, []byte(content)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%.30q gives %v", content, err)
		}
	}
}

func TestAJournalStaysSmallAndKeepsWhatIsAhead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	j, err := Open(path, fixtureJob)
	must(t, err)
	defer j.Close()
	far, answers := Run{0, 1000, 1, []byte("far\n")}, bytes.Repeat([]byte("x"), 4<<10)
	must(t, j.Keep(far))
	var content []byte
	for id := uint64(1); id <= 50; id++ {
		must(t, j.Keep(Run{0, id - 1, 1, answers}))
		must(t, j.Save(State{Done: id, Lanes: []Lane{{Settled: [][2]uint64{{0, id}}}}}))
		if content, err = os.ReadFile(path); err != nil || len(content) > 2*slack {
			t.Fatalf("after %d saves it has %d bytes (%v)", id, len(content), err)
		}
	}
	if got, err := reopen(t, content); err != nil || got.State.Done != 50 || !cmp.Equal(got.Runs, []Run{far}) {
		t.Errorf("it gives %+v (%v)", got, err)
	}
}

func TestAnInputIsKnownByItsContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "in")
	describe := func(content []byte, modified int64) Job {
		must(t, os.WriteFile(path, content, 0o600))
		must(t, os.Chtimes(path, time.Time{}, time.Unix(modified, 0)))
		in, err := Describe(path)
		must(t, err)
		return Job{Inputs: []Input{in}}
	}
	small, large := make([]byte, 3*digestPiece+1), make([]byte, digestPieces*digestPiece+1000)
	was := describe(small, 1)
	must(t, describe(small, 2).change(was))
	if small[len(small)-1]++; describe(small, 1).change(was) == nil {
		t.Error("a change in the last byte of a small file went unseen")
	}
	if was = describe(large, 1); describe(large, 2).change(was) == nil {
		t.Error("a large file, of which only parts are read, was written again unseen")
	}
	if large[0]++; describe(large, 1).change(was) == nil {
		t.Error("a change at the start of a large file went unseen")
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(fixture(f))
	f.Fuzz(func(t *testing.T, content []byte) {
		got, err := reopen(t, content)
		for _, r := range got.Runs {
			if err == nil && r.Producer >= len(got.State.Lanes) {
				t.Fatalf("a run is of producer %d, among %d", r.Producer, len(got.State.Lanes))
			}
		}
	})
}
