package porting

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tpool/tpool"
)

type group interface {
	Go(func() error)
	TryGo(func() error) bool
	SetLimit(int)
	Wait() error
}

type newGroup = func(context.Context) (group, context.Context)

var zeroGroups = map[string]func() group{
	"errgroup": func() group { return new(errgroup.Group) },
	"tpool":    func() group { return new(tpool.Group) },
}

var groups = map[string]newGroup{
	"errgroup": func(ctx context.Context) (group, context.Context) { return errgroup.WithContext(ctx) },
	"tpool":    func(ctx context.Context) (group, context.Context) { return tpool.NewGroup(ctx, tpool.Default()) },
}

func succeeding(fn func()) func() error { return func() error { fn(); return nil } }

func TestZeroGroupRunsAllAndReturnsTheFirstError(t *testing.T) {
	same(t, zeroGroups, 100, func(t *testing.T, zero func() group) int {
		g := zero()
		var ran atomic.Int64
		g.Go(func() error { return errBoom })
		assert.Equal(t, errBoom, g.Wait())
		for range 100 {
			g.Go(func() error { ran.Add(1); return io.EOF })
		}
		assert.Equal(t, errBoom, g.Wait())
		return int(ran.Load())
	})
}

func TestGroupContextEndsAtTheFirstErrorOrWait(t *testing.T) {
	same(t, groups, []error{errBoom, errBoom, nil, context.Canceled}, func(t *testing.T, open newGroup) []error {
		failing, ctx := open(t.Context())
		failing.Go(func() error { <-ctx.Done(); return ctx.Err() })
		failing.Go(func() error { return errBoom })
		sound, soundCtx := open(t.Context())
		return []error{failing.Wait(), context.Cause(ctx), sound.Wait(), context.Cause(soundCtx)}
	})
}

func TestSetLimitBoundsTheCallsAndHoldsBackTheProducer(t *testing.T) {
	for name, call := range map[string]func(*backend){"in Blocking": (*backend).call, "as it was": (*backend).callUnwrapped} {
		t.Run(name, func(t *testing.T) {
			same(t, zeroGroups, load{4, 4, 300}, func(t *testing.T, zero func() group) load {
				g := zero()
				g.SetLimit(4)
				return flood(t, 300, 4, 4, func(b *backend) { g.Go(succeeding(func() { call(b) })) },
					func() { assert.NoError(t, g.Wait()) })
			})
		})
	}
}

func TestNegativeLimitIsNone(t *testing.T) {
	same(t, zeroGroups, load{100, 100, 100}, func(t *testing.T, zero func() group) load {
		g := zero()
		g.SetLimit(-1)
		return flood(t, 100, 100, 100, func(b *backend) { g.Go(succeeding(b.call)) }, func() { assert.NoError(t, g.Wait()) })
	})
}

// The producer is a member of another group, and so in tpool a task.
func TestProducerStopsSoonAfterAnError(t *testing.T) {
	same(t, groups, true, func(t *testing.T, open newGroup) bool {
		const limit, failing = 4, 10
		outer, _ := open(t.Context())
		g, ctx := open(t.Context())
		g.SetLimit(limit)
		submitted := 0
		outer.Go(func() error {
			for n := 0; n < 3000 && ctx.Err() == nil; n++ {
				submitted++
				g.Go(func() error {
					if n == failing {
						return errBoom
					} else if n > failing {
						tpool.Blocking(func() { <-ctx.Done() })
					}
					return nil
				})
			}
			return g.Wait()
		})
		assert.Equal(t, errBoom, outer.Wait())
		return submitted <= failing+limit+1
	})
}

func TestTryGoRefusesAtTheLimit(t *testing.T) {
	same(t, zeroGroups, []bool{true, true, false, true, false}, func(t *testing.T, zero func() group) (accepted []bool) {
		g, b := zero(), newBackend(t)
		try := func() { accepted = append(accepted, g.TryGo(succeeding(b.call))) }
		g.SetLimit(2)
		try()
		try()
		try()
		assert.Panics(t, func() { g.SetLimit(3) })
		b.open()
		require.NoError(t, g.Wait())
		try()
		require.NoError(t, g.Wait())
		g.SetLimit(0)
		try()
		return accepted
	})
}

func TestMembersMayTalkThroughChannels(t *testing.T) {
	same(t, zeroGroups, 100, func(t *testing.T, zero func() group) (received int) {
		g, in := zero(), make(chan int)
		for stage, source := 0, in; stage < 2*runtime.GOMAXPROCS(0); stage++ {
			from, to := source, make(chan int)
			g.Go(succeeding(func() {
				defer close(to)
				for n := range from {
					to <- n
				}
			}))
			if source = to; stage == 2*runtime.GOMAXPROCS(0)-1 {
				g.Go(succeeding(func() {
					for range to {
						received++
					}
				}))
			}
		}
		for n := range 100 {
			in <- n
		}
		close(in)
		assert.NoError(t, g.Wait())
		return received
	})
}

// ---- Differences ----

func TestMembersThatSpinKeepOthersFromStarting(t *testing.T) {
	spinners := runtime.GOMAXPROCS(0) + 1
	differ(t, zeroGroups, map[string]int{"errgroup": spinners, "tpool": spinners - 1}, func(t *testing.T, zero func() group) int {
		g := zero()
		var started atomic.Int64
		var stop atomic.Bool
		for range spinners {
			g.Go(succeeding(func() {
				for started.Add(1); !stop.Load(); { //nolint:revive // spinning is the point
				}
			}))
		}
		eventually(t, func() bool { return int(started.Load())+tpool.Default().Stats().Queued == spinners })
		eventually(t, func() bool { return int(started.Load()) >= spinners-1 })
		seen := int(started.Load())
		stop.Store(true)
		assert.NoError(t, g.Wait())
		return seen
	})
}

func TestGoexitIsAnError(t *testing.T) {
	differ(t, zeroGroups, map[string]error{"errgroup": nil, "tpool": tpool.ErrGoexit}, func(_ *testing.T, zero func() group) error {
		g, started := zero(), make(chan struct{})
		g.Go(succeeding(func() { close(started); runtime.Goexit() }))
		<-started // or Wait might run it
		return g.Wait()
	})
}

func TestPanicIsAnError(t *testing.T) {
	const child = "PORTING_PANIC"
	if name := os.Getenv(child); name != "" {
		g := zeroGroups[name]()
		g.Go(func() error { panic(errBoom) })
		require.ErrorAs(t, g.Wait(), new(*tpool.PanicError))
		return
	}
	names := map[string]string{"errgroup": "errgroup", "tpool": "tpool"}
	differ(t, names, map[string]bool{"errgroup": true, "tpool": false}, func(t *testing.T, name string) (crashed bool) {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestPanicIsAnError$")
		cmd.Env = append(os.Environ(), child+"="+name)
		return cmd.Run() != nil
	})
}

var waitedInInit = func() map[string]error {
	results := map[string]error{}
	for name, zero := range zeroGroups {
		g := zero()
		g.Go(func() error { return nil })
		results[name] = g.Wait()
	}
	return results
}()

func TestWaitingInInitializationIsAnError(t *testing.T) {
	assert.NoError(t, waitedInInit["errgroup"])
	assert.True(t, errors.Is(waitedInInit["tpool"], tpool.ErrInit))
}
