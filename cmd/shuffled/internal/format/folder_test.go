package format

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestAFolderStandsForItsFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{
		"logs/b", "logs/a", "logs/.hidden", "logs/.git/c", "logs/_DONE", "done/_temporary/x", "done/_committed_1.json", "deep/a", "deep/2025/b", "logs/-", "done/part-00001", "done/part-00000", "done/_SUCCESS",
		"failed/part-00000.csv", "running/.part-00000.ABCD.tmp", "running/notes", "hadoop/part-r-00000", "bare/.c",
	} {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, err := Files([]string{"logs/", "-", "done", "missing"})
	equal(t, "files", fmt.Sprint(got, err), "[logs/- logs/a logs/b - done/part-00000 done/part-00001 missing] <nil>")
	for dir, want := range map[string]string{"failed": "no _SUCCESS", "running": "no _SUCCESS", "hadoop": "no _SUCCESS", "bare": "has no files", "deep": "deep/2025 is not a file"} {
		_, err := Files([]string{dir})
		contains(t, fmt.Sprint(err), dir, want)
	}
}
