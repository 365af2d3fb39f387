// Package shuffledreceiver gives the receiver of [shuffledotel] the name that the
// Collector's builder calls.
package shuffledreceiver

import (
	"go.opentelemetry.io/collector/receiver"

	"github.com/shuffled/shuffled/examples/otelcol/shuffledotel"
)

// NewFactory returns the factory of the "shuffled" receiver.
func NewFactory() receiver.Factory { return shuffledotel.NewReceiverFactory() }
