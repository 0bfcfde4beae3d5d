package main

import (
	"math/cmplx"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

// runChecked has more callers than permits, and a plan for more threads than that. The spectrum of each
// wave must be a single line.
func runChecked(t *testing.T, pooled bool) {
	t.Helper()
	crowd := tpool.Default().Stats().Limit + 6
	w, err := newWorkload(crowd, crowd)
	require.NoError(t, err)
	defer w.close()
	require.NoError(t, w.run(5, pooled))
	for periods, im := range w.images {
		spectrum := samples(im.out)
		spectrum[periods%side] -= side * side
		var worst float64
		for _, rest := range spectrum {
			worst = max(worst, cmplx.Abs(rest))
		}
		assert.Less(t, worst, 1e-6, "image %d", periods)
	}
}

func TestOwnThreadsGiveRightSpectra(t *testing.T) { runChecked(t, false) }

func TestPoolGivesRightSpectraWithinItsCap(t *testing.T) {
	before := tpool.Default().Stats()
	runChecked(t, true)
	after := tpool.Default().Stats()
	loops, peak := counts()
	assert.Positive(t, loops)
	assert.LessOrEqual(t, peak, after.Limit+int(after.Overdrafts-before.Overdrafts))
}

func TestMainRuns(t *testing.T) { require.NoError(t, compare(2)) }
