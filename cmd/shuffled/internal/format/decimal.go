package format

import (
	"bytes"
	"strconv"
)

// maxExponent is far beyond any number that a program means, and keeps sums within 32 bits.
const maxExponent = 1e9

// A decimal is a number exactly as it was written: 0.digits times ten to the point.
// A float would merge large integers, such as IDs and times in nanoseconds.
type decimal struct {
	negative bool
	digits   []byte // with no zero at either end, and so none for zero
	point    int
}

// parse reads text such as -12, +.5 or 1.0e3, and reports whether it is all one number.
func (d *decimal) parse(text []byte) bool {
	d.negative, d.digits, d.point = len(text) > 0 && text[0] == '-', d.digits[:0], 0
	if d.negative || len(text) > 0 && text[0] == '+' {
		text = text[1:]
	}
	seen, fraction := false, false
	for ; len(text) > 0; text = text[1:] {
		c := text[0]
		if c == '.' && !fraction {
			fraction = true
			continue
		}
		if c < '0' || c > '9' {
			break
		}
		seen = true
		if c != '0' || len(d.digits) > 0 {
			d.digits = append(d.digits, c)
			if !fraction {
				d.point++
			}
		} else if fraction {
			d.point--
		}
	}
	d.digits = bytes.TrimRight(d.digits, "0")
	if len(text) == 0 || !seen {
		return seen
	}
	if text[0] != 'e' && text[0] != 'E' {
		return false
	}
	exponent, err := strconv.Atoi(string(text[1:]))
	d.point += exponent
	return err == nil && -maxExponent <= exponent && exponent <= maxExponent
}
