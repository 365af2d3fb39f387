// Command shuffled spreads records over workers, on one machine or many. It
// owns flags, signals and exit statuses, and leaves the work to the packages
// beneath it.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/gnetenv"
	"github.com/shuffled/shuffled/internal/flagonce"
)

const (
	exitFailed = 1
	exitUsage  = 2

	exitRejects     exitStatus = 3
	exitInterrupted exitStatus = 130
)

// An exitStatus is the error of a command that has said all there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// version is stamped into release builds with -ldflags "-X main.version=...".
var version string

func main() {
	gnetenv.Restore()
	status := execute(newRootCommand(), os.Args[1:], os.Stdout, os.Stderr)
	// Some file systems report a failed write only now. A job has closed it already.
	err := os.Stdout.Close()
	if status == 0 && err != nil && !errors.Is(err, os.ErrClosed) {
		fmt.Fprintln(os.Stderr, "shuffled:", err)
		status = exitFailed
	}
	os.Exit(status)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "shuffled",
		Short:         "Spread records over workers, in bounded memory",
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newRunCommand(), newWhereCommand(), newPlanCommand(),
		newCheckCommand(), newServeCommand(), newSendCommand(), newReceiveCommand(),
		newStatusCommand(), newJobsCommand(), newDrainCommand(), newCertsCommand(),
	)
	return root
}

// execute runs a command line and returns its exit status.
func execute(root *cobra.Command, args []string, stdout, stderr io.Writer) int {
	// Cobra's own errors have no type, but they all come before this hook.
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	flagonce.Apply(root)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintf(stderr, "%s: %v\n", cmd.CommandPath(), err)
	if !parsed {
		fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	if errors.As(err, new(config.UsageError)) {
		return exitUsage
	}
	return exitFailed
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
