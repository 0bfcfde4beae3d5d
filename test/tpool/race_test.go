//go:build race

package tpool_test

import (
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
	"github.com/tpool/tpool/internal/ctest"
)

// A relay orders two tasks in time through C memory, by calls that the race detector does not see.
type relay struct{ state ctest.State }

func (r relay) signal() {
	runtime.RaceDisable()
	defer runtime.RaceEnable()
	r.state.Add()
}

func (r relay) await(signals int) {
	runtime.RaceDisable()
	defer runtime.RaceEnable()
	for r.state.Ran() < signals {
		runtime.Gosched()
	}
}

// Between their writes both tasks cross to C and back, which the detector would take as synchronising.
func TestRealRaceBetweenWorkersIsReported(t *testing.T) {
	pairs := map[string]func(ex tpool.Executor, a, b func()) error{
		"Go": func(ex tpool.Executor, a, b func()) error { return errors.Join(ex.Go(a), ex.Go(b), ex.Wait()) },
		"Future": func(ex tpool.Executor, a, b func()) error {
			submit(background, ex, infallible(a))
			submit(background, ex, infallible(b))
			return ex.Wait()
		},
		"Group": func(ex tpool.Executor, a, b func()) error {
			group, _ := tpool.NewGroup(background, ex)
			group.Go(infallible(a))
			group.Go(infallible(b))
			return group.Wait()
		},
		"Join": func(ex tpool.Executor, a, b func()) error { return tpool.Join(ex, infallible(a), infallible(b)) },
		"For": func(ex tpool.Executor, a, b func()) error {
			return tpool.For(background, ex, 2, eachIndex(func(i int) { []func(){a, b}[i]() }))
		},
	}
	for name, run := range pairs {
		t.Run(name, func(t *testing.T) {
			output := outputOfFailure(t, func() {
				pool := strictPool(t, 2)
				r, shared := relay{newState(t, pool)}, 0
				require.NoError(t, run(pool, func() {
					r.await(1)
					shared++
					tpool.Blocking(r.signal)
				}, func() {
					r.signal()
					tpool.Blocking(func() { r.await(2) })
					shared++
				}))
			})
			assert.Contains(t, output, "WARNING: DATA RACE")
			assert.Regexp(t, `Previous write at .*\n.*TestRealRaceBetweenWorkersIsReported`, output)
		})
	}
}

// The second task starts only after the first has ended, on another thread, yet nothing promises that order.
func TestRealRaceBetweenSuccessiveTasksIsReported(t *testing.T) {
	output := outputOfFailure(t, func() {
		pool := newPool(t, tpool.Config{Parallelism: 2, MinThreads: 2, MaxThreads: 2})
		r, shared := relay{newState(t, pool)}, 0
		// holdThread keeps a thread busy from the given signal, which it gives, until a later one.
		holdThread := func(from, until int) {
			require.NoError(t, pool.Go(func() {
				r.signal()
				r.await(until)
			}))
			r.await(from)
		}
		write := func(signal int) {
			require.NoError(t, pool.Go(func() {
				shared++
				r.signal()
			}))
			r.await(signal)
		}
		holdThread(1, 3)
		write(2)
		holdThread(3, 4) // takes the first writer's thread, and frees the other
		write(4)
		require.NoError(t, pool.Wait())
	})
	assert.Contains(t, output, "WARNING: DATA RACE")
}
