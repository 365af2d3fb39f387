package main

import (
	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/keying"
)

// addTableFlags adds the flags that choose a table. Their defaults are empty so
// that a saved table can supply them.
func addTableFlags(cmd *cobra.Command, s *keying.Settings) {
	flags := cmd.Flags()
	flags.StringVar(&s.Hash, "hash", "", "hash keys with `H`: xxhash (default), flink or kafka")
	flags.IntVar(&s.Groups, "key-groups", 0, "use `G` key groups (default 4096; for flink, Flink's; for kafka, give the partition count)")
	flags.StringVar(&s.TableFile, "table", "", "use the table saved in `FILE`")
}

func addKeyTypeFlag(cmd *cobra.Command, s *keying.Settings) {
	cmd.Flags().StringVar(&s.KeyType, "key-type", "", "read keys as type `T`: string (default), int or long")
}

// requirePositive refuses integer flags that were given as less than 1, since 0
// would pass for a flag that was left out.
func requirePositive(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		n, err := cmd.Flags().GetInt(name)
		if err != nil {
			return err
		}
		if n < 1 && cmd.Flags().Changed(name) {
			return config.Usagef("--%s must be at least 1, not %d", name, n)
		}
	}
	return nil
}

// override gives a setting the value of a flag, if that was given.
func override[T any](cmd *cobra.Command, flag string, setting *T, value T) {
	if cmd.Flags().Changed(flag) {
		*setting = value
	}
}

// complete offers the values of flags to the shell.
func complete(cmd *cobra.Command, values map[string][]string) {
	for name, choices := range values {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	}
}

// completeName offers names from the config, which is the first argument, as the second.
func completeName(names func(*config.Config) []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 1 {
			if cfg, err := config.Load(args[0]); err == nil {
				return names(cfg), cobra.ShellCompDirectiveNoFileComp
			}
		}
		return nil, cobra.ShellCompDirectiveDefault
	}
}
