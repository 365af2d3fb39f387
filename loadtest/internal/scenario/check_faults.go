package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// burstsPerFault is how many consumers' bursts count as one toward maxFaults.
const burstsPerFault = 64

// operands lists what each fault needs, and what else it may have.
var operands = map[string]struct{ needs, may []string }{
	DoPace:    {needs: []string{"consumer", "rate"}, may: []string{"every"}},
	DoRotate:  {may: []string{"every"}},
	DoFreeze:  {needs: []string{"consumer"}, may: []string{"every", "for"}},
	DoHiccup:  {needs: []string{"for", "every"}},
	DoPause:   {needs: []string{"for", "every"}},
	DoJoin:    {needs: []string{"consumer"}},
	DoLeave:   {needs: []string{"consumer"}},
	DoRescale: {needs: []string{"to"}},
	DoKill:    {needs: []string{"node"}},
	DoCut:     {may: []string{"every"}},
	DoStall:   {needs: []string{"for"}, may: []string{"every"}},
	DoDiscard: {needs: []string{"for"}, may: []string{"every"}},
	DoFlip:    {may: []string{"every"}},
}

func (w *Workload) checkFaults() *flaw {
	times := 0
	for i, f := range w.Faults {
		flaw := cmp.Or(f.checkOperands(), w.checkFault(f))
		n := 1
		if flaw == nil && f.Every > 0 {
			n += int((w.Duration - f.At) / f.Every)
		}
		if f.Do == DoHiccup || f.Do == DoPause {
			n *= (w.Consumers.Count() + burstsPerFault - 1) / burstsPerFault
		}
		times += n
		if flaw = cmp.Or(flaw, must(times <= maxFaults, "every", "a run can have %d faults at most", maxFaults)); flaw != nil {
			flaw.setting = fmt.Sprint("faults.", i, ".", flaw.setting)
			return flaw
		}
	}
	return w.checkMembers()
}

func (f Fault) checkOperands() *flaw {
	o, ok := operands[f.Do]
	if !ok {
		return unknown("do", f.Do, slices.Sorted(maps.Keys(operands)))
	}
	given := map[string]bool{
		"every": f.Every != 0, "for": f.For != 0, "consumer": f.Consumer != nil,
		"rate": f.Rate != nil, "node": f.Node != "", "to": f.To != 0,
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch needed := slices.Contains(o.needs, name); {
		case needed && !given[name]:
			return flawf("do", "%s needs %q", f.Do, name)
		case !needed && given[name] && !slices.Contains(o.may, name):
			return flawf(name, "means nothing to %s", f.Do)
		}
	}
	return nil
}

func (w *Workload) checkFault(f Fault) *flaw {
	consumers := w.Consumers.Count()
	unbound := w.Route == Load || w.Route == Rebalance || w.Route == LeastBacklog
	needs := func(do string, ok bool, what string) *flaw {
		return must(f.Do != do || ok, "do", "%s needs %s", do, what)
	}
	return cmp.Or(
		must(f.At >= 0 && f.At < w.Duration, "at", "must lie within the duration of %v", w.Duration),
		within("every", cmp.Or(f.Every, time.Second), time.Millisecond, MaxLength),
		within("for", f.For, 0, MaxLength),
		within("consumer", *cmp.Or(f.Consumer, new(0)), 0, consumers-1),
		validRate("rate", *cmp.Or(f.Rate, new(0.0))),
		within("to", cmp.Or(f.To, 1), 1, consumers),
		needs(DoRotate, len(w.Pace) > 1, "a pace for each consumer"),
		needs(DoPause, w.Stack == Shuffled && len(w.Stages) == 0, "the shuffled stack, without stages"),
		needs(DoJoin, unbound, "the load, rebalance or least-backlog route"),
		needs(DoLeave, unbound, "the load, rebalance or least-backlog route"),
		needs(DoRescale, w.Route == Key, "route: key"),
		needs(DoRescale, len(w.Consumers) == 1, "all consumers on one node, where they hand over their state"),
		needs(DoKill, w.Reroute, "reroute: true"),
		needs(DoKill, w.Consumers[f.Node] > 0 && w.Producers[f.Node] == 0, "a node with consumers and no producers"),
	)
}

// checkMembers follows who is consuming, so that someone always is.
func (w *Workload) checkMembers() *flaw {
	present, gone := map[int]bool{}, map[int]bool{}
	for c := range w.Active {
		present[c] = true
	}
	for _, f := range w.Schedule(DoJoin, DoLeave, DoKill) {
		var leaving []int
		switch {
		case f.Do == DoKill:
			leaving = w.Consumers.On(f.Node)
		case f.Do == DoLeave && !present[*f.Consumer]:
			return flawf("faults", "consumer %d cannot leave at %v: it is not there", *f.Consumer, f.At-w.Warmup)
		case f.Do == DoLeave:
			leaving = []int{*f.Consumer}
		case present[*f.Consumer] || gone[*f.Consumer]:
			return flawf("faults", "consumer %d cannot join at %v: it has been there before (see active)", *f.Consumer, f.At-w.Warmup)
		default:
			present[*f.Consumer] = true
		}
		for _, c := range leaving {
			delete(present, c)
			gone[c] = true
		}
		if len(present) == 0 {
			return flawf("faults", "no consumer is left at %v", f.At-w.Warmup)
		}
	}
	return nil
}
