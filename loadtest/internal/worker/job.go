package worker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/harness"
	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/router"
)

// A Job is one node's part in a run. Its fields are fixed once Begin returns.
type Job struct {
	scenario.Workload
	Node    string
	Sources []*Source
	Sinks   []*Sink
	// TLSConfig is nil without TLS. Each node's certificate bears its name.
	TLSConfig *tls.Config
	Clock     measure.Clock

	ctx        context.Context
	conn       *harness.Conn
	hosts      []netip.Addr // this one first
	assignment Assignment
	population *scenario.Population
	filler     []byte // the longest record

	other *Job // the workload's second exchange, if it has one
	alarm *measure.Alarm
	// The shuffled stack sets these before it returns.
	opening time.Duration
	peakRSS int64
	traffic Traffic
	queries *Queries

	written, capacity *measure.Counter
	latencies         *measure.Latencies
	overtaken         overtakenCounts
	keys              *keyState // nil unless the workload rescales

	// The watcher owns watched and watchErr until watching is done.
	stopWatching context.CancelFunc
	watching     sync.WaitGroup
	watched      Report
	watchErr     error
}

func newJob(ctx context.Context, conn *harness.Conn, hosts []netip.Addr, a Assignment) (*Job, error) {
	w := a.Workload
	population, err := w.Population()
	if err != nil {
		return nil, err
	}
	j := &Job{
		Workload: w, Node: a.Node,
		ctx: ctx, conn: conn, hosts: hosts, assignment: a,
		population: population, filler: measure.NewRecord(int(w.Largest())),
		written: measure.NewCounter(w.End()), capacity: measure.NewCounter(w.End()), latencies: measure.NewLatencies(),
	}
	if w.TLS {
		if j.TLSConfig, err = tlsConfig(a); err != nil {
			return nil, err
		}
	}
	if w.Has(scenario.DoRescale) && w.Consumers[a.Node] > 0 {
		j.keys = newKeyState(w.Keys, w.Producers.Count())
	}
	for _, i := range w.Producers.On(a.Node) {
		j.Sources = append(j.Sources, newSource(j, i))
	}
	for _, i := range w.Consumers.On(a.Node) {
		j.Sinks = append(j.Sinks, newSink(j, i))
	}
	if w.Other != nil {
		a.Workload = *w.Other
		a.Workload.TLS = false // the node is this job's
		j.other, err = newJob(ctx, conn, hosts, a)
	}
	return j, err
}

// producersOf returns the producers, from first to end-1, that feed a consumer.
func (j *Job) producersOf(consumer int) (first, end int) {
	if j.Pointwise() {
		return router.PointwiseProducers(consumer, j.Producers.Count(), j.Consumers.Count())
	}
	return 0, j.Producers.Count()
}

func tlsConfig(a Assignment) (*tls.Config, error) {
	cert, err := tls.X509KeyPair(a.Cert, a.Key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(a.CA) {
		return nil, errors.New("no CA certificate")
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{cert},
		RootCAs: roots, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}

// ListenAddr returns where the node may listen, on a port of the system's choice.
func (j *Job) ListenAddr() string { return netip.AddrPortFrom(j.hosts[0], 0).String() }

// Meet announces the node's address, or "" if it has none, and returns by name
// those of the nodes that it sends to.
func (j *Job) Meet(addr string) (peers map[string]string, err error) {
	if err := j.conn.Send(KindListening, addr); err != nil {
		return nil, err
	}
	if err := j.conn.Expect(KindPeers, &peers); err != nil {
		return nil, err
	}
	// Whoever reaches an agent must not be able to aim its load at a third host.
	for name, addr := range peers {
		if to, err := netip.ParseAddrPort(addr); err != nil || !slices.Contains(j.hosts, to.Addr()) {
			return nil, fmt.Errorf("node %s is at %q, which is on no host of this test %v", name, addr, j.hosts)
		}
	}
	return peers, nil
}

// Begin says that the node is ready, and returns when the run starts.
func (j *Job) Begin() error {
	runtime.GC() // now, so that setting up does not cause one while measuring
	if err := j.conn.Send(KindReady, nil); err != nil {
		return err
	}
	var start int64
	if err := j.conn.Expect(KindStart, &start); err != nil {
		return err
	}
	clock := measure.NewClock(start)
	alarm, err := measure.NewAlarm(clock) // it ends with the process
	if err != nil {
		return err
	}
	for job := j; job != nil; job = job.other {
		job.Clock, job.alarm = clock, alarm
		for _, s := range job.Sinks {
			go s.measureCapacity()
		}
	}

	var ctx context.Context
	ctx, j.stopWatching = context.WithCancel(j.ctx)
	j.watching.Go(func() { j.watchErr = j.watch(ctx) })
	for _, f := range j.Schedule(scenario.DoKill) {
		if f.Node == j.Node {
			go j.die(f)
		}
	}
	return j.Clock.SleepUntil(j.ctx, 0)
}

// watch reads the process's usage, and profiles it, over the measured time.
func (j *Job) watch(ctx context.Context) error {
	_ = j.Clock.SleepUntil(ctx, j.Warmup) // ctx ends early only if the records run out
	var cpu, heap bytes.Buffer
	if j.assignment.CPUProfile {
		if err := pprof.StartCPUProfile(&cpu); err != nil {
			return err
		}
	}
	from, before := j.Clock.Now(), measure.ReadUsage()
	_ = j.Clock.SleepUntil(ctx, j.End()-j.Duration/2)
	halfway := measure.PeakRSS()
	_ = j.Clock.SleepUntil(ctx, j.End())
	j.watched.RSSGrowth = measure.PeakRSS() - halfway
	j.watched.Usage, j.watched.Over = measure.ReadUsage().Since(before), j.Clock.Now()-from
	pprof.StopCPUProfile()
	if j.assignment.MemProfile {
		runtime.GC() // the profile is as of the last collection
		if err := pprof.WriteHeapProfile(&heap); err != nil {
			return err
		}
	}
	j.watched.CPUProfile, j.watched.MemProfile = cpu.Bytes(), heap.Bytes()
	return nil
}

// die leaves the driver the node's timelines, and has the process killed. Its
// consumers go on until then. What they have made durable is in their journal,
// and the rest of what they took is the node's last word.
func (j *Job) die(f scenario.Fault) {
	if j.Clock.SleepUntil(j.ctx, f.At) != nil {
		return
	}
	r := Report{Capacity: j.capacity.Timeline(), Latencies: j.latencies}
	for _, s := range j.Sinks {
		r.Consumers = append(r.Consumers, Consumed{Subtask: s.Subtask, Timeline: s.read.Timeline()})
	}
	_ = j.conn.Send(KindReport, r) // the driver notices if this is missing
	var taken measure.Spans
	for _, s := range j.Sinks {
		s.journalMu.Lock() // for good
		taken = append(taken, s.journal...)
	}
	_ = j.conn.Send(KindTaken, taken)
	if self, err := os.FindProcess(os.Getpid()); err != nil || self.Kill() != nil {
		os.Exit(1)
	}
}

func (j *Job) report() error {
	if j.stopWatching == nil {
		return errors.New("the stack returned before it began")
	}
	if j.Records > 0 {
		j.stopWatching()
	}
	j.watching.Wait()
	if j.watchErr != nil {
		return j.watchErr
	}
	peakRSS := cmp.Or(j.peakRSS, measure.PeakRSS())
	r := j.records(j.watched)
	r.Opening, r.PeakRSS, r.Traffic, r.Queries = j.opening, peakRSS, j.traffic, j.queries
	if j.other != nil {
		r.Other = j.other.records(Report{})
	}
	return j.conn.Send(KindReport, r)
}

// records adds to a report what the producers and consumers saw.
func (j *Job) records(r Report) *Report {
	for _, s := range j.Sources {
		r.Producers = append(r.Producers, s.produced())
	}
	for _, s := range j.Sinks {
		r.Consumers = append(r.Consumers, s.consumed())
	}
	if j.keys != nil {
		r.Keys = j.keys.moves()
	}
	r.Written, r.Capacity, r.Latencies = j.written.Timeline(), j.capacity.Timeline(), j.latencies
	r.Overtaken = j.overtaken.counts
	return &r
}

// Together runs tasks at once. It returns the first error without waiting for
// the rest, which may be stuck on the one that failed and end with the process.
func Together(tasks ...func() error) error {
	results := make(chan error, len(tasks))
	for _, task := range tasks {
		go func() { results <- task() }()
	}
	for range tasks {
		if err := <-results; err != nil {
			return err
		}
	}
	return nil
}
