package tpool_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

// These two need no other library. The module in bench/ covers the whole API, beside its peers.

func BenchmarkGo(b *testing.B) {
	benchmarkSubmit(b, func(pool *tpool.Pool, tasks []func()) error {
		for _, task := range tasks {
			if err := pool.Go(task); err != nil {
				return err
			}
		}
		return nil
	})
}

func BenchmarkGoBatch(b *testing.B) {
	benchmarkSubmit(b, func(pool *tpool.Pool, tasks []func()) error {
		_, err := pool.GoBatch(tasks)
		return err
	})
}

// benchmarkSubmit runs b.N tiny tasks, each counting on a cache line of its own.
func benchmarkSubmit(b *testing.B, submit func(*tpool.Pool, []func()) error) {
	pool, err := tpool.New(tpool.Config{})
	require.NoError(b, err)
	counters := make([]struct {
		runs atomic.Int64
		_    [120]byte
	}, 1024)
	tasks := make([]func(), len(counters))
	for i := range tasks {
		tasks[i] = func() { counters[i].runs.Add(1) }
	}

	b.ReportAllocs()
	b.ResetTimer()
	for left := b.N; left > 0 && err == nil; left -= len(tasks) {
		err = submit(pool, tasks[:min(left, len(tasks))])
	}
	require.NoError(b, pool.Close())
	b.StopTimer()

	require.NoError(b, err)
	var runs int64
	for i := range counters {
		runs += counters[i].runs.Load()
	}
	require.EqualValues(b, b.N, runs)
}
