// Package config reads and checks the file that describes nodes and their
// exchanges, and holds the settings that an exchange shares with the flags of
// shuffled run.
//
// It owns defaults, the numbering of subtasks, and the rules on names,
// addresses and which settings go together. It opens no socket and no
// certificate, and leaves it to the transport to say how much memory is enough.
package config

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/shuffled/shuffled/internal/certs"
	"github.com/shuffled/shuffled/internal/yamlfile"
)

// Defaults of the settings that a file may leave out.
const (
	DefaultMemory        yamlfile.Size = 64 << 20
	DefaultStartWait                   = 30 * time.Second
	DefaultReconnectWait               = 30 * time.Second
)

// A Config is a checked file with its defaults filled in and its paths made
// absolute. Nothing changes it after Load, so goroutines may share it.
type Config struct {
	Version version       `yaml:"version"`
	Memory  yamlfile.Size `yaml:"memory"` // of each node's pool
	// TLS is nil when links are plain.
	TLS *TLS `yaml:"tls"`
	// Insecure allows plain links on addresses other than loopback.
	Insecure bool `yaml:"insecure"`
	// Pprof adds /debug/pprof/ to every admin address.
	Pprof bool `yaml:"pprof"`
	// ShowRecords lets the admin addresses show hot keys and the reasons for failures, which
	// may quote records. ShowStderr lets them show that, and what failed workers last wrote.
	ShowRecords bool `yaml:"show-records"`
	ShowStderr  bool `yaml:"show-stderr"`
	// StartWait is how long nodes and senders wait for each other.
	StartWait time.Duration `yaml:"start-wait"`
	// ReconnectWait is how long a broken link has to mend before its other end counts as dead.
	ReconnectWait time.Duration        `yaml:"reconnect-wait"`
	Nodes         map[string]*Node     `yaml:"nodes"`
	Exchanges     map[string]*Exchange `yaml:"exchanges"`

	// Dir is the file's folder.
	Dir string `yaml:"-"`

	file *yamlfile.File
}

// A Node is one shuffled serve process.
type Node struct {
	Name   string `yaml:"-"`
	Addr   string `yaml:"addr"`   // where others reach it
	Listen string `yaml:"listen"` // where it listens; Addr by default
	Admin  string `yaml:"admin"`  // where it serves HTTP; empty for nowhere
	API    string `yaml:"api"`    // where it serves the clients of standing exchanges; empty for nowhere
}

// TLS is the tls section.
type TLS = certs.Files

// version is refused as it is read, before a later release's keys are reported as unknown.
type version int

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *version) UnmarshalText(text []byte) error {
	if string(text) != "1" {
		return fmt.Errorf("this release of shuffled reads version 1, not %.20q", text)
	}
	*v = 1
	return nil
}

// Load reads and checks the file at path. Every error is a fault in that file,
// or in a key table that it names, and gives the line where there is one.
func Load(path string) (*Config, error) {
	c := &Config{Version: 1, Memory: DefaultMemory, StartWait: DefaultStartWait, ReconnectWait: DefaultReconnectWait}
	var err error
	if c.file, err = yamlfile.Load(path, c); err != nil {
		return nil, err
	}
	if c.Dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, err
	}
	c.complete()
	if err := c.check(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) complete() {
	if t := c.TLS; t != nil {
		c.resolve(&t.Dir, &t.CA, &t.Cert, &t.Key, &t.ClientCert, &t.ClientKey, &t.OperatorCert, &t.OperatorKey)
	}
	for name, n := range c.Nodes {
		n.Name, n.Listen = name, cmp.Or(n.Listen, n.Addr)
	}
	for name, e := range c.Exchanges {
		e.Name, e.WorkDir = name, c.Dir
		if e.Dir == "" {
			e.Dir, e.OutDir = e.OutDir, ""
		}
		c.resolve(&e.Table, &e.Dir, &e.Spill, &e.Rejects)
	}
}

func (c *Config) resolve(paths ...*string) {
	for _, p := range paths {
		if *p != "" && !filepath.IsAbs(*p) {
			*p = filepath.Join(c.Dir, *p)
		}
	}
}

// NodeNames returns the names of the nodes in order.
func (c *Config) NodeNames() []string { return slices.Sorted(maps.Keys(c.Nodes)) }

// ExchangeNames returns the names of the exchanges in order.
func (c *Config) ExchangeNames() []string { return slices.Sorted(maps.Keys(c.Exchanges)) }

// Node returns the node with this name, or an error that suggests another.
func (c *Config) Node(name string) (*Node, error) {
	if n := c.Nodes[name]; n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("the config has no node %q; %s", name, yamlfile.Suggest(name, c.NodeNames()))
}

// Exchange returns the exchange with this name, or an error that suggests another.
func (c *Config) Exchange(name string) (*Exchange, error) {
	if e := c.Exchanges[name]; e != nil {
		return e, nil
	}
	return nil, fmt.Errorf("the config has no exchange %q; %s", name, yamlfile.Suggest(name, c.ExchangeNames()))
}

// Errorf returns an error at the line of a setting such as "memory" or
// "exchanges.users.exec", for checks that need more than the file.
func (c *Config) Errorf(setting, format string, args ...any) error {
	return c.file.Errorf(setting, format, args...)
}
