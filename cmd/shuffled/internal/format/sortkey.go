package format

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// AppendSortKey appends bytes by which the current record sorts: by key, which
// must be what Key has just returned, and then as Options.SortBy says. No such
// bytes start with those of another record, so the caller may add its own.
// A value that should be a number and is not gives a [*RecordError].
func (r *Reader) AppendSortKey(dst, key []byte) ([]byte, error) {
	k := &r.keys
	if dst = appendEnded(dst, key); len(k.order.parts) == 0 {
		return dst, nil
	}
	record, parts := k.prepare(r.record, &k.order)
	for i := range parts {
		p, start := &parts[i], len(dst)
		value := toUTF8(k.value(record, p), &k.decoded)
		if !p.numeric {
			dst = appendEnded(dst, value)
		} else if dst = k.appendRank(dst, bytes.TrimSpace(value)); dst == nil {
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
	if dst = append(append(dst, d.digits...), 0); d.negative {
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
