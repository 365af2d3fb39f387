package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/sender"
)

// inputFlags are the flags that say how run and send read, but for those of an exchange.
type inputFlags struct{ mapper repeatable }

func (f *inputFlags) add(cmd *cobra.Command, e *config.Exchange) {
	flags := cmd.Flags()
	flags.StringVar(&e.Quoting, "quoting", "", "read a table's quotes as `Q`: double, backslash or none (default: double, or none for TSV that needs it)")
	flags.BoolVar(&e.NoHeader, "no-header", false, "take a table's first row for a record")
	flags.IntVar(&e.SkipRows, "skip-rows", 0, "drop `N` lines from the top of each file")
	flags.Var(&f.mapper, "map", "run the shell `TEXT` on each file, which it has as standard input and $SHUFFLED_FILE, and read what it prints")
	complete(cmd, map[string][]string{"quoting": {"double", "backslash", "none"}})
}

// settle gives a job its files and its mapper.
func (f *inputFlags) settle(o *sender.Options, paths []string) (err error) {
	switch o.Map = f.mapper.String(); {
	case len(f.mapper) > 1:
		return usageErrorf("--map is given more than once; join the commands with | in one")
	case len(f.mapper) > 0 && strings.TrimSpace(o.Map) == "":
		return usageErrorf("--map is empty")
	}
	o.Files, err = format.Files(paths)
	if err != nil {
		return usageError{err}
	}
	return nil
}

// A repeatable is a flag whose last value counts, and that remembers the others.
type repeatable []string

func (r *repeatable) Set(value string) error { *r = append(*r, value); return nil }
func (r *repeatable) Type() string           { return "string" }

func (r *repeatable) String() string {
	if len(*r) == 0 {
		return ""
	}
	return (*r)[len(*r)-1]
}

// warning says that a flag which takes a list was given more than once, if it was.
func (r *repeatable) warning(name string) string {
	if len(*r) < 2 {
		return ""
	}
	return fmt.Sprintf("--%s is given more than once, and only the last can count; for all of them, write --%[1]s %q", name, strings.Join(*r, ","))
}
