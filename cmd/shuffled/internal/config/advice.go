package config

import (
	"regexp"
	"strings"
)

// runOnly finds the flags of run that send does not have, since they are settings of the
// exchange. It also finds quoted text, which is the user's.
var runOnly = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\B--(?:ack line|route (?:load-rescale|load|rebalance|key|broadcast|forward|rescale)|` +
	`route|key-type|key-groups|key|hash|table|sort-by|sort|ack|batch|prefetch|retries|retry-delay|timeout|ok-exit|compress|out-dir|force)\b`)

// InSettings rewords a message that names flags of run, for a job whose exchange is from a config.
func InSettings(text string) string {
	return runOnly.ReplaceAllStringFunc(text, func(found string) string {
		flag, isFlag := strings.CutPrefix(found, "--")
		switch name, value, hasValue := strings.Cut(flag, " "); {
		case !isFlag:
			return found
		case hasValue:
			return name + ": " + value
		default:
			return "the exchange's " + strings.TrimPrefix(name, "out-")
		}
	})
}
