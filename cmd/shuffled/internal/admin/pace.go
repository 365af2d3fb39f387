package admin

import "time"

// A busy worker's rate is taken between its own steps, which are its reads or its answers,
// since one step may take longer than any fixed window. It covers at least two of them and
// shortSpan, and beyond that up to spanRecords or longSpan.
const (
	shortSpan   = samplePeriod * windowSamples
	longSpan    = time.Minute
	spanRecords = 200
	// leastSpan is the shortest time over which samples give a rate at all.
	leastSpan = 2 * time.Second
)

// A step says that a worker had finished so many records by then.
type step struct {
	at   time.Time
	done uint64
}

// A pace is a worker's latest steps, oldest first.
type pace struct {
	steps  []step
	inHand uint64 // the records that its next step may finish
}

func (p *pace) add(s step, inHand uint64) {
	p.steps, p.inHand = append(p.steps, s), inHand
	for len(p.steps) > 3 && s.at.Sub(p.steps[1].at) >= shortSpan && (s.done-p.steps[0].done > spanRecords || s.at.Sub(p.steps[0].at) > longSpan) {
		p.steps = p.steps[1:]
	}
}

// idle forgets the older steps of a worker that has been waiting for records.
func (p *pace) idle(now time.Time) {
	for len(p.steps) > 0 && now.Sub(p.steps[0].at) > shortSpan {
		p.steps = p.steps[1:]
	}
}

// past returns what it has done between its steps, and whether that is enough to go by.
func (p *pace) past() (t Tally, known bool) {
	if len(p.steps) == 0 {
		return t, false
	}
	first, last := p.steps[0], p.steps[len(p.steps)-1]
	span := last.at.Sub(first.at)
	return Tally{float64(last.done - first.done), span.Seconds()}, span >= leastSpan
}

// measure is past, unless the next step is so late that the worker must be slower by now.
// Then, and while the past is not known, it returns the most that it can have done.
func (p *pace) measure(now time.Time) (t Tally, known bool) {
	t, known = p.past()
	if len(p.steps) == 0 {
		return t, false
	}
	most := Tally{t.Records + float64(p.inHand), now.Sub(p.steps[0].at).Seconds()}
	if !known || most.rate() < t.rate() {
		return most, known
	}
	return t, true
}

// due returns the seconds that its next step should take. With no past, each record is
// allowed a tenth of a second: a first read may fill a buffer with thousands.
func (p *pace) due() float64 {
	if t, known := p.past(); known && t.Records > 0 {
		return float64(p.inHand) / t.rate()
	}
	return float64(p.inHand) / 10
}
