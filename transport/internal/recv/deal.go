package recv

import (
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// An inlet is the receiver's end of an account. It lists where the account's bundled records lie,
// so that the input's lock is taken and its consumer woken once for many. The receiver's lock
// guards it.
type inlet struct {
	// These and the start of the list are used for each record, and share a cache line.
	lastPage uint8         // the number of the list's
	urgency  urgency       // none while the list is empty
	step     credit.Amount // that is worth handing over
	list

	account *account
	since   time.Duration // when the list was begun
	lazy    bool          // it is in dealer.lazy
	slots   int           // channels that are not closed
	place   uint32        // in dealer.table
	agreed  string        // a declaration that the input has no need to hear again
	_       [24]byte      // to a multiple of the cache line, at which the heap then aligns it
}

// dealer is the part of a Receiver that has the inlets.
type dealer struct {
	inlets       map[uint32]*inlet // by account
	inletFor     map[*Input]*inlet
	table        []*inlet // the first is nil, for channels that have none
	places       []uint32 // that are free
	lastAccount  uint32   // the highest so far
	nextAccount  uint32
	prompt, lazy []*inlet // are handed over at the end of the read, and after a while
	alarm        work.Alarm
}

// deal adds each record of a bundle to its input's list. The records stay where they are.
func (r *Receiver) deal(w *work.List, t *trunk, f *wire.Frame, page *memory.Page) {
	u := now
	if f.Flags&wire.FlagMore != 0 && page.IsSlab() {
		u = later
	}
	if framing.Dense(t.slots, int(f.Count)) {
		framing.Warm(t.slots)
	}
	d := dealing{data: f.Payload, base: page.Offset(f.Payload), page: page, urgency: u}
	for d.addPlain(t.slots, r.table) {
		if !r.dealOne(w, &d, t.slots) {
			return
		}
	}
	if d.records != f.Count {
		r.breachf("a bundle does not hold the records that it claims")
	}
}

// A dealing is a place in a bundle that is being dealt.
type dealing struct {
	data     []byte
	base, at int // of data in its page, and of the next record in data
	records  uint32
	page     *memory.Page
	urgency  urgency
}

// addPlain deals records for as long as they only join a list, and reports whether any is left. It
// makes no call, so that it keeps to registers, and its misses of the cache overlap.
func (d *dealing) addPlain(slots []slot, table []*inlet) bool {
	at, records := d.at, d.records
	for at+framing.HeadSize <= len(d.data) {
		size, i := framing.Head(d.data, at)
		cost := framing.HeadSize + size
		if at+cost > len(d.data) || int(i) >= len(slots) || slots[i].state != open {
			break
		}
		in := table[slots[i].inlet]
		places, bytes := in.places, in.bytes+uint64(cost)
		n := len(places)
		if in.page != d.page || in.urgency < d.urgency || n == cap(places) || bytes >= in.step.Bytes || uint64(n+1) >= in.step.Records {
			break
		}
		places[:n+1][n] = framing.NewPlace(int(in.lastPage), d.base+at+framing.HeadSize, size, slots[i].tag)
		in.places, in.bytes = in.places[:n+1], bytes
		at += cost
		records++
	}
	d.at, d.records = at, records
	return at < len(d.data)
}

// dealOne deals the next record whatever that takes, and reports whether it is sound.
func (r *Receiver) dealOne(w *work.List, d *dealing, slots []slot) bool {
	start := d.at + framing.HeadSize
	var size int
	var i uint16
	if start <= len(d.data) {
		size, i = framing.Head(d.data, d.at)
	}
	switch {
	case start+size > len(d.data):
		r.breachf("a record goes past the end of its bundle")
		return false
	case int(i) >= len(slots) || slots[i].state != open:
		r.breachf("a bundle has a record for an unknown consumer: slot %d is not open", i)
		return false
	}
	in := r.table[slots[i].inlet]
	r.goOn(w, in, d.page, d.urgency)
	in.places = append(in.places, framing.NewPlace(int(in.lastPage), d.base+start, size, slots[i].tag))
	in.bytes += uint64(framing.HeadSize + size)
	if in.bytes >= in.step.Bytes || uint64(len(in.places)) >= in.step.Records {
		r.handOver(w, in)
	}
	d.at = start + size
	d.records++
	return true
}

// goOn readies the inlet's list for records in the page, which are to be handed over so soon.
func (r *Receiver) goOn(w *work.List, in *inlet, page *memory.Page, u urgency) {
	if len(in.pages) == framing.MaxPages {
		r.handOver(w, in)
	}
	in.turnTo(page)
	in.lastPage = uint8(len(in.pages) - 1)
	if in.urgency == none {
		in.since = w.Now
	}
	switch {
	case u <= in.urgency:
		return
	case u == now:
		r.prompt = append(r.prompt, in)
	case !in.lazy:
		in.lazy, r.lazy = true, append(r.lazy, in)
		r.alarm.Set(w, w.Now+r.patience())
	}
	in.urgency = u
}

// patience is how long a busy producer's records wait for more.
func (r *Receiver) patience() time.Duration {
	return min(max(time.Duration(len(r.inlets))*inputPatience, work.Soon), mostPatience)
}

func (r *Receiver) handOver(w *work.List, in *inlet) { r.tell(w, in, func(*account) {}) }

// tell hands the inlet's list over, and then calls f, under its input's lock.
func (r *Receiver) tell(w *work.List, in *inlet, f func(*account)) {
	a := in.account
	a.in.mu.Lock()
	if len(in.places) > 0 {
		r.breach(a.arriveList(w, &in.list))
		in.urgency, in.step = none, a.step()
	}
	f(a)
	a.in.settle(w)
	a.in.mu.Unlock()
}

func (r *Receiver) handOverPrompt(w *work.List) {
	for _, in := range r.prompt {
		if in.urgency == now {
			r.handOver(w, in)
		}
	}
	clear(r.prompt)
	r.prompt = r.prompt[:0]
}

// handOverLazy hands over what has waited for so long.
func (r *Receiver) handOverLazy(w *work.List, age time.Duration) {
	still := r.lazy[:0]
	for _, in := range r.lazy {
		if in.urgency != none && (age == 0 || w.Now-in.since >= age) {
			r.handOver(w, in)
		}
		in.lazy = in.urgency != none
		if in.lazy {
			still = append(still, in)
		}
	}
	clear(r.lazy[len(still):])
	r.lazy = still
	if len(still) > 0 {
		r.alarm.Set(w, w.Now+max(age/2, work.Soon))
	}
}

// newAccountID returns a number that is not in use. The numbers start over when they run out.
func (d *dealer) newAccountID() uint32 {
	d.nextAccount++
	for d.nextAccount == 0 || d.inlets[d.nextAccount] != nil {
		d.nextAccount++
	}
	d.lastAccount = max(d.lastAccount, d.nextAccount)
	return d.nextAccount
}

// enter returns the inlet of an account that has accepted another channel.
func (d *dealer) enter(a *account) *inlet {
	in := d.inletFor[a.in]
	if in == nil || in.account != a {
		in = &inlet{account: a, place: uint32(len(d.table))}
		if last := len(d.places) - 1; last >= 0 {
			in.place, d.places = d.places[last], d.places[:last]
		} else {
			d.table = append(d.table, nil)
		}
		d.table[in.place], d.inlets[a.id], d.inletFor[a.in] = in, in, in
	}
	in.slots++
	return in
}

// leave undoes enter, and closes the account with its last channel.
func (r *Receiver) leave(w *work.List, in *inlet) {
	in.slots--
	if in.slots > 0 {
		return
	}
	a := in.account
	r.tell(w, in, func(a *account) { a.settle(w) })
	r.table[in.place], r.places = nil, append(r.places, in.place)
	delete(r.inlets, a.id)
	if r.inletFor[a.in] == in {
		delete(r.inletFor, a.in)
	}
}
