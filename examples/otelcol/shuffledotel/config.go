package shuffledotel

import (
	"errors"
	"fmt"
	"net"

	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
)

// ExporterConfig is the exporter's section of a collector's config.
type ExporterConfig struct {
	// Collectors lists the downstream collectors. Its order decides who owns a
	// trace, so every exporter must have the same list.
	Collectors []Collector `mapstructure:"collectors"`

	Timeout exporterhelper.TimeoutConfig `mapstructure:",squash"`
	Retry   configretry.BackOffConfig    `mapstructure:"retry_on_failure"`
	// Queue is off by default, because it reports success before delivery.
	Queue configoptional.Optional[exporterhelper.QueueBatchConfig] `mapstructure:"sending_queue"`
}

// Validate refuses a list that is empty or names a collector twice.
func (c *ExporterConfig) Validate() error {
	if len(c.Collectors) == 0 {
		return errors.New("collectors must list at least one downstream collector")
	}
	seen := map[string]bool{}
	for _, to := range c.Collectors {
		if seen[to.Name] {
			return fmt.Errorf("collectors lists %q twice", to.Name)
		}
		seen[to.Name] = true
	}
	return nil
}

// A Collector is a downstream collector: an entry of the exporter's list, and the
// whole of the receiver's section.
type Collector struct {
	Name     string `mapstructure:"name"`
	Endpoint string `mapstructure:"endpoint"`
}

// Validate refuses a collector without a name or a host:port.
func (c *Collector) Validate() error {
	if c.Name == "" {
		return errors.New("name is missing")
	}
	if _, _, err := net.SplitHostPort(c.Endpoint); err != nil {
		return fmt.Errorf("endpoint must be host:port: %w", err)
	}
	return nil
}
