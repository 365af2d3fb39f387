package protocol

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
)

// maxSetting is how much of a setting's value is spelt out. A hash stands for the rest.
const maxSetting = 200

// A Shape has the settings of an exchange on which the configs of senders and nodes must
// agree, as text and by their names in a config. Those that are not set are left out.
type Shape map[string]string

// ShapeOf returns the settings that a node acts on. Of a path it has only whether there is
// one, since that depends on where each machine keeps the config.
func ShapeOf(e *config.Exchange) Shape {
	workers := maps.Clone(e.Workers)
	maps.DeleteFunc(workers, func(_ string, count int) bool { return count == 0 })
	shape := Shape{}
	for name, value := range map[string]any{
		"route": e.Route, "key": e.Key, "workers": fmt.Sprint(workers)[len("map"):], "sort": e.Sorted(), "sort-by": e.SortBy,
		"exec": fmt.Sprintf("%q", e.Exec), "ok-exit": e.OKExit.String(), "dir": e.Dir != "", "force": e.Force,
		"ack": e.Ack, "batch": e.Batch, "prefetch": e.Prefetch, "retries": e.MaxRetries(), "retry-delay": e.RetryDelay, "timeout": e.Timeout,
	} {
		switch text := fmt.Sprint(value); {
		case reflect.ValueOf(value).IsZero(), text == "[]":
		case len(text) > maxSetting:
			shape[name] = fmt.Sprintf("%s… (%016x)", strings.ToValidUTF8(text[:maxSetting], ""), xxhash.Sum64String(text))
		default:
			shape[name] = strings.ToValidUTF8(text, "\uFFFD") // as JSON would leave it
		}
	}
	return shape
}

// Differs names the first setting in which a sender's shape is not the same, or returns "".
func (s Shape) Differs(sender Shape) string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(s)), maps.Keys(sender))
	slices.Sort(names)
	for _, name := range names {
		if s[name] != sender[name] {
			return fmt.Sprintf("%.20s is %s here, and %.*s at the sender", name, cmp.Or(s[name], "not set"), 2*maxSetting, cmp.Or(sender[name], "not set"))
		}
	}
	return ""
}
