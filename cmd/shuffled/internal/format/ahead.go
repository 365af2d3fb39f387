package format

import "bytes"

// A lookahead walks over unread lines or rows without consuming them, for the few
// decisions that one row cannot settle. It never reads: when it runs out early,
// the decision is put off, so that it does not depend on how the bytes arrive.
type lookahead struct {
	scanner
	text  []byte
	end   int   // of what next has returned
	lines int64 // in text[:end]
	final bool  // text is all that there will be to see
}

// linesAfter looks at the lines that follow the first offset unread bytes.
func (w *window) linesAfter(offset int) lookahead {
	return lookahead{scanner: scanner{bareCR: w.bareCR}, text: w.inSight(), end: offset, final: w.spent()}
}

// rowsAfter is linesAfter for rows.
func (w *window) rowsAfter(offset int, x syntax) lookahead {
	a := w.linesAfter(offset)
	a.table, a.syntax = true, x
	return a
}

// next returns the next line or row that has content, without its ending. It
// returns nil if there is none in sight.
func (a *lookahead) next() []byte {
	for {
		a.scanState = scanState{}
		n := a.scan(a.text[a.end:])
		if n == 0 {
			return nil
		}
		row := a.text[a.end : a.end+n]
		a.end, a.lines = a.end+n, a.lines+a.linesIn(row)
		if len(bytes.TrimSpace(row)) > 0 {
			return chompRow(row)
		}
	}
}

// take returns the next count rows, or all that there are. It reports false if
// more must be read first.
func (a *lookahead) take(count int) (rows [][]byte, known bool) {
	for len(rows) < count {
		row := a.next()
		if row == nil {
			return rows, a.final
		}
		rows = append(rows, row)
	}
	return rows, true
}
