package main

import (
	"encoding/binary"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAuditCountsByID(t *testing.T) {
	files := &tier{dir: t.TempDir()}
	for name, ids := range map[string][]uint64{"sent": {6}, hosts[0]: {1, 2}, hosts[1]: {2, 6}, hosts[2]: {4}} {
		var data []byte
		for _, id := range ids {
			data = binary.BigEndian.AppendUint64(data, id)
		}
		require.NoError(t, os.WriteFile(files.path(name), data, 0o600))
	}
	lost, repeated, err := files.audit()
	require.NoError(t, err)
	require.Equal(t, []int{2, 1}, []int{lost, repeated})
}

func TestCheckHoldsOursAgainstTheBestOnItsRoute(t *testing.T) {
	for byTrace, target := range map[bool]float64{false: 100, true: 130} {
		same, other := contender{byTrace: byTrace}, contender{byTrace: !byTrace}
		beside := func(figure float64, lost int) error {
			return check(scenarios[0], []*result{
				{contender: same, figures: []float64{100}}, {contender: same, figures: []float64{50}}, {contender: other, figures: []float64{900}},
				{contender: contender{ours: true, byTrace: byTrace}, figures: []float64{figure}, lost: lost},
			})
		}
		require.NoError(t, beside(target+1, 0))
		require.ErrorContains(t, beside(target-1, 0), "under the target")
		require.ErrorContains(t, beside(target+1, 1), "lost")
	}
}
