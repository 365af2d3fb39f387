package skew

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/cespare/xxhash/v2"
)

// remark samples a job whose last records, so many in a hundred, have the hot key.
func remark(records, workers, percent int, hot string) (text string, picks int) {
	s := NewSampler()
	for i := range records {
		if !s.Wants() {
			continue
		}
		if picks++; i >= records-records*percent/100 {
			s.Add([]byte(hot), 1)
		} else {
			key := fmt.Append(nil, i)
			s.Add(key, int(xxhash.Sum64(key)%uint64(workers)))
		}
	}
	return Remark(s.Sample(), workers), picks
}

func TestAHotKeyIsNamed(t *testing.T) {
	for _, c := range []struct {
		records, workers, percent int
		hot, want                 string
	}{
		{100, 4, 100, "", `^skew: worker 1 had about 100.0% of the records, 4.0 times its share; its commonest key, the empty key "", had 100.0%$`},
		{1000, 2, 80, "a\x00\x1b", `worker 1 .* "a","\\x1b", had 80.0%`},
		{3_000_000, 16, 25, "late", `worker 1 .* "late", had [23]\d\.\d%`},
	} {
		text, picks := remark(c.records, c.workers, c.percent, c.hot)
		if !regexp.MustCompile(c.want).MatchString(text) || picks > 60_000 {
			t.Errorf("after %d picks, %q does not match %q", picks, text, c.want)
		}
	}
}

func TestAnEvenJobGetsNoRemark(t *testing.T) {
	for _, records := range []int{0, 3, 60, 100, 1000, 200_000} {
		for _, workers := range []int{1, 2, 4, 64, 4096} {
			if text, _ := remark(records, workers, 0, ""); text != "" {
				t.Errorf("%d records on %d workers: %s", records, workers, text)
			}
		}
	}
}
