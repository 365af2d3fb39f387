package main

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/keying"
)

func newWhereCommand() *cobra.Command {
	var (
		s       keying.Settings
		columns int
	)
	cmd := &cobra.Command{
		Use:   "where [flags] -j N [--] KEY...",
		Short: "Show each key's group and subtask",
		Long: `Print KEY<TAB>GROUP<TAB>SUBTASK for each key. Give a key's value, without the
quotes or escapes that it has in a file. A key of several columns, as from
run --key a,b, is that many values in a row: say how many with --columns.

With --hash flink, groups and subtasks are those of Flink's keyBy, and
--key-groups is its max parallelism. With --hash kafka, --key-groups is the
topic's partition count and the group is the partition.`,
		Example: `  shuffled where -j 4 alice bob
  shuffled where -j 4 --columns 2 north monday
  shuffled where --hash flink --key-type long -j 4 -- 42 -7`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, keys []string) error {
			if err := requirePositive(cmd, "workers", "key-groups", "columns"); err != nil {
				return err
			}
			if s.Workers == 0 && s.TableFile == "" {
				return config.Usagef("give the number of workers with -j, or a saved table with --table")
			}
			if len(keys) == 0 {
				return config.Usagef("give at least one key")
			}
			if len(keys)%columns != 0 {
				return config.Usagef("--columns %d needs that many values for each key, and there are %d in all", columns, len(keys))
			}
			placement, err := keying.Resolve(s)
			if err != nil {
				return config.Usage(err)
			}
			// Nothing is printed unless every key is good.
			var out bytes.Buffer
			for i := 0; i < len(keys); i += columns {
				values := keys[i : i+columns]
				group, subtask, err := placement.Locate(format.Key(values...))
				if err != nil {
					return config.Usagef("key %d: %w", i/columns+1, err)
				}
				fmt.Fprintf(&out, "%s\t%d\t%d\n", strings.Join(values, "\t"), group, subtask)
			}
			_, err = out.WriteTo(cmd.OutOrStdout())
			return err
		},
	}
	addTableFlags(cmd, &s)
	addKeyTypeFlag(cmd, &s)
	cmd.Flags().IntVarP(&s.Workers, "workers", "j", 0, "place keys on `N` workers; a --table knows its own")
	cmd.Flags().IntVar(&columns, "columns", 1, "take `N` values for each key")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
			return config.Usagef("%w; put -- before keys that start with a dash", err)
		}
		return config.Usage(err)
	})
	return cmd
}
