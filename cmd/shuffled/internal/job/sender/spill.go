package sender

import (
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/transport"
)

// Storage returns that of a sender's outputs.
func Storage(e *config.Exchange) transport.Storage {
	if e.Spills() {
		return transport.Spill
	}
	return transport.NoStorage
}

// Spilling returns the settings of a sender's node with what that storage needs.
func Spilling(settings transport.Config, e *config.Exchange) transport.Config {
	if e.Spills() {
		settings.SpillDir, settings.SpillLimit = e.Spill, int64(e.SpillLimit)
	}
	return settings
}
