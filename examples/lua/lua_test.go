package main

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

const (
	threads   = 4
	successor = "function handle(n) return n + 1 end"
)

func Example() {
	main()
	// Output:
	// [1 4 9 16 25]
	// [2 4 8 16 32]
}

func startEngine(t *testing.T) *engine {
	t.Helper()
	e, err := newEngine(threads)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, e.pool.Close()) })
	return e
}

// askEach returns what the script answers on each thread.
func askEach(t *testing.T, e *engine) (answers []int) {
	t.Helper()
	replies := make(chan int, threads)
	require.NoError(t, e.pool.Broadcast(t.Context(), func() error {
		in, err := e.lua.Get()
		if err != nil {
			return err
		}
		answer, err := in.handle(0)
		replies <- answer
		return err
	}))
	for len(replies) > 0 {
		answers = append(answers, <-replies)
	}
	return answers
}

func TestEachThreadKeepsItsOwnInterpreter(t *testing.T) {
	e := startEngine(t)
	require.NoError(t, e.load("calls = 0; function handle() calls = calls + 1; return calls end"))
	assert.Equal(t, []int{1, 1, 1, 1}, askEach(t, e))
	runtime.GC()
	assert.Equal(t, []int{2, 2, 2, 2}, askEach(t, e))
}

func TestReloadReachesEveryThreadUnderLoad(t *testing.T) {
	e := startEngine(t)
	require.NoError(t, e.load("function handle() return 0 end"))
	for version := 1; version <= 50; version++ {
		loaded := make(chan error, 1)
		go func() { loaded <- e.load(fmt.Sprintf("function handle() return %d end", version)) }()
		answers, err := e.handleAll(t.Context(), make([]int, 1000))
		require.NoError(t, err)
		require.Subset(t, []int{version - 1, version}, answers)
		require.NoError(t, <-loaded)
		require.Equal(t, []int{version, version, version, version}, askEach(t, e))
	}
}

func TestBadScriptsAreErrors(t *testing.T) {
	e := startEngine(t)
	require.NoError(t, e.load(successor))
	require.ErrorContains(t, e.load("function handle("), "script:1:")
	assert.Equal(t, []int{1, 1, 1, 1}, askEach(t, e), "the old script stays")

	for script, cause := range map[string]string{
		"handle = nil":                        "no function handle",
		"function handle() error('no') end":   "script:1: no",
		"function handle() error({}) end":     "not a string",
		"function handle() return 'many' end": "did not return an integer",
	} {
		require.NoError(t, e.load(script))
		_, err := e.handleAll(t.Context(), []int{1})
		require.ErrorContains(t, err, cause)
	}
}

// BenchmarkCall times a Lua call on a pinned thread, from one caller, back to back.
func BenchmarkCall(b *testing.B) {
	b.Run("impl=LockOSThread", func(b *testing.B) {
		calls, results := make(chan func() error), make(chan error)
		defer close(calls)
		go func() {
			runtime.LockOSThread()
			for call := range calls {
				results <- call()
			}
		}()
		benchmarkCall(b, func(call func() error) error {
			calls <- call
			return <-results
		})
	})
	b.Run("impl=tpool", func(b *testing.B) {
		lane, err := tpool.NewLane(tpool.LaneConfig{})
		require.NoError(b, err)
		ctx := b.Context()
		benchmarkCall(b, func(call func() error) error { return lane.Do(ctx, call) })
		require.NoError(b, lane.Close())
	})
}

func benchmarkCall(b *testing.B, onThread func(func() error) error) {
	b.Helper()
	in, err := openInterpreter()
	require.NoError(b, err)
	defer in.close()
	require.NoError(b, in.run(successor))

	var n int
	step := func() (err error) {
		n, err = in.handle(n)
		return err
	}
	b.ReportAllocs()
	for b.Loop() {
		if err := onThread(step); err != nil {
			b.Fatal(err)
		}
	}
	require.Equal(b, b.N, n)
}
