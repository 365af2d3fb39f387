package yamlfile

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
	utf "golang.org/x/text/encoding/unicode"
)

type Limits struct {
	Memory Size          `yaml:"memory"`
	Wait   time.Duration `yaml:"wait"`
}

type settings struct {
	Limits `yaml:",inline"`
	Name   string               `yaml:"name"`
	Count  *int                 `yaml:"count"`
	Share  float64              `yaml:"share"`
	Fast   bool                 `yaml:"fast"`
	Exec   []string             `yaml:"exec"`
	Parts  map[string]*settings `yaml:"parts"`
	List   []settings           `yaml:"list"`
	Hidden string               `yaml:"-"`
}

const sample = `# A comment.
name: café
memory: 1.5 KiB
exec: [sleep, 1.10, 007, true, "a b", !!str 1]
parts:
  a: &base {count: 0, fast: yes, wait: 1m30s}
  b:
    <<: *base
    fast: false
list:
  - share: 0.5
  - name: |
      two
      lines
`

func TestEveryEncodingGivesTheSameSettings(t *testing.T) {
	want := settings{
		Limits: Limits{Memory: 1536, Wait: time.Second},
		Name:   "café",
		Exec:   []string{"sleep", "1.10", "007", "true", "a b", "1"},
		Parts: map[string]*settings{
			"a": {Count: new(int), Fast: true, Limits: Limits{Wait: 90 * time.Second}},
			"b": {Count: new(int), Limits: Limits{Wait: 90 * time.Second}},
		},
		List: []settings{{Share: 0.5}, {Name: "two\nlines\n"}},
	}
	utf16, _ := utf.UTF16(utf.BigEndian, utf.UseBOM).NewEncoder().String(sample)
	for _, text := range []string{sample, "\ufeff" + sample, strings.ReplaceAll(sample, "\n", "\r\n"), utf16, strings.Replace(sample, "# A comment.", "---", 1)} {
		got := settings{Limits: Limits{Wait: time.Second}}
		f, err := Parse("f.yaml", []byte(text), &got)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		for path, line := range map[string]int{"name": 2, "parts.b.fast": 9, "parts.b.count": 6, "parts.b.exec.3": 7, "list.1": 12, "share": 0} {
			if f.Line(path) != line {
				t.Errorf("%s is on line %d, want %d", path, f.Line(path), line)
			}
		}
		if err := f.Errorf("list.0.share", "too %s", "low"); err.Error() != "f.yaml:11: list.0.share: too low" {
			t.Error(err)
		}
	}
}

// Released files may hold any of these, though stricter parsers refuse them.
func TestLooseSpellingsKeepLoading(t *testing.T) {
	for text, want := range map[string]settings{
		"exec: [curl, http://a/b?c=d, ?, ?a]":        {Exec: []string{"curl", "http://a/b?c=d", "?", "?a"}},
		"exec: [cut, -, -d:, :, -]":                  {Exec: []string{"cut", "-", "-d:", ":", "-"}},
		"{name: :7412}":                              {Name: ":7412"},
		"name: ,":                                    {Name: ","},
		"name: \x1f":                                 {Name: "\x1f"},
		"name: \"a\u0085b\"# c\u2028d":               {Name: "a\u0085b"},
		"# caf\xe9\nname: a":                         {Name: "a"},
		"%YAML 1.2\n---\nname: a":                    {Name: "a"},
		`{"name":"a\/b \ud83d\ude00"}`:               {Name: "a/b 😀"},
		"exec:\n  -\ta":                              {Exec: []string{"a"}},
		"name: |\n  \ta\n":                           {Name: "\ta\n"},
		"parts: {a:{name: &é.1 x}, b: {name: *é.1}}": {Parts: map[string]*settings{"a": {Name: "x"}, "b": {Name: "x"}}},
	} {
		var got settings
		if _, err := Parse("f.yaml", []byte(text), &got); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%q gives %+v: %v", text, got, err)
		}
	}
}

func TestValuesAreNotChanged(t *testing.T) {
	var got settings
	_, err := Parse("f.yaml", []byte("count: 010\nshare: 1_000.5\nfast: oN\nparts:\n  1.10: &a {name: 0x1F}\n  b: *a\n  c:\n  d: {name: 1e3, <<: [*a, {fast: yes}]}"), &got)
	want := settings{Count: new(10), Share: 1000.5, Fast: true, Parts: map[string]*settings{
		"1.10": {Name: "0x1F"}, "b": {Name: "0x1F"}, "c": {}, "d": {Name: "1e3", Fast: true},
	}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	if got.Parts["b"] == got.Parts["1.10"] {
		t.Error("an alias shares its anchor's memory")
	}
}

// bomb nests aliases, each level ten times as large as the last.
func bomb(level string) string {
	text := "list:\n- &a0 {name: x}\n"
	for i := range 12 {
		text += fmt.Sprintf("- &a%d {%s: [%s]}\n", i+1, level, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	return text
}

var faults = []struct{ text, want string }{
	{"", "f.yaml: the file has no settings"},
	{"# nothing\n", "the file has no settings"},
	{"- a\n", "f.yaml:1: expected names with values"},
	{"name: a\nmemroy: 1\n", `f.yaml:2: unknown key "memroy"; did you mean "memory"?`},
	{"parts:\n  a: {EXEC: []}\n", `f.yaml:2: parts.a: unknown key "EXEC"; did you mean "exec"?`},
	{"hidden: a\n", "choose from count, exec, fast"},
	{"name: a\n\nname: b\n", `f.yaml:3: duplicate key "name"; it is already set on line 1`},
	{"list:\n- {}\n- parts:\n    a: {waitt: 1s}\n", `f.yaml:4: list.1.parts.a: unknown key "waitt"; did you mean "wait"?`},
	{"name: a\nwait: soon\ncount: x\nother: 1\n", "f.yaml:2: wait: expected a duration"},
	{"name: a\n1: b\n", `f.yaml:2: unknown key "1"`},
	{"name: a\ncount:\n", "f.yaml:2: count: the value is missing"},
	{"name: a\nmemory:\n", "f.yaml:2: memory: the value is missing"},
	{"exec:\n- a\n-\n- b\n", "exec.1: the value is missing"},
	{"memory: [1]\n", "memory: expected a single value, but found a list"},
	{"fast: {a: b}\n", "fast: expected a single value, but found names"},
	{"parts: {a: {<<: 1}}\n", "<< merges names with values"},
	{"parts: {a: {}, \"a\": {}}\n", `parts: duplicate key "a"`},
	{"name: a\n---\nname: b\n", "f.yaml:3: a second document"},
	{"parts:\n\ta: {}\n", "f.yaml:2: the line is indented with a tab"},
	{"parts:\n\u00a0\u00a0a: {}\n", "f.yaml:2: the line has a no-break space"},
	{"fast: no\nname:\u00a0a\n", "f.yaml:2: the line has a no-break space"},
	{"fast: no\nname: \"a\n", "f.yaml:2: not valid YAML"},
	{"n\x00a\x00", "UTF-16"},
	{"name: caf\xe9\n", "f.yaml:1: name: the text is not valid UTF-8"},
	{"name:\nfast: no\n", "f.yaml:1: name: the value is missing"},
	{"name: [a]\n", "expected a single value, but found a list"},
	{"name: !env HOME\n", "tags such as !env"},
	{"exec: cat -n\n", `exec: expected a list, as in [a, b], but found "cat -n"`},
	{"count: 1.5\n", `expected a whole number, but found "1.5"`},
	{"count: 9223372036854775808\n", "out of range"},
	{"share: nan\n", "out of range"},
	{"fast: 1\n", "expected true or false"},
	{"memory: 1,5GiB\n", "expected a size"},
	{"memory: -1\n", "expected a size"},
	{"memory: 15EiB\n", "expected a size"},
	{"wait: 30\n", "expected a duration"},
	{"wait: -1s\n", "expected a duration"},
	{"parts: {\"\\e[2J\": 1}\n", "parts.\ufffd[2J"},
	{"parts: &a {x: {parts: *a}}\n", "*a refers to no earlier anchor"},
	{bomb("list"), "aliases expand to too many values"},
	{bomb("<<"), "aliases expand to too many values"},
	{"list: " + strings.Repeat("[", 5000), "nested too deeply"},
	{strings.Repeat("- ", 5000), "nested too deeply"},
	{strings.Repeat("k", 300) + ": 1", "a key is longer"},
}

func TestFaultsAreNamed(t *testing.T) {
	for _, c := range faults {
		if _, err := Parse("f.yaml", []byte(c.text), new(settings)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%.60q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestLoadRefusesWhatIsNoSettingsFile(t *testing.T) {
	if _, err := Load(filepath.Join(t.TempDir(), "gone"), new(settings)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
	if _, err := Load("/dev/zero", new(settings)); !strings.Contains(fmt.Sprint(err), "over the limit of 256KiB") {
		t.Errorf("an endless file gives %v", err)
	}
}

func TestSizeSurvivesPrinting(t *testing.T) {
	for _, want := range []Size{0, 1, 1025, 64 << 20, 64<<20 + 32<<10, 1 << 62} {
		var got Size
		if err := got.Set(want.String()); err != nil || got != want {
			t.Errorf("%s reads back as %d: %v", want, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	for _, c := range faults {
		if len(c.text) < 100 {
			f.Add(c.text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, err := Parse("f.yaml", []byte(text), new(settings))
		if _, ours := errors.AsType[*Error](err); err != nil && (!ours || strings.ContainsFunc(err.Error(), unicode.IsControl)) {
			t.Errorf("unfit error %q", err)
		}
	})
}
