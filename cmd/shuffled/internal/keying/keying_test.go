package keying

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/shuffled/shuffled/router"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantCause(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got error %v, want one with %q", err, cause)
	}
}

// saved returns the file of a table with 12 groups and 3 subtasks.
func saved(t *testing.T, hashName string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "table.json")
	if err := Save(path, must(router.NewTable(12, 3)).WithHashName(hashName)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestResolve(t *testing.T) {
	small := must(router.NewTable(12, 3))
	for _, c := range []struct {
		settings Settings
		hash     string
		table    *router.Table
	}{
		{Settings{Workers: 4}, "xxhash", must(router.NewTable(4096, 4))},
		{Settings{Workers: 3, Groups: 12, KeyType: "long"}, "xxhash-long", small},
		{Settings{Workers: 3, Groups: 12, Hash: "kafka"}, "kafka", small},
		{Settings{Workers: 100, Hash: "flink"}, "flink-string", must(router.FlinkTable(256, 100))},
		{Settings{TableFile: saved(t, "")}, "xxhash", small},
		{Settings{TableFile: saved(t, ""), Hash: "kafka"}, "kafka", small},
		{Settings{TableFile: saved(t, "flink"), KeyType: "int", Workers: 3, Groups: 12}, "flink-int", small},
		{Settings{TableFile: saved(t, router.FlinkLong().Name)}, "flink-long", small},
	} {
		p := must(Resolve(c.settings))
		if p.Hash.Name != c.hash || p.Table.String() != c.table.String() {
			t.Errorf("%+v: got %s and %v, want %s and %v", c.settings, p.Hash.Name, p.Table, c.hash, c.table)
		}
	}
}

func TestBadSettingsNameTheCause(t *testing.T) {
	flinkLong := saved(t, "flink-long")
	for cause, s := range map[string]Settings{
		`unknown hash "md5"`:                     {Workers: 1, Hash: "md5"},
		`unknown key-type "float"`:               {Workers: 1, KeyType: "float"},
		"key-groups must be at least 1":          {Workers: 1, Groups: -1},
		"at least 1 subtask":                     {},
		"fewer key groups (2) than subtasks (3)": {Workers: 3, Groups: 2},
		"partition count":                        {Workers: 1, Hash: "kafka"},
		"at most 32768":                          {Workers: 1, Hash: "flink", Groups: 32769},
		`for hash "flink-long", not "xxhash"`:    {TableFile: flinkLong, Hash: "xxhash"},
		"for key-type long, not int":             {TableFile: flinkLong, KeyType: "int"},
		"12 key groups, but key-groups is 24":    {TableFile: flinkLong, Groups: 24},
		"3 subtasks, but there are 4 workers":    {TableFile: flinkLong, Workers: 4},
		`"flink-tenant", which is not built in`:  {TableFile: saved(t, "flink-tenant")},
		"absent.json":                            {TableFile: filepath.Join(t.TempDir(), "absent.json")},
	} {
		_, err := Resolve(s)
		wantCause(t, err, cause)
	}
}

func TestNumbersAreHashedAsBigEndianBytes(t *testing.T) {
	for _, c := range []struct {
		hash, keyType, text string
		raw                 router.Hash
		bytes               string
	}{
		{"xxhash", "string", "007", router.XXHash(), "007"},
		{"xxhash", "int", "007", router.XXHash(), "\x00\x00\x00\x07"},
		{"kafka", "int", "-2147483648", router.Kafka(), "\x80\x00\x00\x00"},
		{"kafka", "long", "+258", router.Kafka(), "\x00\x00\x00\x00\x00\x00\x01\x02"},
		{"flink", "int", "-2", router.FlinkInt(), "\xff\xff\xff\xfe"},
		{"flink", "long", "-2", router.FlinkLong(), "\xff\xff\xff\xff\xff\xff\xff\xfe"},
	} {
		p := must(Resolve(Settings{Hash: c.hash, KeyType: c.keyType, Groups: 30000, Workers: 7}))
		want := must(c.raw.Group([]byte(c.bytes), 30000))
		if group, subtask, err := p.Locate([]byte(c.text)); err != nil || group != want || subtask != p.Table.Owner(want) {
			t.Errorf("%s of %s: got group %d, subtask %d, %v; want group %d", p.Hash.Name, c.text, group, subtask, err, want)
		}
	}
}

func TestKeyOfAnotherTypeIsRefused(t *testing.T) {
	p := must(Resolve(Settings{KeyType: "int", Workers: 2}))
	for key, cause := range map[string]string{
		"":           `"" is not a decimal integer`,
		"1.0":        `"1.0" is not a decimal integer`,
		"0x10":       `"0x10" is not a decimal integer`,
		"2147483648": "does not fit the 32 bits of key-type int",
	} {
		_, _, err := p.Locate([]byte(key))
		wantCause(t, err, cause)
		if !errors.Is(err, router.ErrKeyType) {
			t.Errorf("%q: %v is not an ErrKeyType", key, err)
		}
	}
}

func TestLoadReadsWhatWindowsEditorsSave(t *testing.T) {
	path := saved(t, "xxhash")
	want, plain := must(Load(path)), must(os.ReadFile(path))
	for _, data := range [][]byte{
		must(unicode.UTF8BOM.NewEncoder().Bytes(plain)),
		must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(plain)),
	} {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Load(path); err != nil || got.String() != want.String() {
			t.Errorf("file that starts %q: got %v, %v", data[:4], got, err)
		}
	}
}

func TestLoadIsBounded(t *testing.T) {
	path := saved(t, "")
	if err := os.Truncate(path, maxFileSize+1); err != nil {
		t.Fatal(err)
	}
	_, err := Load(path)
	wantCause(t, err, "over 32 MiB")
}

func TestSaveKeepsLinksAndPermissions(t *testing.T) {
	path := saved(t, "old")
	link := path + ".link"
	if err := errors.Join(os.Chmod(path, 0o640), os.Symlink(path, link)); err != nil {
		t.Fatal(err)
	}
	if err := Save(link, must(Load(link)).WithHashName("new")); err != nil {
		t.Fatal(err)
	}
	if name, mode := must(Load(path)).HashName(), must(os.Stat(path)).Mode(); name != "new" || mode != 0o640 {
		t.Errorf("the link's target has hash %q and mode %v", name, mode)
	}
	if files := must(os.ReadDir(filepath.Dir(path))); len(files) != 2 {
		t.Errorf("left %v", files)
	}
}
