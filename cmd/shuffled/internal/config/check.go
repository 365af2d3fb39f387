package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// check reports the file's first fault. It goes by sorted names, so that every
// command reports the same one.
func (c *Config) check() error {
	switch {
	case c.Memory == 0:
		return c.Errorf("memory", "must be more than 0")
	case c.StartWait == 0:
		return c.Errorf("start-wait", "must be more than 0")
	case c.ReconnectWait == 0:
		return c.Errorf("reconnect-wait", "must be more than 0")
	case len(c.Nodes) == 0:
		return c.Errorf("nodes", `at least one node is needed, as in nodes: {a: {addr: "127.0.0.1:7401"}}`)
	}
	if err := cmp.Or(c.checkTLS(), c.checkNodes()); err != nil {
		return err
	}
	for _, name := range c.ExchangeNames() {
		if err := c.checkExchange(c.Exchanges[name]); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) checkTLS() error {
	switch t := c.TLS; {
	case t == nil:
	case t.Dir != "" && *t != TLS{Dir: t.Dir, Roles: t.Roles}:
		return c.Errorf("tls", "give either dir, or ca, cert and key, but not both")
	case t.Dir == "" && (t.CA == "" || t.Cert == "" || t.Key == ""):
		return c.Errorf("tls", "give dir, as written by shuffled certs, or all of ca, cert and key")
	case (t.ClientCert == "") != (t.ClientKey == ""):
		return c.Errorf("tls", "client-cert and client-key go together")
	case (t.OperatorCert == "") != (t.OperatorKey == ""):
		return c.Errorf("tls", "operator-cert and operator-key go together")
	case t.OperatorCert != "" && !t.Roles:
		return c.Errorf("tls", "operator-cert is of no use without roles: true")
	}
	return nil
}

func (c *Config) checkNodes() error {
	folded, taken := map[string]string{}, map[string]string{}
	for _, name := range c.NodeNames() {
		path := "nodes." + name
		if err := checkNodeName(name); err != nil {
			return c.Errorf(path, "%w", err)
		}
		if other, found := folded[strings.ToLower(name)]; found {
			return c.Errorf(path, "differs from node %q only in case, which certificates ignore", other)
		}
		folded[strings.ToLower(name)] = name
		if err := c.checkAddresses(c.Nodes[name], taken); err != nil {
			return err
		}
	}
	return nil
}

// checkAddresses notes in taken which setting uses each address.
func (c *Config) checkAddresses(n *Node, taken map[string]string) error {
	if n.Addr == "" {
		return c.Errorf("nodes."+n.Name, `addr is missing, as in {addr: "127.0.0.1:7401"}`)
	}
	var machine string
	for _, s := range []struct{ key, text string }{{"addr", n.Addr}, {"listen", n.Listen}, {"admin", n.Admin}, {"api", n.API}} {
		if s.text == "" || s.key == "listen" && s.text == n.Addr {
			continue
		}
		path := "nodes." + n.Name + "." + s.key
		a, err := parseAddress(s.text)
		switch {
		case err != nil:
			return c.Errorf(path, "%w", err)
		case a.port == 0 && s.key != "admin":
			return c.Errorf(path, "port 0 would be chosen at random, where no peer could find it")
		case a.wildcard() && s.key == "addr":
			return c.Errorf(path, "peers cannot dial %q; put this machine's name here, and that in listen", s.text)
		case !a.loopback() && c.TLS == nil && !c.Insecure:
			return c.Errorf(path, "%q is not a loopback address, and without TLS anyone who reaches it could run jobs and read records; "+
				"add tls: {dir: certs} and run shuffled certs, or on a network that you trust set insecure: true", s.text)
		}
		// Nodes on different machines may well listen on the same local address.
		if s.key == "addr" {
			machine = a.host
			if a.loopback() {
				machine = "loopback"
			}
		}
		use := fmt.Sprint(machine, a)
		if other, found := taken[use]; found && a.port != 0 {
			return c.Errorf(path, "%q is already used by %s", s.text, other)
		}
		taken[use] = path
	}
	return nil
}

type address struct {
	host string
	ip   netip.Addr // if host is one
	port uint64
}

func parseAddress(text string) (a address, err error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		return a, fmt.Errorf("expected host:port, as in 127.0.0.1:7401 or [::1]:7401, but found %q", text)
	}
	if a.port, err = strconv.ParseUint(port, 10, 16); err != nil {
		return a, fmt.Errorf("the port of %q must be a number up to 65535", text)
	}
	a.host = strings.ToLower(host)
	if a.ip, err = netip.ParseAddr(host); err != nil && host != "" && !hostName.MatchString(strings.TrimSuffix(host, ".")) {
		return a, fmt.Errorf("%q is neither a host name nor an IP address", host)
	}
	return a, nil
}

func (a address) wildcard() bool { return a.host == "" || a.ip.IsUnspecified() }

// loopback asks no resolver: its answer could differ on the machine that serves.
func (a address) loopback() bool { return a.host == "localhost" || a.ip.IsLoopback() }

// flagDashes finds the dashes that a setting has on the command line but not in a file.
var flagDashes = regexp.MustCompile(`(^| )--(out-)?`)

func (c *Config) checkExchange(e *Exchange) error {
	path := "exchanges." + e.Name
	if err := CheckName(e.Name); err != nil {
		return c.Errorf(path, "%w", err)
	}
	if err := c.checkStanding(e); err != nil {
		return err
	}
	if fault, found := errors.AsType[settingError](e.Validate()); found {
		return c.Errorf(path+"."+fault.setting, "%s", flagDashes.ReplaceAllString(fault.Error(), "$1"))
	}
	// In a struct these look like settings that were left out.
	switch {
	case e.Prefetch == 0 && c.file.Has(path+".prefetch"):
		return c.Errorf(path+".prefetch", "must be at least 1")
	case e.Batch == 0 && c.file.Has(path+".batch"):
		return c.Errorf(path+".batch", "must be at least 1")
	case e.Key == "" && c.file.Has(path+".key"):
		return c.Errorf(path+".key", "it is empty; to route by whole records, leave it out and set route: key")
	case e.SortBy == "" && c.file.Has(path+".sort-by"):
		return c.Errorf(path+".sort-by", "it is empty")
	case e.KeyGroups == 0 && c.file.Has(path+".key-groups"):
		return c.Errorf(path+".key-groups", "must be at least 1")
	case len(e.Exec) == 0 && c.file.Has(path+".exec"):
		return c.Errorf(path+".exec", "the list is empty; give a command and its arguments")
	}
	total := 0
	for _, node := range slices.Sorted(maps.Keys(e.Workers)) {
		if _, err := c.Node(node); err != nil {
			return c.Errorf(path+".workers."+node, "%w", err)
		}
		n := e.Workers[node]
		if n < 0 || n > MaxWorkers-total {
			return c.Errorf(path+".workers."+node, "cannot be %d: an exchange has from 1 to %d workers in all", n, MaxWorkers)
		}
		total += n
	}
	if total == 0 {
		return c.Errorf(path+".workers", "at least one worker is needed, as in workers: {%s: 4}", c.NodeNames()[0])
	}
	if e.Route == RouteKey {
		if _, err := e.Placement(total); err != nil {
			culprit, _ := firstGiven(given{".table", e.Table != ""}, given{".key-groups", e.KeyGroups != 0}, given{".hash", e.Hash != ""})
			return c.Errorf(path+culprit, "%w", err)
		}
	}
	return nil
}
