package scenario

import (
	"cmp"
	"embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/shuffled/shuffled/internal/yamlfile"
)

// MaxRepeats bounds how often each run is made.
const MaxRepeats = 100

//go:embed builtin/*.yaml
var builtin embed.FS

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)

// Builtins returns the names of the built-in scenarios, in order.
func Builtins() (names []string) {
	entries, _ := builtin.ReadDir("builtin") // embedded, so it is there
	for _, e := range entries {
		names = append(names, strings.TrimSuffix(e.Name(), ".yaml"))
	}
	slices.Sort(names)
	return names
}

// Source returns the YAML of a built-in scenario.
func Source(name string) ([]byte, error) {
	if !slices.Contains(Builtins(), name) {
		return nil, fmt.Errorf("unknown scenario %q; %s", name, yamlfile.Suggest(name, Builtins()))
	}
	return builtin.ReadFile("builtin/" + name + ".yaml")
}

// Open loads the built-in scenario of that name, or else the file.
func Open(name string) (*Scenario, error) {
	data, err := Source(name)
	if err == nil {
		return Parse(name, data)
	}
	if _, statErr := os.Stat(name); statErr != nil && validName.MatchString(name) {
		return nil, err
	}
	return load(name, func(s *Scenario) (*yamlfile.File, error) { return yamlfile.Load(name, s) })
}

// Parse loads a scenario from memory. Errors give the name, and the line.
func Parse(name string, data []byte) (*Scenario, error) {
	return load(name, func(s *Scenario) (*yamlfile.File, error) { return yamlfile.Parse(name, data, s) })
}

func defaults() Workload {
	return Workload{
		Stack: Shuffled, Warmup: time.Second, Duration: 5 * time.Second,
		Producers: Placement{"a": 1}, Consumers: Placement{"b": 1}, Route: Load,
		Size: 100, Keys: 100_000, Table: TableDefault, Memory: 64 << 20, Compress: "none",
	}
}

func load(name string, decode func(*Scenario) (*yamlfile.File, error)) (*Scenario, error) {
	s := &Scenario{
		Name:     strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)),
		Repeats:  1,
		Show:     []string{"rate", "bytes", "p50", "p99", "p99.9"},
		Workload: defaults(),
	}
	f, err := decode(s)
	// A later version's settings are unknown here, and the version is the cause.
	if s.Version > Version {
		return nil, fmt.Errorf("%s is of version %d, and this loadtest reads up to %d; use a newer one", name, s.Version, Version)
	}
	if err != nil {
		return nil, err
	}
	switch {
	case s.Version != Version:
		return nil, f.Errorf("version", "a scenario must say \"version: %d\"", Version)
	case s.Repeats < 1 || s.Repeats > MaxRepeats:
		return nil, f.Errorf("repeats", "must be from 1 to %d", MaxRepeats)
	}
	if len(s.Runs) == 0 {
		s.Runs = []Run{{Name: "run"}}
	}
	for i := range s.Runs {
		if err := s.completeRun(f, i); err != nil {
			return nil, err
		}
	}
	for i, metric := range s.Show {
		if err := knownMetric(metric); err != nil {
			return nil, f.Errorf(fmt.Sprint("show.", i), "%w", err)
		}
	}
	for i := range s.Checks {
		if err := s.completeCheck(&s.Checks[i]); err != nil {
			return nil, f.Errorf(fmt.Sprint("checks.", i, err.setting), "%s", err.cause)
		}
	}
	return s, nil
}

// completeRun gives a run the settings that it does not mention, and checks it.
func (s *Scenario) completeRun(f *yamlfile.File, i int) error {
	run, path := &s.Runs[i], fmt.Sprint("runs.", i, ".")
	if !validName.MatchString(run.Name) {
		return f.Errorf(path+"name", "each run needs a name of letters, digits, - and _")
	}
	if slices.Index(s.runNames(), run.Name) < i {
		return f.Errorf(path+"name", "another run is already called %q", run.Name)
	}
	for field, value := range reflect.ValueOf(&run.Workload).Elem().Fields() {
		if !f.Has(path + field.Tag.Get("yaml")) {
			value.Set(reflect.ValueOf(s.Workload).FieldByIndex(field.Index))
		}
	}
	if run.Active == 0 {
		run.Active = run.Consumers.Count()
	}
	if !f.Has(path + "repeats") {
		run.Repeats = s.Repeats
	}
	err := s.checkRun(i)
	if err == nil && !slices.Contains(stacks, run.Stack) {
		err = unknown("stack", run.Stack, stacks)
	}
	if err == nil {
		return nil
	}
	if top, _, _ := strings.Cut(err.setting, "."); f.Has(path + top) {
		return f.Errorf(path+err.setting, "%s", err.cause)
	}
	if len(s.Runs) > 1 {
		return f.Errorf(err.setting, "%s (in run %s)", err.cause, run.Name)
	}
	return f.Errorf(err.setting, "%s", err.cause)
}

func (s *Scenario) completeCheck(c *Check) *flaw {
	if c.Name == "" {
		c.Name = strings.TrimSuffix(c.Value+" / "+c.Over, " / ")
	}
	if err := s.resolve(&c.Value); err != nil {
		return flawf(".value", "%v", err)
	}
	if c.Over != "" {
		if err := s.resolve(&c.Over); err != nil {
			return flawf(".over", "%v", err)
		}
	}
	if c.Against != nil {
		if c.Over == "" || c.Against.Value == "" || c.Against.Over == "" {
			return flawf(".against", "it compares two ratios, so both need a value and an over")
		}
		if err := cmp.Or(s.resolve(&c.Against.Value), s.resolve(&c.Against.Over)); err != nil {
			return flawf(".against", "%v", err)
		}
	}
	if (c.Min == nil) == (c.Max == nil) {
		return flawf("", "a check needs either min or max")
	}
	target, setting := c.Min, ".min"
	if target == nil {
		target, setting = c.Max, ".max"
	}
	if err := target.suits(c.Unit()); err != nil {
		return flawf(setting, "%v", err)
	}
	return nil
}

// resolve spells a metric out as RUN.METRIC. With one run, its name may be left out.
func (s *Scenario) resolve(name *string) error {
	run, metric := SplitMetric(*name)
	switch {
	case slices.Contains(s.runNames(), run) && metric != "":
		return knownMetric(metric)
	case len(s.Runs) == 1:
		metric, *name = *name, s.Runs[0].Name+"."+*name
		return knownMetric(metric)
	case knownMetric(*name) == nil:
		return fmt.Errorf("say which run, as in %s.%s", s.Runs[0].Name, *name)
	}
	return fmt.Errorf("%q is not RUN.METRIC for any run; %s", *name, yamlfile.Suggest(run, s.runNames()))
}

func knownMetric(metric string) error {
	if _, ok := Metrics[metric]; !ok {
		return fmt.Errorf("unknown metric %q; %s", metric, yamlfile.Suggest(metric, slices.Sorted(maps.Keys(Metrics))))
	}
	return nil
}
