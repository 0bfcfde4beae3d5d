//go:build cgo

package tpool

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/tpool/tpool/internal/race"
)

const windowPerPermit = 4

// Stream returns fn of each item of in, computed in parallel on ex and yielded in input order. At most window
// items are between being read and being yielded, so the input may be endless; 0 means four for each task
// that ex can run at once. If fn mostly waits, in Blocking, make the window as large as the number of waits
// that may overlap.
//
// The input and the body of the loop run on the consumer's goroutine, and results that are ready are yielded
// before each read. Like any submitter, the consumer waits while the queue of ex is full. In a task,
// and on an AnyThread pool, the consumer may call fn itself, but only for the item that is next;
// a Goexit there ends the consumer too.
//
// The first error in input order is yielded last: fn's, a *PanicError, ErrGoexit, ErrClosed or ctx's. A later
// item's error does not disturb the items before it. However the loop ends, it cancels the context that fn
// got, starts no more items, and waits for those that run.
func Stream[In, Out any](
	ctx context.Context, ex Executor, in iter.Seq[In], window int, fn func(context.Context, In) (Out, error),
) iter.Seq2[Out, error] {
	if in == nil {
		return Pipe(ctx, ex, nil, window, fn)
	}
	return Pipe(ctx, ex, func(yield func(In, error) bool) {
		in(func(value In) bool { return yield(value, nil) })
	}, window, fn)
}

// Pipe is [Stream] for an input that can fail, such as an earlier Stream or Pipe. An error of the input ends
// it, and is yielded after the results of the items before. The stages of a pipeline may have different
// executors and windows, and none runs further ahead of the next than its window.
func Pipe[In, Out any](
	ctx context.Context, ex Executor, in iter.Seq2[In, error], window int, fn func(context.Context, In) (Out, error),
) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) {
		e, err := coreOf(ctx, ex, in != nil && fn != nil, "in or fn")
		if err = cmp.Or(checkRange("window", window, 0, math.MaxInt), err); err == nil {
			s := &stream[In, Out]{ex: e, fn: fn, yield: yield}
			err = s.run(ctx, in, window)
		}
		if err != nil {
			yield(*new(Out), err)
		}
	}
}

// An item is one value on its way through a stream.
type item[In, Out any] struct {
	state atomic.Int32
	in    In
	out   Out
	err   error
	next  *item[In, Out] // in the consumer's lists
}

const (
	itemUnfinished = iota
	itemAwaited    // so whoever finishes it signals the group
	itemFinished
)

// A stream is one run of a Pipe. Its items are not tasks themselves, for the consumer would pay for submitting
// each. Instead, while any is unstarted there is one invitation: a job of the group that starts an item, after
// it has submitted the next invitation. So the executor still decides when and where each item runs.
type stream[In, Out any] struct {
	ex         *executor
	fn         func(context.Context, In) (Out, error)
	ctx        context.Context // for fn
	group      cGroup
	invitation handle
	failed     atomic.Bool // an item has, so no more are read

	_         [64]byte
	mu        sync.Mutex
	unstarted []*item[In, Out]
	invited   bool
	// While the consumer runs the oldest items itself, workers keep out of its way by taking the newest. Between
	// two of its items only as many do so as did beside the last, so the slot that it frees goes to the oldest.
	consumerRuns atomic.Bool
	ahead        atomic.Int32
	mostAhead    int32

	_                    [64]byte // what follows is the consumer's
	yield                func(Out, error) bool
	oldest, newest, free *item[In, Out]
	length               int
	ctxHadEnded          bool
	runOldest            func() error
	inputErr             error // until it is next to be yielded
}

// errLeft ends a stream whose consumer has left the loop.
var errLeft = errors.New("tpool: the loop was left")

// run returns the error that is still to be yielded.
func (s *stream[In, Out]) run(ctx context.Context, in iter.Seq2[In, error], window int) (err error) {
	if s.group = s.ex.cNewGroup(true); s.group == nil {
		return errorOf(syscall.ENOMEM)
	}
	width := s.ex.cWidth()
	fnCtx, cancel := s.ex.withCancel(ctx)
	s.ctx = fnCtx
	s.runOldest = func() error {
		if s.take(s.oldest, width > 1) { // a serial executor keeps its order
			s.runItem(s.oldest)
			s.consumerRuns.Store(false)
		}
		return nil
	}
	s.invitation = tasks.Put(invitation[In, Out]{s})
	err = errLeft // in case of a panic or a Goexit
	defer func() {
		cancel(nil)
		err = s.stop(err)
	}()
	return s.yieldAll(ctx, in, cmp.Or(window, windowPerPermit*width))
}

func (s *stream[In, Out]) yieldAll(ctx context.Context, in iter.Seq2[In, error], window int) error {
	inputErr, err := s.read(ctx, in, window)
	s.inputErr = inputErr
	for err == nil && s.oldest != nil {
		err = s.yieldOldest(ctx)
	}
	if err == nil {
		s.inputErr = nil
	}
	if err == nil && inputErr == nil && s.ctxHadEnded {
		return ctx.Err()
	}
	return cmp.Or(err, inputErr)
}

// read returns why it read no further, which comes after the items in the window; or what ends the stream now.
func (s *stream[In, Out]) read(ctx context.Context, in iter.Seq2[In, error], window int) (inputErr, err error) {
	count := 0
	for value, readErr := range in {
		// One invitation leads to the next from inside, so an endless stream could keep a Close waiting for ever.
		if count++; readErr == nil && count%window == 0 && s.ex.cIsRefused() {
			return ErrClosed, nil
		}
		if inputErr = cmp.Or(readErr, ctx.Err()); inputErr != nil {
			return inputErr, nil
		}
		if inputErr = s.add(ctx, value); inputErr != nil {
			return inputErr, nil
		}
		for s.oldest != nil && (s.length == window || s.oldest.state.Load() == itemFinished || s.failed.Load()) {
			if err := s.yieldOldest(ctx); err != nil {
				return nil, err
			}
		}
		if ctx.Err() != nil {
			return ctx.Err(), nil
		}
	}
	return nil, nil
}

func (s *stream[In, Out]) add(ctx context.Context, value In) error {
	it := s.free
	if it == nil {
		it = new(item[In, Out])
	}
	s.free, it.next, it.in = it.next, nil, value
	if s.length++; s.oldest == nil {
		s.oldest = it
	} else {
		s.newest.next = it
	}
	s.newest = it
	s.mu.Lock()
	s.unstarted = append(s.unstarted, it)
	return s.inviteUnlock(ctx)
}

// inviteUnlock submits an invitation, if one is needed.
func (s *stream[In, Out]) inviteUnlock(ctx context.Context) error {
	needed := !s.invited && len(s.unstarted) > 0
	s.invited = s.invited || needed
	s.mu.Unlock()
	if !needed {
		return nil
	}
	err := s.ex.submit(ctx, s.group, s.invitation, true)
	if err != nil {
		s.abandonUnstarted(err)
	}
	return err
}

// abandonUnstarted fails the items that a refused or cancelled invitation was for.
func (s *stream[In, Out]) abandonUnstarted(err error) {
	s.mu.Lock()
	abandoned := s.unstarted
	s.unstarted, s.invited = nil, false
	s.mu.Unlock()
	for _, it := range abandoned {
		s.finishItem(it, err)
	}
}

// take starts the oldest item for the consumer, unless a worker has.
func (s *stream[In, Out]) take(oldest *item[In, Out], othersGoAhead bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := len(s.unstarted) > 0 && s.unstarted[0] == oldest
	s.mostAhead = 0
	if taken {
		s.unstarted, s.mostAhead = s.unstarted[1:], s.ahead.Load()
		s.consumerRuns.Store(othersGoAhead)
	} else if othersGoAhead && oldest.state.Load() != itemFinished {
		s.mostAhead = max(s.ahead.Load(), 1) // its worker has a slot beside the consumer's
	}
	return taken
}

func (s *stream[In, Out]) yieldOldest(ctx context.Context) error {
	it := s.oldest
	if err := s.await(ctx, it); err != nil {
		return err
	}
	out, err := it.out, it.err
	s.oldest, s.length = it.next, s.length-1
	*it = item[In, Out]{next: s.free}
	s.free, s.ctxHadEnded = it, ctx.Err() != nil
	if err == nil && !s.yield(out, nil) {
		return errLeft
	}
	return waitersError(ctx, err)
}

// await runs no item but the oldest: a later one may be waiting for the consumer to leave the loop.
func (s *stream[In, Out]) await(ctx context.Context, oldest *item[In, Out]) error {
	for oldest.state.Load() != itemFinished {
		next := request{target: targetSignal, group: s.group, hasDeadline: hasDeadline(ctx)}
		if err := s.ex.call(ctx, targetInlineCall, s.runOldest); errors.Is(err, ErrInit) {
			return err
		} else if errors.Is(err, ErrFull) {
			next.target = targetSignalOrSlot
			s.take(nil, false)
		}
		if !oldest.isAwaited() {
			break
		}
		if err := s.ex.await(ctx, next); errors.Is(err, ErrDeadlock) {
			return err
		}
		if ctx.Err() != nil {
			if s.take(oldest, false) {
				s.finishItem(oldest, errNotStarted)
				return ctx.Err()
			}
			return s.awaitEnd(oldest)
		}
	}
	return nil
}

// isAwaited asks for a signal at the item's end, unless that has come.
func (it *item[In, Out]) isAwaited() bool {
	return it.state.CompareAndSwap(itemUnfinished, itemAwaited) || it.state.Load() == itemAwaited
}

// awaitEnd waits for an item that has started. In a cycle it is the item's wait that fails, if it can.
func (s *stream[In, Out]) awaitEnd(it *item[In, Out]) error {
	for it.isAwaited() {
		err := s.ex.await(context.Background(), request{target: targetSignal, group: s.group})
		if cannotWait(err) {
			return err
		}
	}
	return nil
}

func cannotWait(err error) bool { return errors.Is(err, ErrDeadlock) || errors.Is(err, ErrInit) }

func (s *stream[In, Out]) runItem(it *item[In, Out]) {
	err := ErrGoexit
	defer func() {
		if value := recover(); value != nil {
			err = panicError(value)
		}
		s.finishItem(it, err)
	}()
	if s.ctx.Err() != nil {
		err = errNotStarted
	} else {
		it.out, err = s.fn(s.ctx, it.in)
	}
}

func (s *stream[In, Out]) finishItem(it *item[In, Out], err error) {
	if it.err = err; err != nil {
		s.failed.Store(true)
	}
	if it.state.Swap(itemFinished) == itemAwaited {
		cSignalGroup(s.group)
	}
}

// stop waits for the items that run, and returns err with their panics. If nobody is to get those, it reports them.
func (s *stream[In, Out]) stop(err error) error {
	s.ex.cCancelGroup(s.group)
	s.abandonUnstarted(errNotStarted)
	var waitErr error
	for it := s.oldest; it != nil && waitErr == nil; it = it.next {
		waitErr = s.awaitEnd(it)
	}
	if waitErr == nil {
		waitErr = s.ex.await(context.Background(), request{target: targetGroup, group: s.group})
	}
	if cannotWait(waitErr) {
		go func() { _ = s.stop(errLeft) }() // a goroutine is in no cycle, nor in initialization
		if err == errLeft {                 //nolint:errorlint // never wrapped
			return nil
		}
		return cmp.Or(err, waitErr)
	}
	race.Acquire(s)
	cDropGroup(s.group)
	tasks.Take(s.invitation)
	all := failures{err}
	for it := s.oldest; it != nil; it = it.next {
		all.add(it.err)
	}
	all.add(s.inputErr)
	if err == errLeft { //nolint:errorlint // never wrapped
		s.ex.threads.reportUnheard(panicsIn(all.err()))
		return nil
	}
	return all.err()
}

// An invitation is the task of all of a stream's jobs.
type invitation[In, Out any] struct{ *stream[In, Out] }

func (s invitation[In, Out]) run() error {
	s.mu.Lock()
	var it *item[In, Out]
	if last := len(s.unstarted) - 1; last >= 0 && (s.consumerRuns.Load() || s.ahead.Load() < s.mostAhead) {
		it, s.unstarted = s.unstarted[last], s.unstarted[:last]
		s.mostAhead = max(s.mostAhead, s.ahead.Add(1))
		defer s.ahead.Add(-1)
	} else if last >= 0 {
		it, s.unstarted = s.unstarted[0], s.unstarted[1:]
	}
	s.invited = false
	_ = s.inviteUnlock(context.Background()) // the items have the error
	if it == nil {
		return nil
	}
	return s.ex.runLabelled(s.ctx, func() error { s.runItem(it); return nil })
}

func (s invitation[In, Out]) finish(_ handle, err error) {
	if err == errNotStarted { //nolint:errorlint // never wrapped
		s.abandonUnstarted(err)
	}
	race.ReleaseMerge(s.stream)
}
