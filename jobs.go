//go:build cgo

package tpool

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/tpool/tpool/internal/goruntime"
)

// jobs is the Go side of a C group: the tasks behind a future, a group or a broadcast. A task that
// waits for them does so in C, which may give it some to run inline; a goroutine waits on a channel.
type jobs struct {
	ex  *executor
	ctx context.Context // if not nil, its end cancels the jobs that have not started

	mu       sync.Mutex
	group    cGroup // exists only while pending or holds is above zero, so it needs no finalizer
	pending  int
	holds    int
	failures failures
	unheard  []*PanicError // among them, that no waiter has taken and that are not held yet
	held     *heldPanics
	done     chan struct{} // made on demand; closed and forgotten when pending reaches zero
	unwatch  func() bool
}

// add submits t as one more job.
func (j *jobs) add(ctx context.Context, t task, ofMany, wait bool) (err error) {
	j.mu.Lock()
	j.pending++
	group := j.groupLocked(ofMany)
	j.mu.Unlock()

	h := tasks.put(t)
	try := func() syscall.Errno { return j.ex.cGroupSubmit(group, h) }
	switch {
	case group == nil:
		err = errorOf(syscall.ENOMEM)
	case wait:
		err = j.ex.withRoom(ctx, try)
	default:
		err = errorOf(try())
	}
	if err != nil {
		t.finish(h, err)
	}
	return err
}

func (j *jobs) groupLocked(ofMany bool) cGroup {
	if j.group == nil {
		j.group = j.ex.cGroup(ofMany)
	}
	return j.group
}

func (j *jobs) dropUnusedGroup() {
	if j.pending == 0 && j.holds == 0 && j.group != nil {
		cGroupDrop(j.group)
		j.group = nil
	}
}

// fail records err, unless an error came before it, and returns the first.
func (j *jobs) fail(err error) error {
	err = waitersError(j.ctx, err)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.failures.add(err)
	j.unheard = append(j.unheard, panicsIn(err)...)
	j.holdUnheard()
	return j.failures[0]
}

// holdUnheard keeps the panics for a report at collection or Close, unless a waiter may be about to take them.
func (j *jobs) holdUnheard() {
	if j.unheard == nil || j.holds > 0 {
		return
	}
	if j.held == nil {
		j.held = &heldPanics{ex: j.ex}
		runtime.AddCleanup(j, func(h *heldPanics) { go h.report() }, j.held)
	}
	j.held.add(j.unheard)
	j.unheard = nil
}

func (j *jobs) finishOne(err error) ending {
	if err != nil {
		_ = j.fail(err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.pending--; j.pending > 0 {
		return 0
	}
	j.dropUnusedGroup()
	if j.unwatch != nil {
		j.unwatch()
	}
	if j.done == nil {
		return 0
	}
	close(j.done)
	j.done = nil
	return wokeGoroutine
}

// hold returns the C group, which stays until release; or nil if no job is pending.
func (j *jobs) hold() cGroup {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.holds++
	if j.pending == 0 {
		return nil
	}
	return j.group
}

func (j *jobs) holdOrCreate(ofMany bool) cGroup {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.holds++
	return j.groupLocked(ofMany)
}

func (j *jobs) release() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.holds--
	j.holdUnheard()
	j.dropUnusedGroup()
}

func (j *jobs) cancel() {
	if group := j.hold(); group != nil {
		j.ex.cGroupCancel(group)
	}
	j.release()
}

// watch makes the end of j.ctx cancel the jobs at once. That costs allocations, so it waits until
// someone could tell; until then a job notices by itself as it starts.
func (j *jobs) watch() {
	if j.ctx == nil || j.ctx.Done() == nil {
		return
	}
	if j.ctx.Err() != nil {
		j.cancel()
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.pending > 0 && j.unwatch == nil {
		j.unwatch = context.AfterFunc(j.ctx, j.cancel)
	}
}

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (j *jobs) doneChannel() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.pending == 0 {
		return closedChannel
	}
	if j.done == nil {
		j.done = newChannel(0)
	}
	return j.done
}

// takeError returns the jobs' error, whose panics have thereby reached a waiter.
func (j *jobs) takeError() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.unheard = nil; j.held != nil {
		j.held.take()
	}
	return j.failures.err()
}

// wait returns the jobs' error once they are over, or else why it stopped waiting.
func (j *jobs) wait(ctx context.Context) (over bool, err error) {
	group := j.hold()
	defer j.release()
	if err := j.finished(ctx, group); err != nil {
		return false, err
	}
	return true, j.takeError()
}

// alwaysInterrupted turns a wait in C into one that returns where it would sleep.
var alwaysInterrupted uint32 = 1

// finished waits until no job is pending or ctx ends.
func (j *jobs) finished(ctx context.Context, group cGroup) error {
	if group == nil {
		return nil
	}
	if goruntime.InInit() {
		return ErrInit
	}
	var how awaitFlags
	if ctx.Done() != nil {
		how = mayGiveUp
	}
	var interrupted *uint32
	if ctx.Done() != nil || (j.ctx != nil && j.ctx.Done() != nil) {
		interrupted = &alwaysInterrupted
	}
	result := j.help(group, how|firstStep, interrupted)
	if result == syscall.EXDEV {
		return j.park(ctx)
	}
	if result != syscall.EINTR {
		return errorOf(result)
	}

	return j.sleepWatching(ctx, group, how)
}

// sleepWatching is the rest of a task's wait, when a context may cut it short.
func (j *jobs) sleepWatching(ctx context.Context, group cGroup, how awaitFlags) error {
	j.watch()
	interrupted := new(uint32)
	defer context.AfterFunc(ctx, func() {
		atomic.StoreUint32(interrupted, 1)
		if group := j.hold(); group != nil {
			cGroupInterrupt(group)
		}
		j.release()
	})()
	if j.help(group, how, interrupted) != 0 {
		return ctx.Err()
	}
	return nil
}

// help is a task's wait in C. It runs the jobs that C gives it.
func (j *jobs) help(group cGroup, how awaitFlags, interrupted *uint32) syscall.Errno {
	exiting := true
	defer func() {
		if exiting { // a job's runtime.Goexit ends this task too, but only after the other jobs
			_ = j.help(group, 0, nil)
		}
	}()
	for ; ; how &^= firstStep {
		h, result := j.ex.cGroupAwait(group, how, interrupted)
		if result != syscall.EINPROGRESS {
			exiting = false
			return result
		}
		executeInline(h)
	}
}

// park is a goroutine's wait.
func (j *jobs) park(ctx context.Context) error {
	var cancelled <-chan struct{}
	if j.ctx != nil {
		cancelled = j.ctx.Done()
	}
	for done := j.doneChannel(); ; {
		select {
		case <-done:
			return nil
		case <-cancelled:
			j.cancel()
			cancelled = nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
