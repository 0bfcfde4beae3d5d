package tpool_test

import (
	"context"
	"errors"
	"maps"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
	"github.com/tpool/tpool/internal/ctest"
)

// ownLabels returns the caller's pprof labels, as the goroutine profile shows them.
func ownLabels(t *testing.T) string {
	var profile strings.Builder
	assert.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(record, ".ownLabels+") {
			_, labels, _ := strings.Cut(record, "# labels: ")
			labels, _, _ = strings.Cut(labels, "\n")
			return labels
		}
	}
	t.Error("the profile lacks the caller")
	return ""
}

func labelled(tenant string) context.Context {
	return pprof.WithLabels(background, pprof.Labels("tenant", tenant))
}

func expectLabels(t *testing.T, want string) func() {
	return func() { assert.Equal(t, want, ownLabels(t)) }
}

func TestTaskCarriesItsContextsLabelsAndLeavesNone(t *testing.T) {
	pool := newPool(t, tpool.Config{Parallelism: 1, MaxThreads: 1, OnPanic: func(*tpool.PanicError) {}})
	runs := maps.Clone(waits)
	maps.DeleteFunc(runs, func(name string, _ waitWithContext) bool { return strings.HasPrefix(name, "Join") })
	runs["GoContext"] = func(ctx context.Context, ex tpool.Executor, fn func() error) error {
		return errors.Join(ex.GoContext(ctx, plain(t, fn)), ex.Wait())
	}
	runs["Broadcast"] = func(ctx context.Context, _ tpool.Executor, fn func() error) error { return pool.Broadcast(ctx, fn) }
	for name, run := range runs {
		t.Run(name, func(t *testing.T) {
			for _, end := range []func() error{succeed, explode, goexit} {
				var carried string
				_ = run(labelled("a"), pool, func() error { // the failures are tested elsewhere
					carried = ownLabels(t)
					return end()
				})
				assert.Equal(t, `{"tenant":"a"}`, carried)
				require.NoError(t, errors.Join(pool.Go(expectLabels(t, "")), pool.Wait()))
			}
		})
	}
}

func TestInlineTaskGivesItsWaiterTheLabelsBack(t *testing.T) {
	pool := strictPool(t, 1)
	require.NoError(t, pool.Do(labelled("outer"), func() error {
		defer expectLabels(t, `{"tenant":"outer"}`)()
		return pool.Do(labelled("inner"), infallible(expectLabels(t, `{"tenant":"inner"}`)))
	}))
}

func TestStolenRangeCarriesTheLoopsLabels(t *testing.T) {
	meet := meeting(2)
	require.NoError(t, tpool.For(labelled("a"), strictPool(t, 2), 2, eachIndex(func(int) {
		meet()
		expectLabels(t, `{"tenant":"a"}`)()
	})))
}

func TestNewThreadHasNoLabelsOfAnEarlierOne(t *testing.T) {
	require.Zero(t, ctest.OnNewThread(func() { pprof.SetGoroutineLabels(labelled("earlier")) }))
	lane := newLane(t, tpool.LaneConfig{})
	require.NoError(t, errors.Join(lane.Go(expectLabels(t, "")), lane.Wait()))
}
