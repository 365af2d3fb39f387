//go:build unix

package main

import (
	"context"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// suspendable returns a sender.Options.Suspender that passes Ctrl-Z on to the workers,
// which are in other process groups or on other machines, until ctx ends.
func suspendable(ctx context.Context) func(suspend func(bool)) {
	// The first group of a session has no shell above it to let it go on, so the kernel
	// spares it.
	session, _ := unix.Getsid(0)
	if group, _ := unix.Getpgid(0); group == session || signal.Ignored(unix.SIGTSTP) {
		return nil
	}
	stopped, continued := make(chan os.Signal, 1), make(chan os.Signal, 1)
	return func(suspend func(bool)) {
		signal.Notify(stopped, unix.SIGTSTP)
		signal.Notify(continued, unix.SIGCONT)
		go func() {
			defer signal.Stop(stopped)
			defer signal.Stop(continued)
			for {
				select {
				case <-stopped:
					// Only a SIGCONT that comes after this counts.
					for len(continued) > 0 {
						<-continued
					}
					suspend(true)
					if len(continued) == 0 {
						_ = unix.Kill(os.Getpid(), unix.SIGSTOP) // Go cannot give SIGTSTP its own effect back
					}
					<-continued
					suspend(false)
				case <-ctx.Done():
					return
				}
			}
		}()
	}
}
