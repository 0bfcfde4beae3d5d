package tpool

/*
#cgo CFLAGS: -I${SRCDIR}/csrc
#cgo race CFLAGS: -DTPOOL_GO_RACE

#cgo noescape tpool_stats_sized
#cgo nocallback tpool_stats_sized
#cgo noescape tpool_go_check
#cgo nocallback tpool_go_check

#include <errno.h>
#include <stdlib.h>
#include "host/seam.h"

typedef struct { int result; char *text; size_t size; } tpool_go_report_t;
tpool_go_report_t tpool_go_report(tpool_t *executor, bool timeline);
extern const tp_driver_t tpool_go_driver;
int tpool_go_crossings(int change);
int tpool_go_call_on_new_thread(uintptr_t fn);
void tpool_go_check(void *holder);

// cgo checks each pointer that it passes, at a tenth of the cost of a call. So the frequent calls take C's as integers.
static inline int submit(uintptr_t executor, uintptr_t group, uintptr_t task, bool will_wait) {
	return tp_host_submit((tpool_t *)executor, (tpool_group_t *)group, task, will_wait);
}
static inline tp_step_t next_step(bool was_cancelled, uintptr_t streak) {
	return tp_host_next(was_cancelled, (tp_streak_t *)streak);
}
static inline tp_step_t begin_wait(uintptr_t wait, uintptr_t executor, uintptr_t group, tp_host_request_t request) {
	return tp_host_wait((tp_host_wait_t *)wait, (tpool_t *)executor, (tpool_group_t *)group, request);
}
static inline tp_step_t resume_wait(uintptr_t wait, unsigned news) {
	return tp_host_wait_on((tp_host_wait_t *)wait, news);
}
static inline enum tp_fork fork_in(uintptr_t executor, uintptr_t task) {
	return tp_host_fork((tpool_t *)executor, task);
}
static inline void enter_loop(uintptr_t loop, uintptr_t claim, bool invited) {
	tp_host_loop_enter((tp_loop_t *)loop, (tp_host_claim_t *)claim, invited);
}
static inline void claim_range(uintptr_t loop, uintptr_t claim) {
	tp_host_loop_claim((tp_loop_t *)loop, (tp_host_claim_t *)claim);
}
*/
import "C"

import (
	"errors"
	"runtime"
	"runtime/cgo"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	_ "github.com/tpool/tpool/csrc" // the C core
	"github.com/tpool/tpool/internal/goruntime"
	"github.com/tpool/tpool/internal/race"
)

// Only this file crosses to C, and it decides nothing; csrc/host/seam.h documents the calls.
// Each crossing is hidden from the race detector (see internal/race).

type (
	cExecutor = *C.tpool_t
	cGroup    = *C.tpool_group_t
	cBlocker  = *C.tp_host_blocker_t
	cFork     = C.enum_tp_fork
	news      = C.uint
	target    = C.enum_tp_target
	step      = C.tp_step_t
	cWait     struct{ c *C.tp_host_wait_t }
	cSequel   = C.tp_host_sequel_t
	cStreak   struct{ c *C.tp_streak_t }
	cLoop     struct{ c *C.tp_loop_t }
	cRunner   struct{ c *C.tp_host_claim_t }
)

const (
	maxParallelism    = C.TPOOL_MAX_PARALLELISM
	maxThreads        = C.TPOOL_MAX_THREADS
	maxQueueSize      = C.TPOOL_MAX_QUEUE_SIZE
	minStackSize      = C.TPOOL_MIN_STACK_SIZE
	maxStackSize      = C.TPOOL_MAX_STACK_SIZE
	maxViewDepth      = C.TPOOL_MAX_VIEW_DEPTH
	maxPriority       = C.TPOOL_MAX_PRIORITY
	maxWeight         = C.TPOOL_MAX_WEIGHT
	maxCPUs           = C.TPOOL_MAX_CPUS
	maxTimelineEvents = C.TPOOL_MAX_TIMELINE_EVENTS
	histogramBuckets  = C.TPOOL_HISTOGRAM_BUCKETS

	latchOnFutex = C.TP_LATCH_ON_FUTEX
	latchParked  = C.TP_LATCH_PARKED

	stepRun       = C.TP_RUN
	stepEventLoop = C.TP_EVENT_LOOP
	stepPark      = C.TP_PARK

	wasCancelled news = C.TP_WAS_CANCELLED
	wasWoken     news = C.TP_WAS_WOKEN
	giveUp       news = C.TP_GIVE_UP

	targetRoom         = C.TP_ROOM
	targetGroup        = C.TP_GROUP
	targetSignal       = C.TP_SIGNAL
	targetSignalOrSlot = C.TP_SIGNAL_OR_SLOT
	targetInlineCall   = C.TP_INLINE_CALL
	targetCall         = C.TP_CALL
	targetBroadcast    = C.TP_BROADCAST
	targetThief        = C.TP_THIEF
	targetIdle         = C.TP_IDLE
	targetClosed       = C.TP_CLOSED
	targetStarted      = C.TP_STARTED

	forked        cFork = C.TP_FORKED
	forkElsewhere cFork = C.TP_ELSEWHERE
)

// Under the race detector, a thread-local in C tells a callback whether its thread is in a crossing.
func beginCrossing() {
	if race.Enabled {
		race.Hide()
		runtime.LockOSThread()
		C.tpool_go_crossings(1)
	}
}

func endCrossing() {
	if race.Enabled {
		C.tpool_go_crossings(-1)
		runtime.UnlockOSThread()
		race.Unhide()
	}
}

// shown runs a callback where the race detector sees it, whether this package or a user's C led to it.
func shown(callback func()) {
	if race.Enabled && C.tpool_go_crossings(0) > 0 {
		endCrossing()
		defer beginCrossing()
	}
	callback()
}

// crossed ends a crossing. It also keeps e, and so its C memory, alive until the call has returned.
func crossed[T any](e *executor, result T) T {
	endCrossing()
	runtime.KeepAlive(e)
	return result
}

func (e *executor) crossed(result C.int) syscall.Errno { return syscall.Errno(crossed(e, result)) }

func address(inC unsafe.Pointer) C.uintptr_t { return C.uintptr_t(uintptr(inC)) }

// errnoIf returns the errno of a constructor that failed.
func errnoIf(failed bool, err error) (errno syscall.Errno) {
	if failed {
		errors.As(err, &errno)
	}
	return errno
}

// ---- From C to Go ----

//export tpoolGoReside
func tpoolGoReside(pool C.uintptr_t) C.int {
	// First, and for good: while it is locked, the runtime clones no thread from this one.
	runtime.LockOSThread()
	if pool == 0 {
		return C.int(Default().threads.reside())
	}
	return C.int(cgo.Handle(pool).Value().(*threads).reside())
}

//export tpoolGoRun
func tpoolGoRun(h C.uintptr_t) {
	goruntime.SurviveGoexit(func() { execute(handle(h)) })
}

//export tpoolGoCancel
func tpoolGoCancel(h C.uintptr_t) { shown(func() { cancelTask(handle(h)) }) }

//export tpoolGoWakeEventLoop
func tpoolGoWakeEventLoop(pool C.uintptr_t) {
	defer func() {
		if value := recover(); value != nil { // C holds a lock, so nobody else may recover
			goruntime.Crash(value, debug.Stack())
		}
	}()
	shown(func() { cgo.Handle(pool).Value().(*threads).wake() })
}

// cTasksHaveEveryP is for a worker that is hidden from the race detector.
func cTasksHaveEveryP() bool { return bool(C.tp_host_cpus_are_taken()) }

//export tpoolGoSleep
func tpoolGoSleep(sleeper C.uintptr_t, latch *C.uint32_t, timeoutNanos C.int64_t) {
	if sleeper == 0 {
		goruntime.SleepWithoutP((*uint32)(latch), latchOnFutex, time.Duration(timeoutNanos))
	} else {
		sleepers.Get(handle(sleeper)).worker.sleep((*uint32)(latch), time.Duration(timeoutNanos))
	}
}

//export tpoolGoWake
func tpoolGoWake(sleeper C.uintptr_t) { shown(func() { sleepers.Get(handle(sleeper)).wake() }) }

// tpoolGoSpinning keeps sysmon from taking the P of a thread that spins in C, which would then queue
// for another behind every runnable goroutine.
//
//export tpoolGoSpinning
func tpoolGoSpinning() {}

// tpoolGoQueueForP queues for a P twice, counting the call itself, as one wait may pass a goroutine that
// another P has taken from the queue.
//
//export tpoolGoQueueForP
func tpoolGoQueueForP() { runtime.Gosched() }

// tpoolGoNative shows the race detector whatever Go code a C task calls.
//
//export tpoolGoNative
func tpoolGoNative(entering C.bool) {
	if entering {
		endCrossing()
	} else {
		beginCrossing()
	}
}

//export tpoolGoCall
func tpoolGoCall(fn C.uintptr_t) { cgo.Handle(fn).Value().(func())() }

// ---- Making and ending ----

func cQueueSize(size int) C.size_t {
	switch size {
	case Unbounded:
		return C.TPOOL_UNBOUNDED
	case NoQueue:
		return C.TPOOL_NO_QUEUE
	default:
		return C.size_t(size)
	}
}

func cCreate(config *Config, t *threads, how creation) (cExecutor, syscall.Errno) {
	c := C.tpool_config_t{
		parallelism:     C.int(config.Parallelism),
		min_threads:     C.int(config.MinThreads),
		max_threads:     C.int(config.MaxThreads),
		no_overdraft:    C.bool(config.NoOverdraft),
		queue_size:      cQueueSize(config.QueueSize),
		idle_timeout_ns: C.int64_t(config.IdleTimeout),
		stack_size:      C.size_t(config.Thread.StackSize),
		cpu_count:       C.size_t(len(config.Thread.CPUs)),
		cpu_per_permit:  C.bool(config.Thread.CPUPerPermit),
		nice:            C.int(config.Thread.Nice),
		detect_blocking: C.bool(config.DetectBlocking),
		any_thread:      C.bool(config.AnyThread),
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	if config.Thread.Name != "" {
		c.name = (*C.char)(unsafe.Pointer(&append([]byte(config.Thread.Name), 0)[0]))
		pinner.Pin(c.name)
	}
	if c.cpu_count > 0 {
		cpus := make([]C.int, c.cpu_count)
		for i, cpu := range config.Thread.CPUs {
			cpus[i] = C.int(cpu)
		}
		c.cpus = &cpus[0]
		pinner.Pin(c.cpus)
	}
	made := C.tp_host_create(&c, C.tp_host_options_t{
		driver: &C.tpool_go_driver, handle: C.uintptr_t(t.self), event_loop: t.sleep != nil,
		cpus: C.int(runtime.GOMAXPROCS(0)), lane: C.bool(how.lane), adopt: C.bool(how.adopt),
		configures: C.bool(how.configureInGo),
	})
	return made.pool, syscall.Errno(made.result)
}

func cSizeDefault() { C.tp_default_set_cpus(C.int(runtime.GOMAXPROCS(0))) }

func cDefault() (cExecutor, syscall.Errno) {
	c, err := C.tpool_default()
	return c, errnoIf(c == nil, err)
}

func (e *executor) cNewView(inFlight bool, n int, config viewConfig) (cExecutor, syscall.Errno) {
	c := C.tpool_view_config_t{
		kind: C.TPOOL_LIMIT_RUNNING, limit: C.int(n), queue_size: cQueueSize(config.queueSize),
		priority: C.int(config.priority), weight: C.int(config.weight),
	}
	if inFlight {
		c.kind = C.TPOOL_LIMIT_IN_FLIGHT
	}
	beginCrossing()
	view, err := C.tpool_view_create_sized(e.c, &c, C.sizeof_tpool_view_config_t)
	return crossed(e, view), errnoIf(view == nil, err)
}

func (e *executor) cResize(n int) syscall.Errno {
	beginCrossing()
	return e.crossed(C.tpool_resize(e.c, C.int(n)))
}

func (e *executor) cBeginClose() { beginCrossing(); crossed(e, C.tpool_begin_close(e.c)) }
func cRelease(c cExecutor)       { beginCrossing(); C.tpool_release(c); endCrossing() }

// cOnNewThread calls fn on a goroutine that descends from no other.
func cOnNewThread(fn func()) syscall.Errno {
	h := cgo.NewHandle(fn)
	defer h.Delete()
	return syscall.Errno(C.tpool_go_call_on_new_thread(C.uintptr_t(h)))
}

// isUnpinnedGoMemory asks cgo's check of pointers, which GODEBUG=cgocheck=0 turns off.
func isUnpinnedGoMemory(pointer unsafe.Pointer) (is bool) {
	defer func() { is = recover() != nil }()
	beginCrossing()
	defer endCrossing()
	C.tpool_go_check(unsafe.Pointer(&pointer))
	return false
}

// ---- On a worker ----

func cArrive(sleeper handle) syscall.Errno {
	beginCrossing()
	return syscall.Errno(crossed(nil, C.tp_host_arrive(C.uintptr_t(sleeper))))
}

func cDepart(result syscall.Errno, canReturn bool) {
	beginCrossing()
	C.tp_host_depart(C.int(result), C.bool(canReturn))
	endCrossing()
}

func cNewStreak() cStreak {
	beginCrossing()
	return cStreak{allocated(crossed(nil, (*C.tp_streak_t)(C.calloc(1, C.sizeof_tp_streak_t))))}
}

func (s cStreak) free() { C.free(unsafe.Pointer(s.c)) }

func (s cStreak) step(cancelled bool) step {
	beginCrossing()
	return crossed(nil, C.next_step(C.bool(cancelled), address(unsafe.Pointer(s.c))))
}

// next starts the next task that C has offered, in the steps of csrc/host/streak.h; or returns 0.
//
//go:norace
func (s cStreak) next() handle {
	c := s.c
	if c.left == 0 || race.Enabled {
		return 0
	}
	changes, seen := (*uint32)(c.changes), uint32(c.changes_seen)
	bottom, expected := (*int64)(c.bottom), int64(c.expected)
	if atomic.LoadUint32(changes) != seen || *bottom != expected {
		return 0
	}
	atomic.StoreInt64(bottom, expected-1)
	if atomic.LoadInt64((*int64)(c.top)) >= expected-1 {
		atomic.StoreInt64(bottom, expected)
		return 0
	}
	*c.started++
	c.expected--
	c.left--
	if atomic.LoadUint32(changes) != seen {
		C.tp_host_offer_room()
	}
	return handle(c.tasks[c.left])
}

func cWorker() handle { beginCrossing(); return handle(crossed(nil, C.tp_host_worker())) }
func cYield()         { beginCrossing(); C.tpool_yield(); endCrossing() }

func cBlockingBegin() cBlocker { beginCrossing(); return crossed(nil, C.tp_host_blocking_begin()) }
func cHandOver(b cBlocker)     { beginCrossing(); C.tp_host_hand_over(b); endCrossing() }

func cBlockingEnd() (makeRoom bool) {
	beginCrossing()
	return bool(crossed(nil, C.tp_host_blocking_end()))
}

func (e *executor) cCurrent() bool { beginCrossing(); return bool(crossed(e, C.tpool_current(e.c))) }

// ---- Submitting ----

func (e *executor) cSubmit(group cGroup, h handle, willWait bool) syscall.Errno {
	beginCrossing()
	return e.crossed(C.submit(address(unsafe.Pointer(e.c)), address(unsafe.Pointer(group)), C.uintptr_t(h), C.bool(willWait)))
}

func (e *executor) adopt(c cExecutor) { e.c, e.sequel = c, C.tp_host_sequel(c) }

// submitInSequel submits h if C has agreed to that in advance; see csrc/base/sequel.h.
func (e *executor) submitInSequel(h handle) bool {
	if race.Enabled {
		return false
	}
	word := (*uint64)(e.sequel.word)
	seen := atomic.LoadUint64(word)
	if uint32(seen) != uint32(h) || seen < C.TP_SEQUEL_LEFT || !atomic.CompareAndSwapUint64(word, seen, seen+C.TP_SEQUEL_STEP) {
		return false
	}
	if atomic.LoadInt32((*int32)(e.sequel.wakeable)) != 0 && atomic.LoadInt32((*int32)(e.sequel.searchers)) == 0 {
		C.tp_host_wake_for_work(e.c)
	}
	runtime.KeepAlive(e)
	return true
}

func (e *executor) cIsRefused() bool {
	beginCrossing()
	return bool(crossed(e, C.tp_host_is_refused(e.c)))
}

func (e *executor) cSubmitBatch(handles []handle) (int, syscall.Errno) {
	beginCrossing()
	s := C.tp_host_submit_batch(e.c, (*C.uintptr_t)(unsafe.Pointer(&handles[0])), C.size_t(len(handles)))
	return int(s.value), e.crossed(s.result)
}

func (e *executor) cSubmitNative(fn, arg unsafe.Pointer) syscall.Errno {
	beginCrossing()
	return e.crossed(C.tp_host_submit_native(e.c, C.tpool_fn(fn), arg))
}

func (e *executor) cNewGroup(ofMany bool) cGroup {
	beginCrossing()
	return crossed(e, C.tp_host_group(e.c, C.bool(ofMany)))
}

func (e *executor) cCancelGroup(g cGroup) { beginCrossing(); C.tpool_group_cancel(g); crossed(e, 0) }
func cSignalGroup(g cGroup)               { beginCrossing(); C.tp_host_group_signal(g); endCrossing() }
func cDropGroup(g cGroup)                 { beginCrossing(); C.tp_host_group_drop(g); endCrossing() }

func (e *executor) cLimitGroup(g cGroup, n int32) syscall.Errno {
	beginCrossing()
	return e.crossed(C.tpool_group_set_limit(g, C.int(n)))
}

// ---- Waiting ----

// A request names what to wait for.
type request struct {
	target      target
	group       cGroup
	native      unsafe.Pointer
	task        handle
	mayGiveUp   bool
	hasDeadline bool
}

// allocated panics if memory ran out, which its callers, like make, have no way to report.
func allocated[T comparable](memory T) T {
	if memory == *new(T) {
		panic(errorOf(syscall.ENOMEM))
	}
	return memory
}

func cNewWait(sleeper handle) cWait {
	beginCrossing()
	return cWait{allocated(crossed(nil, C.tp_host_wait_new(C.uintptr_t(sleeper))))}
}

func (w cWait) free() { C.free(unsafe.Pointer(w.c)) }

func (w cWait) begin(e *executor, r request, watches bool) step {
	beginCrossing()
	return crossed(e, C.begin_wait(address(unsafe.Pointer(w.c)), address(unsafe.Pointer(e.c)), address(unsafe.Pointer(r.group)), C.tp_host_request_t{
		target: r.target, may_give_up: C.bool(r.mayGiveUp), watches: C.bool(watches),
		has_deadline: C.bool(r.hasDeadline),
		native:       address(r.native), task: C.uintptr_t(r.task),
	}))
}

func (w cWait) resume(happened news) step {
	beginCrossing()
	return crossed(nil, C.resume_wait(address(unsafe.Pointer(w.c)), happened))
}

// ---- Joins and loops ----

// forkerOffset is where C keeps each thread's forker, from its thread pointer; 0 if that is not fixed.
var forkerOffset = int(C.tp_host_forker_offset())

const mayForkInline = goruntime.HasThreadPointer && !race.Enabled

func ownForker() *C.struct_tpool_forker_state_ {
	return (*C.struct_tpool_forker_state_)(unsafe.Add(goruntime.ThreadPointer(), forkerOffset))
}

// cFork and cTakeBack take the inline steps of tpool.h where they can, as two calls to C would double a join's cost.
func (e *executor) cFork(h handle) cFork {
	if mayForkInline && forkerOffset != 0 {
		goruntime.Pin()
		forker := *ownForker() // a copy, as the thread may end once a goroutine that is no task has left it
		goruntime.Unpin()
		if forks := forker.forks; forker.executor == e.c && forks.bottom < forks.capacity {
			index := forks.bottom
			// As integers: the collector would follow whatever stale pointers these replace.
			fork := (*[3]uintptr)(unsafe.Add(unsafe.Pointer(forks.stack), index*C.sizeof_tpool_fork_))
			fork[0], fork[1], fork[2] = 0, uintptr(h), uintptr(unsafe.Pointer(forker.thieves_in))
			if stepIsPublic(forks, index, index+1) {
				C.tpool_fork_publish_()
			}
			return forked
		}
	}
	beginCrossing()
	return crossed(e, C.fork_in(address(unsafe.Pointer(e.c)), C.uintptr_t(h)))
}

func cTakeBack() bool {
	if mayForkInline && forkerOffset != 0 {
		forks := ownForker().forks
		index := forks.bottom - 1
		return !stepIsPublic(forks, index, index) || bool(C.tp_host_take_back_public(index))
	}
	beginCrossing()
	return bool(crossed(nil, C.tp_host_take_back()))
}

// On amd64 a plain store has the order that tpool_forks_step_ asks for.
func stepIsPublic(forks *C.tpool_forks_, index, bottom C.size_t) bool {
	forks.bottom = bottom
	return uint64(index) < atomic.LoadUint64((*uint64)(&forks.slow_below))
}

func (e *executor) cWidth() int { beginCrossing(); return int(crossed(e, C.tp_width_of(e.c))) }

func cNewLoop() cLoop { beginCrossing(); return cLoop{allocated(crossed(nil, C.tp_host_loop_new()))} }
func (l cLoop) free() { C.free(unsafe.Pointer(l.c)) }
func (l cLoop) stop() { beginCrossing(); C.tp_loop_stop(l.c, 1); endCrossing() }

func (l cLoop) init(e *executor, n int, g grain) {
	beginCrossing()
	C.tp_host_loop_init(l.c, e.c, C.size_t(n), C.tpool_loop_config_t{min_grain: C.size_t(g.min), max_grain: C.size_t(g.max)})
	crossed(e, 0)
}

func cNewRunner() cRunner {
	beginCrossing()
	return cRunner{allocated(crossed(nil, C.tp_host_claim_new()))}
}

func (r cRunner) free() { C.free(unsafe.Pointer(r.c)) }

func (l cLoop) enter(r *cRunner, invited bool) {
	beginCrossing()
	C.enter_loop(address(unsafe.Pointer(l.c)), address(unsafe.Pointer(r.c)), C.bool(invited))
	endCrossing()
}

func (l cLoop) leave(r *cRunner) bool {
	beginCrossing()
	return bool(crossed(nil, C.tp_loop_leave(l.c, &r.c.runner)))
}

func (l cLoop) wasLeft() bool { return atomic.LoadInt32((*int32)(&l.c.was_left)) != 0 }

func (l cLoop) claim(r *cRunner) {
	beginCrossing()
	C.claim_range(address(unsafe.Pointer(l.c)), address(unsafe.Pointer(r.c)))
	endCrossing()
}

func (r *cRunner) hasRange() bool       { return r.c.next == C.TP_RANGE }
func (r *cRunner) mustInvite() bool     { return r.c.next == C.TP_INVITE }
func (r *cRunner) mustMakeRoom() bool   { return bool(r.c.make_room) }
func (r *cRunner) mustLeave() bool      { return r.c.next == C.TP_LEAVE }
func (r *cRunner) bounds() (lo, hi int) { return int(r.c.runner.lo), int(r.c.runner.hi) }

// claimNext claims the next index of the runner's own part, as csrc/work/range.h allows where each range
// is one index: crossing to C for each would cost more than many of them take.
func (l cLoop) claimNext(runner *cRunner) (index int, ok bool) {
	const mostInARow = 64
	r := &runner.c.runner
	if l.c.longest != 1 || l.c.unit != 1 || !r.owns || r.claimed >= min(r.size, mostInARow) ||
		atomic.LoadInt32((*int32)(&l.c.stopped)) != 0 || atomic.LoadUint32((*uint32)(r.nudges)) != uint32(r.nudges_seen) ||
		r.invited && atomic.LoadUint64((*uint64)(r.submits))+atomic.LoadUint64((*uint64)(r.sequel)) != uint64(r.submits_seen) {
		return 0, false
	}
	part := (*uint64)(&(*[C.TP_MAX_PARTS]C.tp_part_t)(unsafe.Pointer(l.c.parts))[r.part]._range)
	left := atomic.LoadUint64(part)
	r.claimed++
	return int(uint32(left)), uint32(left) < uint32(left>>32) && atomic.CompareAndSwapUint64(part, left, left+1)
}

// ---- Seeing inside ----

func histogramOf(c *C.tpool_histogram_t) Histogram {
	h := Histogram{Sum: time.Duration(c.sum_ns)}
	for i, n := range c.buckets {
		h.Buckets[i] = uint64(n)
	}
	return h
}

func cCountPanic() { beginCrossing(); C.tp_host_count_panic(); endCrossing() }

func (e *executor) cStats() Stats {
	var c C.tpool_stats_t
	beginCrossing()
	C.tpool_stats_sized(e.c, &c, C.sizeof_tpool_stats_t)
	panics := crossed(e, C.tp_host_panics(e.c))
	return Stats{
		Waiting: int(c.waiting), Refused: uint64(c.refused), Panicked: uint64(panics),
		Threads: int(c.threads), Running: int(c.running), Blocked: int(c.blocked), Returning: int(c.returning),
		Queued: int(c.queued), Completed: uint64(c.completed), Cancelled: uint64(c.cancelled),
		Steals: uint64(c.steals), Transfers: uint64(c.transfers), Overdrafts: uint64(c.overdrafts),
		ThreadCapHits: uint64(c.thread_cap_hits), Limit: int(c.limit), Busy: time.Duration(c.busy_ns),
		Asleep:    time.Duration(c.asleep_ns),
		QueueWait: histogramOf(&c.queue_wait), ReclaimWait: histogramOf(&c.reclaim_wait),
	}
}

func (e *executor) cStartTimeline(maxEvents int) syscall.Errno {
	beginCrossing()
	return e.crossed(C.tpool_timeline_start(e.c, C.size_t(maxEvents)))
}

func (e *executor) cDump() ([]byte, syscall.Errno)         { return e.cReport(false) }
func (e *executor) cStopTimeline() ([]byte, syscall.Errno) { return e.cReport(true) }

func (e *executor) cReport(timeline bool) ([]byte, syscall.Errno) {
	beginCrossing()
	report := C.tpool_go_report(e.c, C.bool(timeline))
	text := slices.Clone(unsafe.Slice((*byte)(unsafe.Pointer(report.text)), report.size))
	C.free(unsafe.Pointer(report.text))
	return text, e.crossed(report.result)
}
