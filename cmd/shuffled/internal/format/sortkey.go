package format

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
)

var (
	thousands    = regexp.MustCompile(`^ *[-+]?[1-9][0-9]{0,2}\.[0-9]{3} *$`)
	decimalPoint = regexp.MustCompile(`^[-+]?(0?\.[0-9]+|[0-9]{4,}\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))$`)
	decimalComma = regexp.MustCompile(`^[-+]?[0-9.]+,([0-9]{1,2}|[0-9]{4,})$`)
)

// groupsDigits reports whether a table may be from a country that writes 1.200 for 1200: it has
// semicolons or decimal commas, and no point that can only be a decimal one.
func (p proposal) groupsDigits() bool {
	may := p.delimiter == ';'
	for _, r := range p.below {
		for field := range p.fields(r.text) {
			field = bytes.Trim(field, `" `)
			if decimalPoint.Match(field) {
				return false
			}
			may = may || decimalComma.Match(field)
		}
	}
	return may
}

// AppendSortKey appends bytes by which the current record sorts: by key, which
// must be what Key has just returned, and then as Options.SortBy says. No such
// bytes start with those of another record, so the caller may add its own.
// A value that should be a number and is not gives a [*RecordError].
func (r *Reader) AppendSortKey(dst, key []byte) ([]byte, error) {
	k := &r.keys
	dst = appendEnded(dst, key)
	if len(k.order.parts) == 0 {
		return dst, nil
	}
	record, parts := k.prepare(r.record, &k.order)
	for i := range parts {
		p, start := &parts[i], len(dst)
		value := k.value(record, p)
		switch {
		case !p.numeric:
			dst = appendEnded(dst, value)
		case r.table && r.layout.groupsDigits && thousands.Match(value):
			return nil, r.Refuse(fmt.Sprintf("the point in the number %q may stand between thousands or before decimals; --map can rewrite it", value))
		default:
			dst = k.appendRank(dst, bytes.TrimSpace(value))
		}
		if dst == nil {
			return nil, r.Refuse(fmt.Sprintf("%.64q is not a number, as %s %s needs", value, sortFlag, k.order.text))
		}
		if p.reverse {
			invert(dst[start:])
		}
	}
	return dst, nil
}

// The first byte of a number's rank.
const (
	rankMissing = iota
	rankMinusInfinity
	rankNegative
	rankZero
	rankPositive
	rankInfinity
)

// appendRank appends bytes that sort as the number does, or returns nil if it is none.
func (k *keyFinder) appendRank(dst, text []byte) []byte {
	d := &k.number
	if !d.parse(text) {
		switch string(bytes.ToLower(text)) {
		case "", "na", "nan", "null":
			return append(dst, rankMissing)
		case "-inf", "-infinity":
			return append(dst, rankMinusInfinity)
		case "inf", "+inf", "infinity", "+infinity":
			return append(dst, rankInfinity)
		}
		return nil
	}
	if len(d.digits) == 0 {
		return append(dst, rankZero)
	}
	start := len(dst)
	dst = binary.BigEndian.AppendUint32(append(dst, rankPositive), uint32(int64(d.point)+1<<31))
	dst = append(append(dst, d.digits...), 0)
	if d.negative {
		invert(dst[start:])
		dst[start] = rankNegative
	}
	return dst
}

func invert(b []byte) {
	for i := range b {
		b[i] = ^b[i]
	}
}
