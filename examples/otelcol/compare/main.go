// Command compare measures the shuffled exporter beside the Collector's OTLP and
// load-balancing exporters, in Collector processes on loopback, and fails if it misses
// a target. It needs Linux. The README in the folder above has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"time"
)

const (
	// Times the best stock exporter on the same route. By load, most of the time is protobuf's.
	rateTargetByLoad  = 1.0
	rateTargetByTrace = 1.3

	capacityTarget = 0.95 // with a slow backend
)

// A contender is an exporter and its receiver, as lines of a Collector's config.
type contender struct {
	name               string
	ours, byTrace      bool
	exporter, receiver string
}

func (c contender) codec() string {
	if c.ours && *codec != "none" && *codec != "zstd" {
		return "s2"
	}
	return *codec
}

// All have the same timeout and retry, and neither a queue nor TLS.
const (
	common = "timeout: 10s, sending_queue: {enabled: false}, retry_on_failure: {initial_interval: 10ms, max_interval: 100ms}, " +
		"compression: $CODEC, tls: {insecure: true}"

	otlpExporter     = "otlp_grpc: {" + common + ", endpoint: 'dns://$DNS/backends.test.:$PORT', balancer_name: "
	otlpReceiver     = "otlp: {protocols: {grpc: {endpoint: '$HOST:$PORT'}}}"
	shuffledExporter = "shuffled: {" + common + ", dns: {server: '$DNS', hostname: backends.test., port: $PORT}, route: "
	shuffledReceiver = "shuffled: {name: '$HOST:$PORT', endpoint: '$HOST:$PORT', concurrency: 4}"
)

var contenders = []contender{
	{name: "otlp, round robin", exporter: otlpExporter + "round_robin}", receiver: otlpReceiver},
	{name: "otlp, least request", exporter: otlpExporter + "least_request_experimental}", receiver: otlpReceiver},
	{name: "shuffled, load", ours: true, exporter: shuffledExporter + "load}", receiver: shuffledReceiver},
	{name: "load_balancing", byTrace: true, receiver: otlpReceiver, exporter: "load_balancing: {sending_queue: {enabled: false}, " +
		"protocol: {otlp: {" + common + "}}, resolver: {static: {hostnames: ['127.0.0.2:$PORT', '127.0.0.3:$PORT', '127.0.0.4:$PORT']}}}"},
	{name: "shuffled, trace ID", ours: true, byTrace: true, exporter: shuffledExporter + "trace_id}", receiver: shuffledReceiver},
}

// A scenario limits the backends' spans a second, and takes one figure from the running tier.
type scenario struct {
	name, figure string
	rates        [3]int
	run          func(t *tier, while time.Duration) (float64, error)
	// target returns the least figure that ours must reach, given the stock exporters' best.
	target func(stock float64, byTrace bool) float64
}

var scenarios = []scenario{
	{
		name: "rate", figure: "spans a second for each core",
		run: func(t *tier, while time.Duration) (float64, error) {
			_, perCore, err := t.measure(while)
			return perCore, err
		},
		target: func(stock float64, byTrace bool) float64 {
			if byTrace {
				return rateTargetByTrace * stock
			}
			return rateTargetByLoad * stock
		},
	},
	{
		name: "slow", figure: "% of capacity", rates: [3]int{4000, 40000, 40000},
		run: func(t *tier, while time.Duration) (float64, error) {
			capacity := t.rates[0] + t.rates[1] + t.rates[2]
			if t.contender.byTrace {
				capacity = 3 * t.rates[0] // a third of the traces can go nowhere else
			}
			perSecond, _, err := t.measure(while)
			return 100 * perSecond / float64(capacity), err
		},
		target: func(float64, bool) float64 { return 100 * capacityTarget },
	},
	{
		name: "killed", figure: "% of the others' capacity while it is down", rates: [3]int{40000, 40000, 40000},
		run: func(t *tier, while time.Duration) (float64, error) {
			kill(t.backends[0])
			perSecond, _, err := t.measure(while)
			return 100 * perSecond / float64(t.rates[1]+t.rates[2]), errors.Join(err, t.startBackend(0))
		},
		target: func(float64, bool) float64 { return 0 },
	},
}

// A result is one contender's, over all rounds of a scenario.
type result struct {
	contender
	figures        []float64
	lost, repeated int
}

func (r *result) median() float64 { return slices.Sorted(slices.Values(r.figures))[len(r.figures)/2] }

var (
	collector = flag.String("collector", "_compare/otelcol", "the Collector that compare/manifest.yaml builds")
	only      = flag.String("run", "", "only the runs whose `scenario/contender` matches this regular expression")
	codec     = flag.String("compression", "none", "of the stock exporters: none, zstd, or gzip or snappy, beside which ours uses s2")
	rounds    = flag.Int("rounds", 5, "runs of each contender, taken in turns")
	warmUp    = flag.Duration("warm-up", time.Second, "time before each measurement")
	window    = flag.Duration("for", 2*time.Second, "length of each measurement")
)

func main() {
	flag.Parse()
	if err := compare(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func compare() (missed error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	chosen, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	ran := false
	for _, s := range scenarios {
		var results []*result
		for _, c := range contenders {
			if chosen.MatchString(s.name + "/" + c.name) {
				results = append(results, &result{contender: c})
			}
		}
		if len(results) == 0 || *rounds < 1 {
			continue
		}
		for range *rounds {
			for _, r := range results {
				if err := runOnce(ctx, s, r); err != nil {
					return fmt.Errorf("%s/%s: %w", s.name, r.name, err)
				}
			}
		}
		fmt.Printf("%s: %s\n", s.name, s.figure)
		for _, r := range results {
			fmt.Printf("  %-20s %9.1f (%.1f to %.1f), %d lost, %d repeated\n",
				r.name, r.median(), slices.Min(r.figures), slices.Max(r.figures), r.lost, r.repeated)
		}
		ran, missed = true, errors.Join(missed, check(s, results))
	}
	if !ran {
		return errors.New("-run and -rounds leave nothing to run")
	}
	return missed
}

func runOnce(ctx context.Context, s scenario, r *result) error {
	dir, err := os.MkdirTemp("", "compare")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeout(ctx, *warmUp+*window+time.Minute)
	defer cancel()
	t := &tier{ctx: ctx, binary: *collector, dir: dir, contender: r.contender, rates: s.rates}
	defer func() {
		for _, cmd := range append(t.backends[:], t.upstream) {
			kill(cmd)
		}
	}()
	if err := t.start(); err != nil {
		return err
	}
	time.Sleep(*warmUp)
	figure, err := s.run(t, *window)
	if err != nil {
		return err
	}
	lost, repeated, err := t.finish()
	r.figures, r.lost, r.repeated = append(r.figures, figure), r.lost+lost, r.repeated+repeated
	return err
}

// check holds each of ours against the scenario's target.
func check(s scenario, results []*result) (missed error) {
	for _, r := range results {
		if !r.ours {
			continue
		}
		var stock float64
		for _, other := range results {
			if !other.ours && other.byTrace == r.byTrace {
				stock = max(stock, other.median())
			}
		}
		if want := s.target(stock, r.byTrace); !(r.median() >= want) {
			missed = errors.Join(missed, fmt.Errorf("%s/%s: %.1f is under the target of %.1f", s.name, r.name, r.median(), want))
		}
		if r.lost > 0 {
			missed = errors.Join(missed, fmt.Errorf("%s/%s: %d spans were lost", s.name, r.name, r.lost))
		}
	}
	return missed
}
