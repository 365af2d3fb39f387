package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/sender"
)

// inputFlags are the flags that say how run and send read, but for those of an exchange.
type inputFlags struct{ mapper string }

func (f *inputFlags) add(cmd *cobra.Command, e *config.Exchange) {
	flags := cmd.Flags()
	flags.StringVar(&e.Quoting, "quoting", "", "read a table's quotes as `Q`: double, backslash or none (default: double, or none for TSV that needs it)")
	flags.BoolVar(&e.Header, "header", false, "take a table's first row for its header, even if it looks like data")
	flags.BoolVar(&e.NoHeader, "no-header", false, "take a table's first row for a record")
	flags.IntVar(&e.SkipRows, "skip-rows", 0, "drop `N` lines from the top of each file")
	flags.StringVar(&f.mapper, "map", "", "run the shell `TEXT` on each file, which it has as standard input and $SHUFFLED_FILE, and read what it prints")
	complete(cmd, map[string][]string{"quoting": {"double", "backslash", "none"}})
}

// settle gives a job its files and its mapper.
func (f *inputFlags) settle(cmd *cobra.Command, o *sender.Options, paths []string) (err error) {
	o.Map = f.mapper
	if cmd.Flags().Changed("map") && strings.TrimSpace(o.Map) == "" {
		return config.Usagef("--map is empty")
	}
	o.Files, err = format.Files(paths)
	if err != nil {
		return config.Usage(err)
	}
	return nil
}
