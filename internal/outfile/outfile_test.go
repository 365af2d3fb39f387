//go:build unix

package outfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s has %q (%v), want %q", path, got, err, want)
	}
}

func TestAFailedSyncIsNeverForgotten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	f, err := Open(path, false)
	must(t, err)
	defer f.Discard()
	sound := f.File
	f.File = nil
	failed := f.Sync()
	f.File = sound
	if err := f.Commit(); failed == nil || !errors.Is(err, failed) {
		t.Errorf("after %v, Commit returns %v", failed, err)
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("the file has its name")
	}
}

func TestWhatCannotBeSyncedIsNoFailure(t *testing.T) {
	r, w, err := os.Pipe()
	must(t, err)
	defer r.Close()
	defer w.Close()
	must(t, (&Handle{File: w}).Sync())
}

func TestAReplacementHasTheAccessOfWhatItReplaces(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	must(t, os.WriteFile(path, nil, 0o600), os.WriteFile(Beside(path, "partial"), nil, 0o600), os.Chmod(Beside(path, "partial"), 0o666))
	if os.Getuid() == 0 {
		must(t, os.Chown(path, 4321, 8765))
	}
	f, err := Open(path, false)
	must(t, err)
	defer f.Close()
	if mode := accessOf(f.Name()).mode; mode != 0o600 {
		t.Errorf("while it is written, it has mode %o", mode)
	}
	must(t, os.Chmod(path, 0o460))
	want := accessOf(path)
	must(t, f.Commit())
	if got := accessOf(path); got.mode != want.mode || got.uid != want.uid || got.gid != want.gid {
		t.Errorf("it has %+v, want %+v", got, want)
	}
}

func TestAFileThatCannotBeNamedIsKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	f, err := Open(path, false)
	must(t, err)
	defer f.Close()
	_, err = f.WriteString("answers")
	must(t, err, os.Mkdir(path, 0o700))
	if err := f.Commit(); !errors.Is(err, ErrKept) {
		t.Errorf("Commit returns %v", err)
	}
	wantText(t, f.Name(), "answers")
}

func TestOnlyTheFirstToShareAFileEmptiesIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rejects")
	must(t, os.WriteFile(path, []byte("old"), 0o600))
	for _, text := range []string{"a", "b"} {
		h, err := Append(path, 0, true)
		must(t, err)
		defer h.Close()
		_, err = h.WriteString(text)
		must(t, err)
	}
	_, appendErr := Append(path, 0, false)
	_, openErr := Open(path, false)
	if !errors.Is(appendErr, ErrBusy) || !errors.Is(openErr, ErrBusy) {
		t.Errorf("other jobs get %v and %v", appendErr, openErr)
	}
	wantText(t, path, "ab")
}
