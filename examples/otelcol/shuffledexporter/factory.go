// Package shuffledexporter gives the exporter of [shuffledotel] the name that the
// Collector's builder calls.
package shuffledexporter

import (
	"go.opentelemetry.io/collector/exporter"

	"github.com/shuffled/shuffled/examples/otelcol/shuffledotel"
)

// NewFactory returns the factory of the "shuffled" exporter.
func NewFactory() exporter.Factory { return shuffledotel.NewExporterFactory() }
