package sim

import "testing"

func TestReroutingOutputsDoNotWaitForEachOther(t *testing.T) {
	for name, seeds := range map[string][]uint64{
		"a channel ends early with unconfirmed records": {123205, 152423},
		"a reopened channel has missed a barrier":       {141915},
	} {
		t.Run(name, func(t *testing.T) {
			for _, seed := range seeds {
				if err := Run(seed, Options{}); err != nil {
					t.Errorf("seed %d: %v", seed, err)
				}
			}
		})
	}
}

func TestPausingHoldsBackTheRestOfAFrameWhoseProducerIsLost(t *testing.T) {
	if err := Run(158462, Options{}); err != nil {
		t.Error(err)
	}
}
