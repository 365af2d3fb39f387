package yamlfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestATabInAValueIsKept(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[a-z1/]([a-z1/ \t]{0,8}[a-z1/])?`).Draw(t, "text")
		gap := rapid.SampledFrom([]string{" ", "\t", " \t "}).Draw(t, "gap")
		style := rapid.SampledFrom([]string{
			"exec:_[first,_%s_,_last]\n",
			"exec:\n  - first\n  -_%s_\n  - last\n",
			"exec:\n  - first\n  - %s_# a\tcomment\n  - last\n",
			"exec: [first, &anchor %s, last]\n",
			"exec: [first, !!str %s, last]\n",
			"exec: [first, \"%s\", last]\n",
			"name: a\"b # \"\nexec:\n  - first\n  - \"%s\"\n  - \"l\\x61st\"\n",
			"exec: [first, '%s', last]\n",
			"exec:\n  - first\n  - |- # a comment\n    %s\n  - last\n",
			"exec:\n  - first\n  - >-\n    %s\n  - last\n",
		}).Draw(t, "style")
		file := fmt.Sprintf(strings.ReplaceAll(style, "_", gap), text)
		var got settings
		if _, err := Parse("c.yaml", []byte(file), &got); err != nil || !slices.Equal(got.Exec, []string{"first", text, "last"}) {
			t.Fatalf("%q gives %q: %v", file, got.Exec, err)
		}
	})
}

func TestTabsBesideEscapesAndLineBreaks(t *testing.T) {
	var got settings
	_, err := Parse("c.yaml", []byte("exec: [\"a\t\\\"\tb\\\tc\",\"d\te\t\n  \tf\",\"\t\"]"), &got)
	if want := []string{"a\t\"\tb\tc", "d\te f", "\t"}; err != nil || !slices.Equal(got.Exec, want) {
		t.Errorf("got %q, want %q: %v", got.Exec, want, err)
	}
}

func TestATabThatCannotBeKeptIsNamed(t *testing.T) {
	for file, want := range map[string]string{
		"count: 1\t2":                     `"1\t2"`,
		"fast: tr\tue":                    `"tr\tue"`,
		"na\tme: x":                       `"na\tme"`,
		"name: x\ty\n  more":              "has a tab",
		"parts:\n  a:\n  \t\n    name: x": ":3: the line is indented with a tab",
	} {
		if _, err := Parse("c.yaml", []byte(file), new(settings)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}

func TestTabsOnLinesWithoutSettingsAreIgnored(t *testing.T) {
	for _, idle := range []string{"\t", "\t \t", "\t# a comment"} {
		file := strings.Join([]string{"name: a", "exec: [b]", "parts:", "  c:", "    name: 'd'", "fast: yes", ""}, "\n"+idle+"\n")
		var got settings
		f, err := Parse("c.yaml", []byte(file), &got)
		if err != nil || got.Name != "a" || got.Parts["c"].Name != "d" || f.Line("fast") != 11 {
			t.Errorf("%q gives %+v: %v", file, got, err)
		}
	}
}
