package scenario

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/shuffled/shuffled/internal/yamlfile"
	"github.com/shuffled/shuffled/loadtest/internal/result"
)

// Metrics has the unit of everything that can be shown or checked. Each is
// defined in loadtest/README.md.
var Metrics = map[string]result.Unit{
	"rate":        result.PerSecond,
	"bytes":       result.BytesPerSecond,
	"records":     result.Number,
	"delivered":   result.Fraction,
	"open":        result.Seconds,
	"elapsed":     result.Seconds,
	"capacity":    result.PerSecond,
	"utilisation": result.Fraction,
	"link-use":    result.Fraction,
	"fairness":    result.Fraction,

	"p50":   result.Seconds,
	"p98":   result.Seconds,
	"p99":   result.Seconds,
	"p99.9": result.Seconds,
	"max":   result.Seconds,
	"pause": result.Seconds,

	"cpu":        result.Fraction,
	"cost":       result.Seconds,
	"allocs":     result.Number,
	"rss":        result.Bytes,
	"over-pool":  result.Bytes,
	"rss-growth": result.Bytes,

	"unsent":       result.Bytes,
	"unsent-limit": result.Bytes,
	"frame":        result.Bytes,
	"remote":       result.Fraction,

	"beside-rate":      result.PerSecond,
	"beside-delivered": result.Fraction,
	"beside-p99":       result.Seconds,

	"exchanges":   result.PerSecond,
	"cancels":     result.Number,
	"cancel-p99":  result.Seconds,
	"heap":        result.Bytes,
	"heap-growth": result.Bytes,

	"spilled":     result.Bytes,
	"write-bytes": result.BytesPerSecond,
	"read-rate":   result.PerSecond,
	"descriptors": result.Number,

	"follow":   result.Seconds,
	"settle":   result.Seconds,
	"kept":     result.Fraction,
	"held":     result.Seconds,
	"stranded": result.Seconds,

	"cuts":        result.Number,
	"stalls":      result.Number,
	"pauses":      result.Number,
	"flips":       result.Number,
	"recovery":    result.Seconds,
	"repeated":    result.Number,
	"rewind":      result.Seconds,
	"unconfirmed": result.Number,

	"checkpoints":    result.Number,
	"checkpoint-p50": result.Seconds,
	"checkpoint-p99": result.Seconds,
	"checkpoint-max": result.Seconds,
	"overtaken":      result.Number,
	"off-owner":      result.Number,
	"keys-moved":     result.Fraction,
	"groups-moved":   result.Number,
	"groups-needed":  result.Number,
	"batch":          result.Number,
}

// SplitMetric takes RUN.METRIC apart. A run's name has no dot.
func SplitMetric(name string) (run, metric string) {
	run, metric, _ = strings.Cut(name, ".")
	return run, metric
}

// Unit returns the unit of a check's value.
func (c Check) Unit() result.Unit {
	if c.Over != "" {
		return result.Number
	}
	_, metric := SplitMetric(c.Value)
	return Metrics[metric]
}

// A Measure is a target as it was written: 0.9, 95%, 120ms, 32MiB or 10MB/s.
type Measure struct {
	Value float64
	unit  result.Unit // Number if it was written without one
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Measure) UnmarshalText(text []byte) error {
	s := string(text)
	number, percent := strings.CutSuffix(s, "%")
	v, notNumber := strconv.ParseFloat(strings.TrimSpace(number), 64)
	finite := notNumber == nil && !math.IsNaN(v) && !math.IsInf(v, 0)
	d, notTime := time.ParseDuration(strings.ReplaceAll(s, " ", ""))
	var size yamlfile.Size
	switch {
	case finite && percent:
		*m = Measure{v / 100, result.Fraction}
	case finite:
		*m = Measure{v, result.Number}
	case notTime == nil:
		*m = Measure{d.Seconds(), result.Seconds}
	case strings.HasSuffix(s, "B/s") && size.Set(strings.TrimSuffix(s, "/s")) == nil:
		*m = Measure{float64(size), result.BytesPerSecond}
	case strings.HasSuffix(s, "B") && size.Set(s) == nil:
		*m = Measure{float64(size), result.Bytes}
	default:
		return fmt.Errorf("%q is not a target; write it as 0.9, 95%%, 120ms, 32MiB or 10MB/s", s)
	}
	return nil
}

// suits returns an error unless the target is written in the given unit. A bare
// 120 for a latency would otherwise mean two minutes, and always be met.
func (m Measure) suits(unit result.Unit) error {
	example := "a plain number"
	switch unit {
	case result.Seconds:
		example = "a time, such as 120ms"
	case result.Bytes:
		example = "a size, such as 32MiB"
	case result.BytesPerSecond:
		example = "a bandwidth, such as 10MB/s"
	case result.Fraction:
		example = "a percentage, such as 95%"
	default:
		if m.unit == result.Number || m.unit == result.Fraction && unit == result.Number {
			return nil
		}
	}
	if m.unit == unit {
		return nil
	}
	return fmt.Errorf("this target must be %s", example)
}
