package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ExitStatuses is a list of them, which may be written with commas between.
type ExitStatuses []int

// Set adds the statuses in text to the list.
func (s *ExitStatuses) Set(text string) error {
	for field := range strings.SplitSeq(text, ",") {
		status, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil {
			return fmt.Errorf("expected exit statuses such as 0,1, but found %.60q", text)
		}
		*s = append(*s, status)
	}
	return nil
}

// UnmarshalYAML takes a list, or text as Set does.
func (s *ExitStatuses) UnmarshalYAML(unmarshal func(any) error) error {
	var text string
	if unmarshal(&text) == nil {
		return s.Set(text)
	}
	return unmarshal((*[]int)(s))
}

func (s *ExitStatuses) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]int(*s)), "[]"), " ", ",")
}

// Type implements pflag.Value.
func (*ExitStatuses) Type() string { return "statuses" }

// checkFailures checks the settings that say what counts as a failure, and what follows one.
func (e *Exchange) checkFailures() error {
	switch {
	case e.Timeout < 0:
		return blame("timeout", "--timeout cannot be negative")
	case e.RetryDelay < 0:
		return blame("retry-delay", "--retry-delay cannot be negative")
	case e.MaxRejects != nil && *e.MaxRejects < 0:
		return blame("max-rejects", "--max-rejects cannot be negative")
	case e.RetryDelay > 0 && !e.ByLoad():
		return blame("retry-delay", "--retry-delay is for --route load or load-rescale: on route %s a record is not retried", e.Route)
	case e.RetryDelay > 0 && e.MaxRetries() == 0:
		return blame("retry-delay", "--retry-delay is the wait before a retry, and --retries is 0")
	case len(e.OKExit) > 0 && len(e.Exec) == 0:
		return blame("ok-exit", "--ok-exit needs a command to have an exit status")
	case slices.ContainsFunc(e.OKExit, func(status int) bool { return status < 0 || status > 255 }):
		return blame("ok-exit", "--ok-exit %s: an exit status is from 0 to 255", &e.OKExit)
	}
	return nil
}
