package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
)

// documentedFlags lists the flags that scripts may depend on. Add to it, and never remove.
var documentedFlags = map[string]string{
	"run":    "-j --workers --nodes --route --format --delimiter --no-header --skip-rows --key --hash --key-groups --table --key-type --out-dir --force --ack --batch --prefetch --retries --keep-order --rejects -q --quiet --memory --compress --timeout --retry-delay --max-rejects --ok-exit -o --output --resume --quoting --header --output-format --map --sort --sort-by --spill",
	"send":   "--spill --spill-limit --delimiter --format --job --keep-order --no-header -q --quiet --rejects --sender --skip-rows --max-rejects -o --output --resume --quoting --header --output-format --map",
	"serve":  " --log-level --node",
	"drain":  "",
	"check":  "",
	"status": " --interval --json --timeout -w --watch",
	"certs":  " --out --renew",
	"jobs":   " --json --timeout",
	"where":  "--hash --key-groups --key-type --table -j --workers --columns",
	"plan":   "--from --hash --json --key-groups --save --table --to",
}

func TestAdviceUnderSendNamesOnlyItsOwnFlags(t *testing.T) {
	send := newSendCommand()
	newRunCommand().Flags().VisitAll(func(f *pflag.Flag) {
		advice := "give --" + f.Name
		kept := config.InSettings(advice) == advice
		// The layout of run has no counterpart, and no advice that send prints names it.
		if want := send.Flag(f.Name) != nil; kept != want && !slices.Contains([]string{"workers", "nodes", "memory"}, f.Name) {
			t.Errorf("send would say %q", config.InSettings(advice))
		}
	})
	sameAs := `--resume needs ack: line, and the exchange's dir is not "a \" --timeout"`
	if got := config.InSettings(`--resume needs --ack line, and --out-dir is not "a \" --timeout"`); got != sameAs {
		t.Errorf("got %s", got)
	}
}

func TestDocumentedFlagsStay(t *testing.T) {
	for name, flags := range documentedFlags {
		cmd, _, err := newRootCommand().Find([]string{name})
		if err != nil || cmd.Name() != name {
			t.Fatalf("the command %s is gone: %v", name, err)
		}
		for flag := range strings.FieldsSeq(flags) {
			long, isLong := strings.CutPrefix(flag, "--")
			if isLong && cmd.Flag(long) == nil || !isLong && cmd.Flags().ShorthandLookup(flag[1:]) == nil {
				t.Errorf("shuffled %s has lost %s", name, flag)
			}
		}
	}
}
