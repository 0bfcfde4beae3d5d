//go:build cgo

package tpool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/tpool/tpool/internal/goruntime"
	"github.com/tpool/tpool/internal/race"
)

// An Executor runs tasks: it is a [*Pool], a [*View] or a [*Lane]. Its methods are safe for
// concurrent use.
//
// A submit is inside when it comes from a task of the same pool, views included, or of the same
// lane. Inside submits never wait and are never refused as full. An outside submit that waits for
// room is parked in Go and holds no thread; in a task of another executor it is a blocking section.
//
// A task is refused with an error, or runs once, or is cancelled by Shutdown before it starts.
// Tasks from the Go methods have no waiter: their panic goes to OnPanic, or ends the program.
type Executor interface {
	// Go submits fn, waiting for room.
	Go(fn func()) error
	// GoContext is Go that gives up when ctx ends. fn carries ctx's pprof labels.
	GoContext(ctx context.Context, fn func()) error
	// TryGo is Go that returns ErrFull rather than wait.
	TryGo(fn func()) error
	// GoBatch submits fns, waiting for room as needed. It accepts a prefix, all if err is nil.
	GoBatch(fns []func()) (accepted int, err error)
	// GoNative submits a C function, void (*fn)(void *), for which no Go code runs. arg must be C
	// memory or pinned, as C keeps it after the call; other Go memory is refused. A cgo call inside Do
	// is simpler and safe with Go memory.
	GoNative(fn, arg unsafe.Pointer) error
	// Do runs fn as a task and returns its error, a *PanicError or ErrGoexit. It never returns while
	// fn runs: ctx cancels it only before the start. On an AnyThread pool an outside caller runs fn
	// itself, and waits its turn for that without a thread.
	Do(ctx context.Context, fn func() error) error

	// Wait waits until nothing is queued or running here or in the views below. It reports no
	// task's failure.
	Wait() error
	// Close refuses outside submits, lets accepted tasks and their inside submits finish, and joins
	// the threads. A view drains only itself and the views below. Close may be repeated, and waits
	// each time.
	Close() error
	// Shutdown is Close until ctx ends. Then it cancels what has not started and the contexts of what
	// runs, and returns ctx's error; a later Close waits for the rest. Started joins and loops finish.
	Shutdown(ctx context.Context) error

	// Current reports whether the caller is a task of this executor or of a view below it.
	Current() bool
	// Native returns the tpool_t pointer. It is valid while the executor is reachable from Go; C
	// code that needs it longer calls tpool_retain.
	Native() unsafe.Pointer
	// Stats returns the figures of this executor and the views below it.
	Stats() Stats
	// Dump writes, for people to read, each thread of the pool or lane: its state, what it holds or
	// waits for, and for how long.
	Dump(w io.Writer) error
	// StartTimeline starts recording the last maxEvents events of the pool or lane; 0 means 65536.
	StartTimeline(maxEvents int) error
	// StopTimeline stops recording and writes trace-event JSON, which Perfetto opens.
	StopTimeline(w io.Writer) error

	core() *executor
}

// executor implements Executor for all three kinds.
type executor struct {
	c       cExecutor // released when this is collected
	parent  *executor // of a view
	threads *threads

	stopped    context.Context // ends when a Shutdown here or above expires
	stop       context.CancelFunc
	neverStops bool      // the default pool
	merged     *sync.Map // see mergedWith

	serial    atomic.Bool // a view with one in-flight slot; for the race detector only
	raceEnded byte        // an address for the race detector
}

func (e *executor) core() *executor { return e }

func (e *executor) Go(fn func()) error { return e.submitPlain(context.Background(), fn, true) }

func (e *executor) TryGo(fn func()) error { return e.submitPlain(context.Background(), fn, false) }

func (e *executor) GoContext(ctx context.Context, fn func()) error {
	if err := contextError(ctx); err != nil {
		return err
	}
	if fn == nil || !goruntime.HasLabels(ctx) {
		return e.submitPlain(ctx, fn, true)
	}
	return e.submitPlain(ctx, func() {
		defer goruntime.SetLabels(goruntime.AdoptLabels(ctx))
		fn()
	}, true)
}

func (e *executor) submitPlain(ctx context.Context, fn func(), wait bool) error {
	if fn == nil {
		return errNil("fn")
	}
	h := tasks.Put(e.plainTask(fn))
	err := e.submit(ctx, nil, h, wait)
	if err != nil {
		tasks.Take(h)
	}
	return err
}

// submit submits a task, as a job of group unless that is nil.
func (e *executor) submit(ctx context.Context, group cGroup, h handle, wait bool) error {
	result := e.cSubmit(group, h)
	if wait && result == syscall.EAGAIN {
		return e.whenRoom(ctx, request{group: group, task: h})
	}
	return errorOf(result)
}

func (e *executor) whenRoom(ctx context.Context, r request) error {
	r.target = targetRoom
	return e.await(ctx, r)
}

// batchHandles is how many tasks of a batch cross to C at once.
const batchHandles = 512

var handleBuffers = sync.Pool{New: func() any { return new([batchHandles]handle) }}

func (e *executor) GoBatch(fns []func()) (accepted int, err error) {
	buffer := handleBuffers.Get().(*[batchHandles]handle)
	defer handleBuffers.Put(buffer)
	for err == nil && accepted < len(fns) {
		handles := buffer[:0]
		for _, fn := range fns[accepted:min(accepted+batchHandles, len(fns))] {
			if fn == nil {
				break
			}
			handles = append(handles, tasks.Put(e.plainTask(fn)))
		}
		if len(handles) == 0 {
			return accepted, errNil(fmt.Sprintf("fns[%d]", accepted))
		}
		for err == nil && len(handles) > 0 {
			n, result := e.cSubmitBatch(handles)
			if err = errorOf(result); result == syscall.EAGAIN {
				if err = e.whenRoom(context.Background(), request{task: handles[n]}); err == nil {
					n++
				}
			}
			accepted, handles = accepted+n, handles[n:]
		}
		for _, refused := range handles {
			tasks.Take(refused)
		}
	}
	return accepted, err
}

func (e *executor) GoNative(fn, arg unsafe.Pointer) error {
	if fn == nil {
		return errNil("fn")
	}
	if isUnpinnedGoMemory(arg) {
		return errors.New("tpool: arg points to Go memory, which C may not keep; use C memory, or a cgo call inside Do")
	}
	e.threads.sleeping.shareWithC()
	result := e.cSubmitNative(fn, arg)
	if result == syscall.EAGAIN {
		return e.whenRoom(context.Background(), request{native: fn, task: handle(uintptr(arg))})
	}
	return errorOf(result)
}

// A call is the task of a Do. Each waiter has one, with a handle, for life.
type call struct {
	ex  *executor
	ctx context.Context
	fn  func() error
	err error
}

func (c *call) run() error {
	race.Acquire(c)
	return c.ex.runWith(c.ctx, c.fn)
}

func (c *call) finish(_ handle, err error) {
	race.Acquire(c)
	if err != nil { // or the cache line can stay with the caller
		c.err = err
	}
	race.Release(c)
}

func (e *executor) Do(ctx context.Context, fn func() error) error {
	if _, err := coreOf(ctx, e, fn != nil, "fn"); err != nil {
		return err
	}
	if goruntime.InInit() {
		return ErrInit
	}
	w := waiters.Get().(*waiter)
	*w.call = call{ex: e, ctx: ctx, fn: fn}
	race.Release(w.call)
	defer func() {
		*w.call = call{}
		waiters.Put(w)
	}()
	result := w.wait(e, request{target: targetCall, task: w.callHandle, hasDeadline: hasDeadline(ctx)}, ctx.Done(), nil)
	race.Acquire(w.call)
	switch {
	case result == syscall.EDEADLK:
		return ErrDeadlock
	case w.call.err != nil:
		return waitersError(ctx, w.call.err)
	case result == errInterrupted, result == syscall.ECANCELED: // a cancelled turn has no task to record why
		return ctx.Err()
	default:
		return errorOf(result)
	}
}

func (e *executor) Wait() error {
	defer race.Acquire(&e.raceEnded)
	return e.await(context.Background(), request{target: targetIdle})
}

func (e *executor) Close() error { return e.Shutdown(context.Background()) }

func (e *executor) Shutdown(ctx context.Context) error {
	if ctx == nil {
		return errNil("ctx")
	}
	race.ReleaseMerge(&e.threads.raceClosing)
	if err := e.await(ctx, request{target: targetClosed}); err != nil {
		// C has emptied the queue first: a task that its context ends would make way for one that must not start.
		if errors.Is(err, ctx.Err()) {
			e.stop()
		}
		return err
	}
	race.Acquire(&e.raceEnded)
	if e.parent == nil {
		e.threads.forget()
	}
	e.reportHeldPanics()
	return nil
}

func (e *executor) Current() bool { return e.cCurrent() }

func (e *executor) Native() unsafe.Pointer {
	e.threads.sleeping.shareWithC()
	return unsafe.Pointer(e.c)
}

// coreOf checks the arguments that the generic entry points share.
func coreOf(ctx context.Context, ex Executor, hasFunc bool, funcName string) (*executor, error) {
	switch {
	case ex == nil:
		return nil, errNil("ex")
	case !hasFunc:
		return nil, errNil(funcName)
	default:
		return ex.core(), contextError(ctx)
	}
}
