package config

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/shuffled/shuffled/internal/certs"
)

const maxNameLen = 63

var (
	safeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	hostName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*(\.[A-Za-z0-9][A-Za-z0-9_-]*)*$`)
)

// CheckName reports whether the name of an exchange or a job is safe as a file
// name, as a metric's label and on a terminal.
func CheckName(name string) error {
	if len(name) > maxNameLen || !safeName.MatchString(name) {
		return fmt.Errorf("%.80q cannot be a name: use up to %d letters, digits, '.', '-' and '_', starting with a letter or a digit", name, maxNameLen)
	}
	return nil
}

// checkNodeName adds what a certificate demands, since it holds the name as a host name.
func checkNodeName(name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if _, err := netip.ParseAddr(name); err == nil {
		return fmt.Errorf("%q cannot name a node: give it a name, and put its IP address in addr", name)
	}
	if !hostName.MatchString(name) {
		return fmt.Errorf("%q cannot name a node: a letter or a digit must follow each dot", name)
	}
	if strings.HasSuffix(strings.ToLower(name), certs.ClientSuffix) {
		return fmt.Errorf("%q cannot name a node: names that end in %s are for senders", name, certs.ClientSuffix)
	}
	return nil
}
