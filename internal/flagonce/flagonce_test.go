package flagonce

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/internal/yamlfile"
)

func TestHelpShowsOnlyDefaultsThatAreNotZero(t *testing.T) {
	cmd := new(cobra.Command)
	cmd.Flags().Duration("timeout", 0, "")
	cmd.Flags().Var(new(yamlfile.Size), "limit", "")
	cmd.Flags().Duration("wait", time.Second, "")
	Apply(cmd)
	if help := cmd.Flags().FlagUsages(); strings.Count(help, "default") != 1 || !strings.Contains(help, "(default 1s)") {
		t.Error(help)
	}
}
