//go:build cgo

package tpool

import (
	"cmp"
	"context"
	"math"
	"sync/atomic"

	"github.com/tpool/tpool/internal/goruntime"
	"github.com/tpool/tpool/internal/race"
)

// For calls body on disjoint ranges that cover [0, n), in parallel. C sizes the ranges by how long
// they take, so there is no grain to tune. Between ranges it notices the end of ctx or a panic,
// and then returns that error once the running ranges are done.
func For(ctx context.Context, ex Executor, n int, body func(lo, hi int)) error {
	e, err := checkLoop(ctx, ex, n, body != nil, "body")
	if err != nil || n == 0 {
		return err
	}
	l := &loop{ex: e, ctx: ctx, body: body, cursor: e.cLoop(n)}
	l.runChunksFn, l.takePartFn = l.runChunks, l.takePart
	return e.Do(ctx, l.takePartFn)
}

func checkLoop(ctx context.Context, ex Executor, n int, hasFunc bool, funcName string) (*executor, error) {
	if err := checkRange("n", n, 0, math.MaxInt); err != nil {
		return nil, err
	}
	return coreOf(ctx, ex, hasFunc, funcName)
}

// A loop is the Go twin of tpool_for: each worker forks an invitation to the next, and claims chunks.
type loop struct {
	cursor                  cLoop
	ex                      *executor
	ctx                     context.Context // of the For in progress
	body                    func(lo, hi int)
	ended                   atomic.Bool // no chunk is left, or none is wanted
	runChunksFn, takePartFn func() error
}

func (l *loop) takePart() error {
	if l.hasEnded() {
		return nil
	}
	return l.ex.join(l.runChunksFn, l.takePartFn)
}

// The flag is hidden from the race detector, as it promises no order between chunks.
func (l *loop) hasEnded() bool {
	race.Hide()
	defer race.Unhide()
	return l.ended.Load()
}

func (l *loop) end() {
	race.Hide()
	defer race.Unhide()
	l.ended.Store(true)
}

func (l *loop) runChunks() error {
	defer l.end()
	defer goruntime.SetLabels(goruntime.AdoptLabels(l.ctx))
	for chunk := (cChunk{}); !l.hasEnded() && l.cursor.claim(&chunk); {
		if err := l.ctx.Err(); err != nil {
			return err
		}
		l.body(chunk.bounds())
	}
	return nil
}

// Map returns fn of each element, in order. The first error or panic cancels the context that fn
// gets, keeps further elements from starting, and is returned with a nil slice.
func Map[In, Out any](
	ctx context.Context, ex Executor, in []In, fn func(context.Context, In) (Out, error),
) ([]Out, error) {
	e, err := coreOf(ctx, ex, fn != nil, "fn")
	if err != nil {
		return nil, err
	}
	fnCtx, cancel := e.withCancel(ctx)
	defer cancel(nil)
	// Not fnCtx, which a Shutdown ends too: that must not cut a started loop short.
	loopCtx, fail := withCancel(ctx)
	defer fail(nil)
	failed := &results{ex: e, waiters: 1}
	defer failed.endWait()

	out := make([]Out, len(in))
	mapRange := func(lo, hi int) (err error) {
		for i := lo; i < hi && err == nil; i++ {
			if err = loopCtx.Err(); err == nil {
				out[i], err = fn(fnCtx, in[i])
			}
		}
		return err
	}
	err = For(loopCtx, e, len(in), func(lo, hi int) {
		err := ErrGoexit
		defer func() {
			if err == nil {
				return
			}
			err = failed.add(err)
			fail(err)
			cancel(err)
		}()
		err = protect(func() error { return mapRange(lo, hi) })
	})
	if err = cmp.Or(failed.take(), err); err != nil {
		return nil, err
	}
	return out, nil
}

// minLeaves is enough to keep a large machine busy. Beyond its square, a reduction has as many
// leaves as each has indices, so that neither merges nor the wait for a cancellation grow with n.
const minLeaves = 128

// Reduce merges leaf's results for ranges that cover [0, n), keeping their order. The ranges and
// the shape of the merge depend on n alone, so a floating-point sum is the same at any
// parallelism. With n 0 it returns the zero value. It notices the end of ctx between ranges.
func Reduce[T any](
	ctx context.Context, ex Executor, n int, leaf func(lo, hi int) T, merge func(a, b T) T,
) (T, error) {
	var zero T
	e, err := checkLoop(ctx, ex, n, leaf != nil && merge != nil, "leaf or merge")
	if err != nil || n == 0 {
		return zero, err
	}
	parts := make([]T, min(n, max(minLeaves, int(math.Sqrt(float64(n))))))
	size, longer := n/len(parts), n%len(parts)
	start := func(part int) int { return part*size + min(part, longer) }
	err = e.Do(ctx, func() error {
		err := For(ctx, e, len(parts), func(lo, hi int) {
			for i := lo; i < hi; i++ {
				parts[i] = leaf(start(i), start(i+1))
			}
		})
		// Each round merges neighbours, halving the parts that are left.
		for step := 1; err == nil && step < len(parts); step *= 2 {
			err = For(ctx, e, (len(parts)+step-1)/(2*step), func(lo, hi int) {
				for i := 2 * step * lo; i < 2*step*hi; i += 2 * step {
					parts[i], parts[i+step] = merge(parts[i], parts[i+step]), zero
				}
			})
		}
		return err
	})
	if err != nil {
		return zero, err
	}
	return parts[0], nil
}
