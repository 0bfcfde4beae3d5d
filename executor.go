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
	// fn runs: ctx cancels it only before the start.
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

	stopped context.Context // ends when a Shutdown here or above expires
	stop    context.CancelFunc
	merged  *sync.Map // see mergedWith

	serial    atomic.Bool // a view with one in-flight slot; for the race detector only
	raceEnded byte        // an address for the race detector
}

func (e *executor) core() *executor { return e }

func (e *executor) Go(fn func()) error { return e.submit(context.Background(), fn, true) }

func (e *executor) TryGo(fn func()) error { return e.submit(context.Background(), fn, false) }

func (e *executor) GoContext(ctx context.Context, fn func()) error {
	if err := contextError(ctx); err != nil {
		return err
	}
	if fn == nil || !goruntime.HasLabels(ctx) {
		return e.submit(ctx, fn, true)
	}
	return e.submit(ctx, func() {
		defer goruntime.SetLabels(goruntime.AdoptLabels(ctx))
		fn()
	}, true)
}

func (e *executor) submit(ctx context.Context, fn func(), wait bool) error {
	if fn == nil {
		return errNil("fn")
	}
	h := tasks.put(e.plainTask(fn))
	result := e.cSubmit(h)
	if result == 0 {
		return nil
	}
	err := errorOf(result)
	if wait && result == syscall.EAGAIN {
		err = e.whenRoom(ctx, func() syscall.Errno { return e.cSubmit(h) })
	}
	if err != nil {
		tasks.take(h)
	}
	return err
}

// withRoom calls try until it does not find the queue full.
func (e *executor) withRoom(ctx context.Context, try func() syscall.Errno) error {
	if result := try(); result != syscall.EAGAIN {
		return errorOf(result)
	}
	return e.whenRoom(ctx, try)
}

// whenRoom is withRoom after a first try. Every wake is followed by a try, as it stands for a free
// place that no other waiter has been told of.
func (e *executor) whenRoom(ctx context.Context, try func() syscall.Errno) error {
	for event := eventMuchRoom; ; event = eventRoom {
		// Places may have freed unannounced during the wait for many, so a deadline still gets its try.
		err := e.await(ctx, event)
		if err != nil && (event == eventRoom || !errors.Is(err, context.DeadlineExceeded)) {
			return err
		}
		if result := try(); result != syscall.EAGAIN {
			return errorOf(result)
		}
	}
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
			handles = append(handles, tasks.put(e.plainTask(fn)))
		}
		if len(handles) == 0 {
			return accepted, errNil(fmt.Sprintf("fns[%d]", accepted))
		}
		err = e.withRoom(context.Background(), func() syscall.Errno {
			n, result := e.cSubmitBatch(handles)
			accepted, handles = accepted+n, handles[n:]
			return result
		})
		for _, refused := range handles {
			tasks.take(refused)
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
	return e.withRoom(context.Background(), func() syscall.Errno { return e.cSubmitNative(fn, arg) })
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
