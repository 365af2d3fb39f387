package sim

import "testing"

// Its runs are longer, so they are fewer.
func TestStorage(t *testing.T) { runSeeds(t, RunStorage, *seeds/4) }
