package disk

import (
	"slices"
	"sync"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/work"
)

const (
	// maxFetchers bounds the goroutines that read for a node's replays. Each has at most two files open.
	maxFetchers = 8
	// maxTurns is how many of a consumer's channels are read at a time.
	maxTurns = 8
	// maxHeads bounds the bytes that have been read and not sent, however large the pool is.
	maxHeads = 16 << 20
	// leastBuffers is what the library needs of the pool. While that has no room it brings its own.
	leastBuffers = 2
)

// A Library reads for all of a node's replays, within one share of the pool and a few open files. So a
// channel that waits costs no more than its cursor.
//
// A channel first waits for one of its consumer's turns, which keeps a slow consumer from having more
// read than it can take. It then waits for memory and a goroutine, beside the channels of all consumers.
// Both queues are first in, first out.
//
// Its lock is taken under an output's, and is not held during I/O.
type Library struct {
	pool       *buffer.Pool
	bufferSize int
	evictor    work.Alarm
	chores     work.Alarm

	mu        sync.Mutex
	arena     *memory.Arena // nil while it has nothing to read
	makeshift bool          // that is not of the pool
	consumers map[fault.Endpoint]*consumer
	channels  map[string]int // by their consumers' node
	turns     int            // that channels have, of all consumers
	due       fifo.Queue[*reader]
	heads     []*reader // may have some of what is loaded
	loaded    int       // bytes in heads, or being read for them
	fetchers  int
	starting  bool // one of those has yet to take its first reader
}

// A consumer is the channels to one input.
type consumer struct {
	fault.Endpoint
	readers, turns int
	line           fifo.Queue[*reader]
}

// A ticket is what the library knows of a reader.
type ticket struct {
	consumer         *consumer // nil once it has left
	bytes            int       // of Library.loaded
	hasTurn, inHeads bool
}

// NewLibrary returns a library that takes nothing of the pool while it is idle.
func NewLibrary(pool *buffer.Pool) *Library {
	lib := &Library{pool: pool, bufferSize: pool.Stats().Size, consumers: map[fault.Endpoint]*consumer{}, channels: map[string]int{}}
	lib.evictor.Task, lib.chores.Task = work.Func(lib.evictIdle), work.Func(lib.tidy)
	return lib
}

func (lib *Library) enter(r *reader, to fault.Endpoint) {
	lib.mu.Lock()
	defer lib.mu.Unlock()
	if lib.consumers[to] == nil {
		lib.consumers[to] = &consumer{Endpoint: to}
	}
	r.consumer = lib.consumers[to]
	r.consumer.readers++
	lib.channels[to.Node]++
}

// Channels returns how many it reads for the consumers on a node.
func (lib *Library) Channels(node string) int {
	lib.mu.Lock()
	defer lib.mu.Unlock()
	return lib.channels[node]
}

// leave forgets a reader, and its head. A call of resume must follow.
func (lib *Library) leave(r *reader) {
	lib.mu.Lock()
	defer lib.mu.Unlock()
	lib.passOn(r)
	c := r.consumer
	lib.loaded -= r.bytes
	r.consumer, r.bytes = nil, 0
	c.readers--
	if c.readers == 0 {
		delete(lib.consumers, c.Endpoint)
	}
	lib.channels[c.Node]--
	if lib.channels[c.Node] == 0 {
		delete(lib.channels, c.Node)
	}
	if len(lib.consumers) == 0 {
		lib.due, lib.heads = fifo.Queue[*reader]{}, nil
		lib.closeArena()
	}
}

func (lib *Library) resume(w *work.List) {
	lib.mu.Lock()
	defer lib.mu.Unlock()
	lib.start(w)
}

// ask has a reader's next head read, in its turn unless it is urgent.
func (lib *Library) ask(w *work.List, r *reader, urgent bool) {
	lib.mu.Lock()
	defer lib.mu.Unlock()
	if lib.arena == nil {
		lib.openArena()
		lib.chores.Set(w, w.Now+work.ChorePeriod)
	}
	switch c := r.consumer; {
	case r.hasTurn || urgent:
		lib.due.Push(r)
	case c.turns < maxTurns:
		lib.grant(r)
	default:
		c.line.Push(r)
	}
	lib.start(w)
}

func (lib *Library) grant(r *reader) {
	r.hasTurn = true
	r.consumer.turns++
	lib.turns++
	lib.due.Push(r)
}

// yield ends a reader's turn, if it has one, and reports whether another was waiting for that.
func (lib *Library) yield(w *work.List, r *reader) bool {
	lib.mu.Lock()
	defer lib.mu.Unlock()
	defer lib.start(w)
	return lib.passOn(r)
}

func (lib *Library) passOn(r *reader) bool {
	if !r.hasTurn {
		return false
	}
	c := r.consumer
	r.hasTurn = false
	c.turns--
	lib.turns--
	for c.line.Len() > 0 {
		next := c.line.Pop()
		if next.consumer != nil {
			lib.grant(next)
			return true
		}
	}
	return false
}

// weigh notes a change in the memory of a reader's head.
func (lib *Library) weigh(w *work.List, r *reader, change int) {
	if change == 0 {
		return
	}
	lib.mu.Lock()
	defer lib.mu.Unlock()
	r.bytes += change
	lib.loaded += change
	if !r.inHeads {
		r.inHeads, lib.heads = true, append(lib.heads, r)
	}
	lib.start(w)
}

// memory returns how many bytes heads may have. As much again is for what is on its way to consumers.
func (lib *Library) memory() int { return min(lib.arena.Limit()*lib.bufferSize/2, maxHeads) }

// start adds a goroutine if there is work for one, and memory enough to be worth it.
func (lib *Library) start(w *work.List) {
	switch {
	case lib.due.Len() == 0 || lib.starting || lib.fetchers == maxFetchers:
	case lib.loaded > lib.memory()*3/4:
		lib.evictor.Set(w, w.Now+send.Patience)
	default:
		lib.fetchers++
		lib.starting = true
		w.Go(work.Func(lib.fetch))
	}
}

func (lib *Library) fetch(w *work.List) {
	reading := readings.Get().(*store.Reading)
	defer readings.Put(reading)
	lib.mu.Lock()
	defer lib.mu.Unlock()
	lib.starting = false
	for lib.due.Len() > 0 && lib.loaded < lib.memory() {
		r, size := lib.due.Pop(), loadSize(lib.memory(), lib.turns, lib.bufferSize)
		lib.loaded += size
		lib.start(w)
		lib.mu.Unlock()
		r.read(w, reading, size)
		w.Drain()
		lib.mu.Lock()
		lib.loaded -= size
	}
	lib.mu.Unlock()
	reading.Close()
	lib.mu.Lock()
	lib.fetchers--
	lib.start(w)
}

// page returns memory for a head. Its reader may have left meanwhile, and the arena with it.
func (lib *Library) page(size int) *memory.Page {
	lib.mu.Lock()
	defer lib.mu.Unlock()
	if lib.arena == nil {
		return memory.Loose(size)
	}
	return lib.arena.Must(size)
}

// evictIdle takes the heads that are not being sent, since others wait for their memory.
func (lib *Library) evictIdle(w *work.List) {
	lib.mu.Lock()
	defer lib.mu.Unlock()
	if lib.due.Len() == 0 {
		return
	}
	lib.forgetEmptyHeads()
	for _, r := range lib.heads {
		w.Do(work.Func(r.evictIdle))
	}
	lib.start(w)
}

func (lib *Library) forgetEmptyHeads() {
	lib.heads = slices.DeleteFunc(lib.heads, func(r *reader) bool {
		r.inHeads = r.bytes > 0
		return !r.inHeads
	})
}

// openArena takes a share of the pool. If that is all promised, it makes do without, since the
// consumers may be those whom it was promised to.
func (lib *Library) openArena() {
	share, err := lib.pool.Open(leastBuffers)
	if err != nil && lib.arena != nil {
		return
	}
	lib.closeArena()
	lib.makeshift = err != nil
	if lib.makeshift {
		share, _ = buffer.NewPool(int64(leastBuffers*lib.bufferSize), lib.bufferSize).Open(leastBuffers) // it has just that room
	}
	lib.arena = memory.NewArena(share, lib.bufferSize, nil, nil)
}

func (lib *Library) closeArena() {
	if lib.arena != nil {
		lib.arena.Close()
		lib.arena = nil
	}
}

// tidy lets go of what has gone unused.
func (lib *Library) tidy(w *work.List) {
	lib.mu.Lock()
	defer lib.mu.Unlock()
	if lib.turns+lib.loaded+lib.due.Len() == 0 {
		lib.closeArena()
	}
	if lib.arena == nil {
		return
	}
	if lib.makeshift {
		lib.openArena()
	}
	lib.arena.Trim()
	lib.forgetEmptyHeads()
	lib.chores.Set(w, w.Now+work.ChorePeriod)
}
