package tpool_test

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tpool/tpool"
)

func TestBadConfigNamesItsField(t *testing.T) {
	for _, test := range []struct {
		field  string
		config tpool.Config
	}{
		{"Parallelism", tpool.Config{Parallelism: -1}},
		{"Parallelism", tpool.Config{Parallelism: 4097}},
		{"Parallelism", tpool.Config{Parallelism: 1 << 32}},
		{"QueueSize", tpool.Config{QueueSize: -1}},
		{"QueueSize", tpool.Config{QueueSize: 1<<30 + 1}},
		{"MinThreads", tpool.Config{MinThreads: -1}},
		{"MinThreads", tpool.Config{MinThreads: 32769}},
		{"MinThreads", tpool.Config{Parallelism: 1, MinThreads: 3, MaxThreads: 2}},
		{"MaxThreads", tpool.Config{MaxThreads: -1}},
		{"MaxThreads", tpool.Config{MaxThreads: 32769}},
		{"MaxThreads", tpool.Config{Parallelism: 4, MaxThreads: 3}},
		{"IdleTimeout", tpool.Config{IdleTimeout: -1}},
	} {
		pool, err := tpool.New(test.config)
		assert.ErrorContains(t, err, test.field, "%+v", test.config)
		assert.Nil(t, pool)
	}
}

func TestBadThreadConfigNamesItsField(t *testing.T) {
	for _, test := range []struct {
		field  string
		thread tpool.ThreadConfig
	}{
		{"Thread.Name", tpool.ThreadConfig{Name: "a\x00b"}},
		{"Thread.StackSize", tpool.ThreadConfig{StackSize: -1}},
		{"Thread.StackSize", tpool.ThreadConfig{StackSize: 1}},
		{"Thread.StackSize", tpool.ThreadConfig{StackSize: 1 << 40}},
		{"Thread.CPUs", tpool.ThreadConfig{CPUs: []int{-1}}},
		{"Thread.CPUs", tpool.ThreadConfig{CPUs: []int{1024}}},
		{"Thread.CPUs", tpool.ThreadConfig{CPUs: []int{1023}}}, // in range, but the OS refuses it
		{"Thread.CPUPerPermit", tpool.ThreadConfig{CPUPerPermit: true}},
		{"Thread.Nice", tpool.ThreadConfig{Nice: 20}},
		{"Thread.Nice", tpool.ThreadConfig{Nice: -21}},
	} {
		assert.ErrorContains(t, errorOf(tpool.New(tpool.Config{Thread: test.thread})), test.field)
		assert.ErrorContains(t, errorOf(tpool.NewLane(tpool.LaneConfig{Thread: test.thread})), test.field)
	}
}

func TestBadArgumentIsNamed(t *testing.T) {
	pool := newPool(t, tpool.Config{Parallelism: 1, MaxThreads: 4})
	view := limitRunning(t, pool, 1)
	var noContext context.Context
	body := func(int, int) { t.Error("it ran") }
	inGroup := func(ctx context.Context, ex tpool.Executor, fn func() error) error {
		return waits["Group"](ctx, ex, fn)
	}

	for message, errs := range map[string][]error{
		"fn is nil": {
			pool.Go(nil), pool.TryGo(nil), pool.GoContext(background, nil), pool.GoNative(nil, nil),
			pool.Do(background, nil), pool.Broadcast(background, nil), inGroup(background, pool, nil),
			errorOf(tpool.Submit[int](background, pool, nil).Wait()), errorOf(tpool.TrySubmit[int](background, pool, nil)),
			errorOf(tpool.Map[int, int](background, pool, nil, nil)),
		},
		"ctx is nil": {
			pool.GoContext(noContext, nothing), pool.Do(noContext, succeed), pool.Shutdown(noContext),
			pool.Broadcast(noContext, succeed), inGroup(noContext, pool, succeed), tpool.For(noContext, pool, 1, body),
			errorOf(tpool.Submit(noContext, pool, answer).Wait()),
			errorOf(tpool.Submit(background, pool, answer).WaitContext(noContext)),
		},
		"a or b is nil":     {tpool.Join(pool, nil, succeed), tpool.Join(pool, succeed, nil)},
		"body is nil":       {tpool.For(background, pool, 1, nil)},
		"main is nil":       {tpool.RunLane(tpool.LaneConfig{}, nil)},
		"w is nil":          {pool.Dump(nil)},
		"ViewOption is nil": {errorOf(pool.LimitRunning(1, nil))},
		"above MaxThreads":  {pool.Resize(5)},
		"maxEvents is -1":   {pool.StartTimeline(-1)},
		"leaf or merge is nil": {
			errorOf(tpool.Reduce(background, pool, 1, nil, add)), errorOf(tpool.Reduce(background, pool, 1, add, nil)),
		},
		"n is -1": {tpool.For(background, pool, -1, body), errorOf(tpool.Reduce(background, pool, -1, add, add))},
		"n is 0":  {errorOf(pool.LimitRunning(0)), errorOf(view.LimitInFlight(0)), pool.Resize(0), view.Resize(0)},
		"QueueSize is -1": {
			errorOf(pool.LimitRunning(1, tpool.WithQueueSize(-1))), errorOf(tpool.NewLane(tpool.LaneConfig{QueueSize: -1})),
		},
		"Sleep and Wake": {
			errorOf(tpool.NewLane(tpool.LaneConfig{Sleep: nothing})), errorOf(tpool.NewLane(tpool.LaneConfig{Wake: nothing})),
		},
	} {
		for i, err := range errs {
			assert.ErrorContains(t, err, message, "call %d", i)
		}
	}
	for name, wait := range waits {
		if name != "Do" { // a method
			assert.ErrorContains(t, wait(background, nil, succeed), "ex is nil", name)
		}
	}
	requireBalanced(t, pool, 1)
}

func TestZeroConfigTakesTheDefaults(t *testing.T) {
	pool := newPool(t, tpool.Config{})
	assert.Equal(t, 1, pool.Stats().Threads)
	if runtime.GOOS == "linux" {
		assert.Equal(t, "tpool", threadStatus(threadOf(t, pool), "Name"))
	}
	requireBalanced(t, pool, runtime.GOMAXPROCS(0))
	assert.Contains(t, dumpOf(t, pool), fmt.Sprintf(" of %d threads", runtime.GOMAXPROCS(0)+512))
}

func TestLargestSizesAreAccepted(t *testing.T) {
	pool := newPool(t, tpool.Config{Parallelism: 4096, QueueSize: 1 << 30, MaxThreads: 32768, IdleTimeout: math.MaxInt64})
	assert.NoError(t, limitRunning(t, pool, math.MaxInt32).Do(background, succeed))
}
