package format

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
)

// lookahead bounds how far beyond an odd row its explanation is looked for.
const lookahead = 64 << 10

// A fit says how well a syntax explains a row. A better one is greater.
type fit int

const (
	misfit fit = iota
	sloppy     // quotes are misplaced, but the columns line up
	long
	short
	exact
)

// A trial is the next row as one syntax reads it.
type trial struct {
	scanner
	fit    fit
	fields int
}

// listRivals notes the other ways of quoting that the flags and the header leave open.
func (r *Reader) listRivals(header []byte) {
	if r.quoting != Unsettled {
		return
	}
	r.rivals = []syntax{{r.delimiter, r.spaced, Backslash}}
	if r.options.Format == CSV && !r.spaced && r.options.Delimiter == 0 {
		r.rivals = append(r.rivals, syntax{r.delimiter, true, Unsettled})
	}
	if r.options.Format == TSV && (r.options.NoHeader || !r.allQuoted(header)) {
		r.rivals = append(r.rivals, syntax{r.delimiter, r.spaced, bare})
		r.mayBeBare, r.counting = true, true
	}
}

// flags returns what a user types to choose a rival, and to rule it out.
func (x syntax) flags() (choose, ruleOut string) {
	if x.quoting == Unsettled {
		return fmt.Sprintf("--delimiter '%c '", x.delimiter), fmt.Sprintf("--delimiter '%c'", x.delimiter)
	}
	return "--quoting " + quotingNames[min(x.quoting, None)], "--quoting double"
}

// isOdd reports whether the row that has just been scanned may not fit, or may fit a rival.
func (r *Reader) isOdd(row []byte) bool {
	return r.oddities != 0 || r.guarded && r.delimiters >= r.layout.width ||
		r.mayBeBare && r.quoted && (r.multiline || bytes.Count(row, []byte{r.delimiter}) != r.delimiters)
}

// try reads the row that text starts with.
func (r *Reader) try(x syntax, text []byte) trial {
	t := trial{scanner: scanner{syntax: x, table: true, strict: true, bareCR: r.bareCR}}
	if t.scan(text) > 0 {
		t.grade(text, r.layout.width)
	}
	return t
}

func (t *trial) grade(text []byte, width int) {
	row := chompRow(text[:t.size])
	t.fields = t.count(row)
	misplaced := t.has(stray|padded) || t.has(slashed) && t.hasBareQuote(row)
	switch {
	case t.has(unclosed), misplaced && t.fields != width:
		t.fit = misfit
	case misplaced:
		t.fit = sloppy
	case t.fields > width:
		t.fit = long
	case t.fields < width:
		t.fit = short
	default:
		t.fit = exact
	}
}

// judgeRow reads an odd row of n bytes under every layout that is left. It returns the row's
// length, or 0 if it must read on or has failed, and sets r.flaw if the row is bad.
func (r *Reader) judgeRow(n int) int {
	text := r.inSight()[:min(len(r.inSight()), n+lookahead)]
	own := trial{scanner: r.scanner}
	own.grade(text, r.layout.width)
	mayGoOn := own.fields <= r.layout.width && !own.has(unclosed) &&
		(own.has(slashed) || own.has(stray) && r.closesEarly(r.field(chompRow(text[:n]), own.fields-1)))
	if r.oddities != 0 && !r.spent() && len(text) < n+lookahead && (!r.live || mayGoOn && r.lineEnd(text[n:]) < 0) {
		return 0
	}
	if r.options.Version1 {
		return r.judgeUndisputed(own, text, mayGoOn)
	}
	size, advice := n, ""
	if mayGoOn {
		size = max(n, r.otherHalf(text, n))
	}
	torn := size > n
	for _, x := range slices.Clone(r.rivals) {
		rival := r.try(x, text)
		for end := rival.size; x.quoting == bare && end > 0 && end < size; { // each line must fit
			line := r.try(x, text[end:size])
			rival.fit, end = min(rival.fit, line.fit), end+line.size
		}
		choose, ruleOut := x.flags()
		switch {
		case x.quoting == bare && rival.fit < own.fit && own.fit == exact:
			r.rivals, r.mayBeBare = r.rivals[:len(r.rivals)-1], false
		case rival.fit == misfit, rival.fit < own.fit, rival.fit == own.fit && x.quoting != bare && !torn:
		case !torn && own.fit > misfit && r.agree(own.syntax, x, text[:n], text[:rival.size]):
		case x.quoting == bare && provesBare(own.fit, rival.fit, torn):
			return r.dropQuoting()
		case own.fit == misfit || torn:
			advice = cmp.Or(advice, "; it fits with "+choose)
		default:
			r.failed = usagef("%s:%d: this row's quotes can be read in two ways; choose with %s, or else with %s", r.name, r.nextLine, choose, ruleOut)
			return 0
		}
	}
	r.flaw = r.flawOf(own, size, cmp.Or(advice, "; if this file has no quoting, use --quoting none"))
	r.multiline = r.multiline || torn
	return size
}

// provesBare reports whether a row leaves no layout but the one without quoting.
func provesBare(quoted, unquoted fit, torn bool) bool {
	return unquoted == exact && quoted < short || unquoted == short && quoted == misfit && !torn
}

// dropQuoting reads the next row again, and all after it, without quoting.
func (r *Reader) dropQuoting() int {
	r.quoting, r.scanState, r.rivals, r.mayBeBare, r.counting = bare, scanState{}, nil, false, r.guarded
	return r.peek()
}

// flawOf says why a row, which turns out to have size bytes, is a bad record, if it is.
func (r *Reader) flawOf(own trial, size int, advice string) string {
	last, width := r.nextLine+r.linesIn(r.unread()[:size])-1, r.layout.width
	switch {
	case size > own.size:
		return fmt.Sprintf("a stray quote ends a value that seems to go on to line %d%s", last, advice)
	case own.has(unclosed):
		return fmt.Sprintf("unclosed quote: the field that opens on line %d has no proper closing quote%s", last, advice)
	case own.fit == misfit:
		return fmt.Sprintf("a stray quote leaves %d columns instead of %d%s", own.fields, width, advice)
	case own.fit == long && r.guarded:
		return fmt.Sprintf("the row has %d columns instead of %d, which could shift its key; a value that holds %q needs quotes, or --quoting backslash",
			own.fields, width, r.delimiter)
	}
	return ""
}

// agree reports whether two readings give the same record, with the same key.
func (r *Reader) agree(x, y syntax, a, b []byte) bool {
	var scratchA, scratchB []byte
	return len(a) == len(b) && !slices.ContainsFunc(slices.Concat(r.layout.key, r.layout.order), func(p part) bool {
		return !bytes.Equal(x.value(x.field(chompRow(a), p.index), &scratchA), y.value(y.field(chompRow(b), p.index), &scratchB))
	})
}

// hasBareQuote reports whether a field has a quote, and is not all within quotes.
func (x syntax) hasBareQuote(row []byte) bool {
	for field := range x.fields(row) {
		if i := bytes.IndexByte(field, '"'); i > 0 || i == 0 && quotedLen(field) < len(field) {
			return true
		}
	}
	return false
}

// closesEarly reports whether the quote that closes a field may not have been meant to.
func (x syntax) closesEarly(field []byte) bool {
	field = bytes.TrimRight(field, " ")
	return len(field) > 0 && field[0] == '"' && x.quoting != Backslash && quotedLen(field) < len(field)
}

// otherHalf looks below a row of n bytes for the next line with a quote. If that
// closes what it never opened, it returns where the line ends.
func (r *Reader) otherHalf(text []byte, n int) (end int) {
	lines := survey{text: text, bareCR: r.bareCR}
	if bytes.IndexByte(text[n:], '"') < 0 {
		return 0
	}
	for _, line := range lines.lines(n, 0) {
		if bytes.IndexByte(line.text, '"') < 0 {
			continue
		}
		next := r.try(r.syntax, text[line.start:])
		if next.fit > sloppy && !r.hasBareQuote(chompRow(text[line.start:][:next.size])) {
			return 0
		}
		fits := r.count(line.text) == r.layout.width
		for field := range r.fields(line.text) {
			closes := bytes.HasSuffix(field, []byte{'"'}) && (len(field) == 1 || field[0] != '"')
			if closes && (!fits || !r.mayBeBare && bytes.Count(line.text, []byte{'"'})%2 == 1) {
				return line.end
			}
		}
		if fits {
			return 0
		}
	}
	return 0
}
