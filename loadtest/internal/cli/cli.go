// Package cli holds what the loadtest and peers commands share: signals, exit
// statuses, and the early check of a path for results. Flags are each command's own.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/internal/flagonce"
)

// The exit statuses, as shuffled has them.
const (
	ExitFailed      = 1
	ExitUsage       = 2
	ExitInterrupted = 130
)

type failure struct{ error }

// Failure marks an error of a command that was used correctly. Any other counts
// as bad usage.
func Failure(err error) error { return failure{err} }

// Main runs the command until it ends or a signal stops it, and exits.
func Main(cmd *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := Execute(ctx, cmd, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

// Execute runs the command, reports its error, and returns its exit status.
func Execute(ctx context.Context, cmd *cobra.Command, args []string, stdout, stderr io.Writer) int {
	cmd.CompletionOptions.DisableDefaultCmd = true
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	flagonce.Apply(cmd)
	cmd.SetArgs(args)
	cmd.SetOut(stdout)
	cmd.SetErr(stderr)
	err := cmd.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintf(stderr, "%s: interrupted\n", cmd.Name())
		return ExitInterrupted
	}
	fmt.Fprintf(stderr, "%s: %v\n", cmd.Name(), err)
	if errors.As(err, new(failure)) {
		return ExitFailed
	}
	return ExitUsage
}

// CanWrite tries a path, if there is one, and leaves it as it was.
func CanWrite(path string) error {
	if path == "" {
		return nil
	}
	_, missing := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if missing != nil {
		defer os.Remove(path)
	}
	return file.Close()
}
