package format

import (
	"bytes"
	"errors"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestKeysOfSeveralColumns(t *testing.T) {
	for _, c := range []struct{ name, key, text, want string }{
		{"names.csv", "b, a", "a,b\nx,\"y,\"\"\"\n", "y,\"\x00x"},
		{"mixed.csv", "1,B", "a;b\nx;y\n", "x\x00y"},
		{"really.csv", "a,b", "a,b,\"a,b\"\nx,y,z\n", "z"},
		{"really-semicolon.csv", "a,b", "a,b;c\nx,y;z\n", "x,y"},
		{"quoted.csv", `"a,b",c`, "\"a,b\",c\nx,y\n", "x\x00y"},
		{"brackets.csv", `size (w, h),c`, "\"size (w, h)\",c\nx,y\n", "x\x00y"},
		{"escaped.csv", "a,b", "a,b\n1,2\nx\x00\x01,é\n", "x\x01\x01\x01\x02\x00é"},
		{"half.csv", "a,b", "a,b\nx,\n", "x\x00"},
		{"empty.csv", "a,b", "a,b\n1,2\n,\"\"\n", ""},
		{"fields.txt", "3,1", "x y z\n", "z\x00x"},
		{"paths.jsonl", "u.id,.tags[1]", `{"u":{"id":4.0},"tags":["x","y"]}`, "4\x00y"},
		{"member.jsonl", "a,b", `{"a":1,"b":2,"a,b":3}`, "3"},
		{"multipath.jsonl", "[a,b]", `{"a":1,"b":2}`, "[1,2]"},
		{"subscript.jsonl", `$["a.b"][0]`, `{"a.b":[7]}`, "7"},
		{"bracketed.jsonl", `a[0]`, `{"a":[1],"a[0]":2}`, "2"},
	} {
		got := read(t, c.name, c.text, Options{Key: c.key})
		equal(t, c.name, got.Err+strings.Join(got.Keys[max(len(got.Keys)-1, 0):], ""), c.want)
	}
	equal(t, "Key", string(Key("x\x00\x01", "\xe9")), "x\x01\x01\x01\x02\x00\xe9")
	contains(t, read(t, "in.csv", "a,b\n", Options{Key: "a,c"}).Err, `no column "c"`)
	contains(t, read(t, "in.csv", "a,,b\n", Options{Key: "b,"}).Err, `no column ""`)
}

func TestANumberIsOneKey(t *testing.T) {
	for want, spellings := range map[string][]string{
		"9007199254741011":              {"9007199254741011", "9007199254741011.0", "9.007199254741011e15", "90071992547410110E-1"},
		"0":                             {"0", "-0", "-0.0", "0e9"},
		"-0.1":                          {"-0.1", "-1e-1", "-0.10000000000000001"},
		"1" + strings.Repeat("0", 400):  {"1e400", "10.0e+399"},
		"12e999999":                     {"12e999999", "1.2e1000000"},
		"-" + strings.Repeat("123", 20): {"-" + strings.Repeat("123", 20) + ".00"},
	} {
		for _, number := range spellings {
			equal(t, number, read(t, "in.jsonl", `{"k":`+number+"}", Options{Key: "k"}).Keys, []string{want})
		}
	}
}

func TestAMistakenKeyIsRefused(t *testing.T) {
	const log = "2024-05-01 12:00:00,123 INFO started\n"
	for _, c := range []struct {
		name, text string
		o          Options
		want       string
	}{
		{"path.jsonl", `{"id":1}`, Options{Key: "Id"}, `none of 1 records has --key "Id"`},
		{"order.jsonl", `{"id":1}`, Options{Key: "id", SortBy: "at:n"}, `--sort-by "at"`},
		{"sparse.jsonl", strings.Repeat("{}\n", 2000) + "{\"id\":null}\n{}\n", Options{Key: "id"}, ""},
		{"short.txt", "a\nb\n", Options{Key: "2"}, `has a field for --key "2"`},
		{"titled", "Sales report\nn,user\n1,ann\n2,bob\n", Options{Key: "1"}, "--format csv"},
		{"late-tabs", strings.Repeat("ann\t1\n", 200) + "Ann Lee\t2\n", Options{Key: "1"}, "late-tabs:201: this looks like a table"},
		{"piped", "n,user\n1,ann\n2,\"b,c\"\n", Options{Key: "1"}, "--format csv"},
		{"piped-spaces", "n;full name\n1;Ann Lee\n", Options{Key: "2"}, "--format csv"},
		{"piped-tabs", "name\tcity\nAnn Lee\tOslo\n", Options{Key: "2"}, "--format tsv"},
		{"harmless-tabs", "ann\t1\nbob\t2\n", Options{Key: "1"}, ""},
		{"chosen", "1,ann\n2,bob\n", Options{Key: "1", Format: Lines}, ""},
		{"log", log + log, Options{Key: "2"}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := read(t, c.name, c.text, c.o)
			says(t, "error", got.Err, c.want)
		})
	}
}

func TestAnEndlessInputWithoutTheKeyIsRefused(t *testing.T) {
	r, err := NewReader("in.jsonl", &loop{text: []byte("{}\n")}, Options{Key: "id"})
	contains(t, drain(r, err).Err, `none of 100000 records has --key "id"`)
}

// sorted returns the records of a CSV table in the order of their sort keys.
func sorted(t failer, text string, o Options) (records, refused []string) {
	t.Helper()
	r, err := NewReader("in.csv", strings.NewReader(text), o)
	if err != nil {
		t.Fatalf("%v", err)
	}
	keys := map[string][]byte{}
	for record, err := r.Next(); !errors.Is(err, io.EOF); record, err = r.Next() {
		if key, err := r.AppendSortKey(nil, r.Key()); err != nil {
			refused = append(refused, err.Error())
		} else {
			records = append(records, strings.TrimSpace(string(record)))
			keys[records[len(records)-1]] = key
		}
	}
	slices.SortStableFunc(records, func(a, b string) int { return bytes.Compare(keys[a], keys[b]) })
	return records, refused
}

func TestSortKeys(t *testing.T) {
	for _, c := range []struct{ key, by, want string }{
		{"a,b", "", ",z x,10 x,9 x!,1 xy,"},
		{"a", "b:n", "x, x,-inf x,-10 x,-9.5 x,0 x,.05 x,9 x,1e1 x,9007199254740992 x,9007199254740993 x,Infinity"},
		{"a", "b:r", "x,b x,ab x,a x, y,z"},
		{"a", "b:nr,c", "x,10,a x,10,b x,9,a x,NA,a"},
		{"a", "c:n", "x,,10 x,,9"},
	} {
		want := strings.Fields(c.want)
		mixed := slices.Clone(want)
		slices.Reverse(mixed)
		header := map[bool]string{false: "a,b,c\n", true: "a,b,c:n\n"}[c.by == "c:n"]
		got, refused := sorted(t, header+strings.Join(mixed, "\n"), Options{Key: c.key, SortBy: c.by})
		equal(t, c.by, append(got, refused...), want)
	}
	_, refused := sorted(t, "a;b\nx;1.200\nx;950\n", Options{Key: "a", SortBy: "b:n"})
	contains(t, strings.Join(refused, ""), "between thousands")
	got, _ := sorted(t, "a;b\nx;9.5\nx;1.200\n", Options{Key: "a", SortBy: "b:n"})
	equal(t, "decimal points", got, []string{"x;1.200", "x;9.5"})
	_, refused = sorted(t, "a,b\nx,12 kg\n", Options{Key: "a", SortBy: "b:n"})
	equal(t, "refused", refused, []string{`in.csv:2: "12 kg" is not a number, as --sort-by b:n needs`})
}

func TestNumbersSortByValue(t *testing.T) {
	number := rapid.StringMatching(`[-+]?([0-9]{1,22}(\.[0-9]{0,3})?|\.[0-9]{1,3})(e[-+]?[0-9]{1,2})?`)
	rapid.Check(t, func(t *rapid.T) {
		var rows []string
		for i, n := range rapid.SliceOfN(number, 2, 20).Draw(t, "numbers") {
			rows = append(rows, strconv.Itoa(i)+",k,"+n)
		}
		got, refused := sorted(t, "i,k,n\n"+strings.Join(rows, "\n"), Options{Key: "k", SortBy: "n:n"})
		value := func(row string) *big.Rat {
			v, _ := new(big.Rat).SetString(strings.Split(row, ",")[2])
			return v
		}
		slices.SortStableFunc(rows, func(a, b string) int { return value(a).Cmp(value(b)) })
		equal(t, "order", append(got, refused...), rows)
	})
}
