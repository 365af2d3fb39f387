package shuffledotel

import (
	"errors"
	"fmt"
	"net"
	"time"

	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/config/configtls"
	"go.opentelemetry.io/collector/exporter/exporterhelper"

	"github.com/shuffled/shuffled/transport"
)

const (
	routeByTraceID = "trace_id"
	routeByLoad    = "load"
)

var compressions = map[string]transport.Compression{
	"": transport.S2, "s2": transport.S2, "zstd": transport.Zstd, "none": transport.NoCompression,
}

// ExporterConfig is the exporter's section of a collector's config.
type ExporterConfig struct {
	// Collectors lists the downstream collectors. Their names decide who owns a trace.
	Collectors []Collector `mapstructure:"collectors"`
	// DNS finds the downstream collectors, in place of a list.
	DNS configoptional.Optional[DNSConfig] `mapstructure:"dns"`
	// Route is how spans find a collector: "trace_id", the default, or "load".
	// Logs and metrics always go by load.
	Route string `mapstructure:"route"`
	// Compression is "s2", the default, "zstd" or "none".
	Compression string `mapstructure:"compression"`
	// TLS is on unless it says Insecure.
	TLS configtls.ClientConfig `mapstructure:"tls"`

	Timeout exporterhelper.TimeoutConfig `mapstructure:",squash"`
	Retry   configretry.BackOffConfig    `mapstructure:"retry_on_failure"`
	// Queue is off by default, because it reports success before delivery.
	Queue configoptional.Optional[exporterhelper.QueueBatchConfig] `mapstructure:"sending_queue"`
}

// Validate refuses a config that does not say, in exactly one way, where to send.
func (c *ExporterConfig) Validate() error {
	switch _, known := compressions[c.Compression]; {
	case len(c.Collectors) == 0 && !c.DNS.HasValue():
		return errors.New("collectors must list at least one downstream collector, unless dns is set")
	case len(c.Collectors) > 0 && c.DNS.HasValue():
		return errors.New("collectors and dns are both set")
	case c.Route != "" && c.Route != routeByTraceID && c.Route != routeByLoad:
		return fmt.Errorf("route is %q, and must be %s or %s", c.Route, routeByTraceID, routeByLoad)
	case !known:
		return fmt.Errorf("compression is %q, and must be s2, zstd or none", c.Compression)
	}
	seen := map[string]bool{}
	for _, to := range c.Collectors {
		switch {
		case seen[to.Name]:
			return fmt.Errorf("collectors lists %q twice", to.Name)
		case to.TLS != nil || to.Concurrency != 0:
			return fmt.Errorf("collectors gives %q more than a name and an endpoint", to.Name)
		}
		seen[to.Name] = true
	}
	return nil
}

// DNSConfig says where to look up the downstream collectors.
type DNSConfig struct {
	// Hostname has an address for each collector, and Port is the port of them all.
	Hostname string `mapstructure:"hostname"`
	Port     int    `mapstructure:"port"`
	// Interval is the time between lookups.
	Interval time.Duration `mapstructure:"interval"`
	// Server is the host:port of a DNS server to ask in place of the system's.
	Server string `mapstructure:"server"`
}

// Validate refuses settings with which no lookup could succeed.
func (c *DNSConfig) Validate() error {
	_, _, badServer := net.SplitHostPort(c.Server)
	switch _, _, noPort := net.SplitHostPort(c.Hostname); {
	case c.Hostname == "" || noPort == nil:
		return errors.New("hostname must be a name without a port")
	case c.Port < 1 || c.Port > 65535:
		return errors.New("port must be from 1 to 65535")
	case c.Interval <= 0:
		return errors.New("interval must be positive")
	case c.Server != "" && badServer != nil:
		return fmt.Errorf("server must be host:port: %w", badServer)
	}
	return nil
}

// A Collector is a downstream collector: an entry of the exporter's list, and the
// whole of the receiver's section.
type Collector struct {
	// Name must be the same at both ends. All that an exporter learns from DNS is an
	// address, so a collector that is found there has its IP:port for a name.
	Name     string `mapstructure:"name"`
	Endpoint string `mapstructure:"endpoint"`

	// TLS is for the receiver only, and off unless it is given.
	TLS *configtls.ServerConfig `mapstructure:"tls"`
	// Concurrency is for the receiver only: how many requests each signal's pipeline
	// is given at once, one by default.
	Concurrency int `mapstructure:"concurrency"`
}

// Validate refuses a collector without a name or a host:port.
func (c *Collector) Validate() error {
	switch _, _, err := net.SplitHostPort(c.Endpoint); {
	case err != nil:
		return fmt.Errorf("endpoint must be host:port: %w", err)
	case c.Name == "":
		return errors.New("name is missing")
	case c.Concurrency < 0:
		return errors.New("concurrency is negative")
	}
	return nil
}
