package admin

import "time"

const (
	samplePeriod  = 500 * time.Millisecond
	windowSamples = 6
)

// A reading is the values of some counters at one time.
type reading struct {
	at      time.Time
	records uint64
	waits   [2]time.Duration
}

// A window turns readings into recent rates. It starts with one reading.
type window []reading

func (w *window) add(r reading) {
	if len(*w) == windowSamples {
		*w = append((*w)[:0], (*w)[1:]...)
	}
	*w = append(*w, r)
}

// rates returns the records a second up to now, and each wait's share of the time.
func (w window) rates(now reading) (records float64, shares [2]float64) {
	first := w[0]
	span := now.at.Sub(first.at).Seconds()
	if span <= 0 {
		return 0, shares
	}
	for i := range shares {
		shares[i] = min(max((now.waits[i]-first.waits[i]).Seconds()/span, 0), 1)
	}
	return float64(now.records-min(first.records, now.records)) / span, shares
}
