package parts

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func finished(t *testing.T, dir string, force bool, subtask int) *Set {
	t.Helper()
	s, err := Open(dir, ".csv", force)
	must(t, err)
	p, err := s.Create(subtask)
	must(t, err)
	must(t, p.Finish())
	return s
}

func wantNames(t *testing.T, dir string, want ...string) {
	t.Helper()
	got, err := filepath.Glob(filepath.Join(dir, "*"))
	for i := range got {
		got[i] = filepath.Base(got[i])
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("the folder holds %q (%v), want %q", got, err, want)
	}
}

func TestNodesThatShareAFolderReplaceOnlyEarlierOutput(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{Marker, "part-00000.csv", "part-00007", "part-notes"} {
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
	}
	if _, err := Open(dir, ".csv", false); !errors.Is(err, ErrExists) {
		t.Fatalf("without force, Open returns %v", err)
	}
	a, b := finished(t, dir, true, 0), finished(t, dir, true, 1)
	must(t, a.Clear(), b.Clear(), a.Name(), b.Name())
	wantNames(t, dir, "part-00000.csv", "part-00001.csv", "part-notes")
	must(t, a.Seal())
	b.Discard()
	wantNames(t, dir, Marker, "part-00000.csv", "part-00001.csv", "part-notes")
}

func TestAJobDoesNotReplaceOneThatOvertookIt(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	slow, quick := finished(t, dir, false, 1), finished(t, dir, false, 0)
	must(t, quick.Clear(), quick.Name(), quick.Seal())
	if err := slow.Clear(); !errors.Is(err, ErrExists) {
		t.Fatalf("Clear returns %v", err)
	}
	slow.Discard()
	wantNames(t, dir, Marker, "part-00000.csv")
}

func TestPartsThatReplacePrivateOnesArePrivate(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "part-00000.csv"), nil, 0o600))
	s := finished(t, dir, true, 1)
	must(t, s.Clear(), s.Name())
	if info, err := os.Stat(filepath.Join(dir, "part-00001.csv")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the part is %v (%v)", info, err)
	}
}

func TestAPartThatCannotBeNamedStays(t *testing.T) {
	dir := t.TempDir()
	s := finished(t, dir, false, 0)
	must(t, s.Clear(), os.Mkdir(filepath.Join(dir, "part-00000.csv"), 0o700))
	if s.Name() == nil {
		t.Fatal("it has replaced a folder")
	}
	s.Discard()
	wantNames(t, dir, filepath.Base(s.parts[0].Name()), "part-00000.csv")
}
