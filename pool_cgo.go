package tpool

/*
#cgo CFLAGS: -I${SRCDIR}/csrc

#cgo noescape tpool_stats_sized
#cgo nocallback tpool_stats_sized
#cgo noescape tpool_go_check
#cgo nocallback tpool_go_check

#include <errno.h>
#include <stdlib.h>
#include "host.h"

typedef struct { int result; char *text; size_t size; } tpool_go_report_t;
tpool_go_report_t tpool_go_report(tpool_t *executor, bool timeline);
const tp_host_t *tpool_go_host(bool race);
int tpool_go_crossings(int change);
int tpool_go_call_on_new_thread(uintptr_t fn);
void tpool_go_check(void *holder);
*/
import "C"

import (
	"errors"
	"runtime"
	"runtime/cgo"
	"runtime/debug"
	"slices"
	"syscall"
	"time"
	"unsafe"

	_ "github.com/tpool/tpool/csrc" // the C core
	"github.com/tpool/tpool/internal/goruntime"
)

// This file is the only one that crosses to C, and decides nothing; csrc/host.h documents the calls.
// Each crossing is hidden from the race detector (see race.go).

type (
	cExecutor  = *C.tpool_t
	cGroup     = *C.tpool_group_t
	cNotice    = *C.tp_host_notice_t
	cEvent     = C.enum_tp_event
	cFork      = C.enum_tp_fork
	awaitFlags = C.uint
	cLoop      struct{ c C.tp_loop_t }
	cChunk     struct{ c C.tp_chunk_t }
)

const (
	maxParallelism    = C.TPOOL_MAX_PARALLELISM
	maxThreads        = C.TPOOL_MAX_THREADS
	maxQueueSize      = C.TPOOL_MAX_QUEUE_SIZE
	minStackSize      = C.TPOOL_MIN_STACK_SIZE
	maxStackSize      = C.TPOOL_MAX_STACK_SIZE
	maxViewDepth      = C.TPOOL_MAX_VIEW_DEPTH
	maxCPUs           = C.TPOOL_MAX_CPUS
	maxTimelineEvents = C.TPOOL_MAX_TIMELINE_EVENTS
	histogramBuckets  = C.TPOOL_HISTOGRAM_BUCKETS

	wasCancelled  ending = C.TP_WAS_CANCELLED
	wokeGoroutine ending = C.TP_WOKE_HOST // it waits for this very P, so the worker must not spin

	latchSleptOn = C.TP_LATCH_SLEPT_ON
	latchInHost  = C.TP_LATCH_IN_HOST

	firstStep awaitFlags = C.TP_FIRST_STEP
	mayGiveUp awaitFlags = C.TP_MAY_GIVE_UP

	patience time.Duration = C.TP_PATIENCE_NS

	eventMuchRoom cEvent = C.TP_MUCH_ROOM
	eventRoom     cEvent = C.TP_ROOM
	eventIdle     cEvent = C.TP_IDLE
	eventStopped  cEvent = C.TP_STOPPED
	eventStarted  cEvent = C.TP_STARTED

	forked        cFork = C.TP_FORKED
	forkElsewhere cFork = C.TP_ELSEWHERE
)

// Under the race detector, a thread-local in C tells a callback whether its thread is in a crossing.
func beginCrossing() {
	if raceEnabled {
		raceHide()
		runtime.LockOSThread()
		C.tpool_go_crossings(1)
	}
}

func endCrossing() {
	if raceEnabled {
		C.tpool_go_crossings(-1)
		runtime.UnlockOSThread()
		raceUnhide()
	}
}

// shown runs a callback where the race detector sees it, whether this package or a user's C led to it.
func shown(callback func()) {
	if raceEnabled && C.tpool_go_crossings(0) > 0 {
		endCrossing()
		defer beginCrossing()
	}
	callback()
}

// endCrossing also keeps e, and so its C memory, alive until the call has returned.
func (e *executor) endCrossing() {
	endCrossing()
	runtime.KeepAlive(e)
}

func (e *executor) crossed(result C.int) syscall.Errno {
	e.endCrossing()
	return syscall.Errno(result)
}

func (e *executor) stepped(step C.tp_host_step_t) (handle, syscall.Errno) {
	return handle(step.value), e.crossed(step.result)
}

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
	return C.int(cgo.Handle(pool).Value().(*threads).reside())
}

//export tpoolGoRun
func tpoolGoRun(h C.uintptr_t) {
	goruntime.SurviveGoexit(func() { execute(handle(h), tasks.get(handle(h)), new(ending)) })
}

//export tpoolGoCancel
func tpoolGoCancel(h C.uintptr_t) {
	shown(func() { tasks.get(handle(h)).finish(handle(h), errNotStarted) })
}

//export tpoolGoWake
func tpoolGoWake(pool C.uintptr_t) {
	defer func() {
		if value := recover(); value != nil { // C holds a lock, so nobody else may recover
			goruntime.Crash(value, debug.Stack())
		}
	}()
	shown(func() { cgo.Handle(pool).Value().(*threads).wake() })
}

//export tpoolGoSleep
func tpoolGoSleep(self C.uintptr_t, latch *C.uint32_t, timeoutNanos C.int64_t) {
	sleep(workerOf(handle(self)), (*uint32)(latch), time.Duration(timeoutNanos))
}

// tpoolGoTouch keeps sysmon from taking the P of a thread that spins in C, which would then queue
// for another behind every runnable goroutine.
//
//export tpoolGoTouch
func tpoolGoTouch() {}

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
	if size == Unbounded {
		return C.TPOOL_UNBOUNDED
	}
	return C.size_t(size)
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
		host: C.tpool_go_host(raceEnabled), host_pool: C.uintptr_t(t.self), sleep: C.uintptr_t(t.napHandle),
		cpus: C.int(runtime.GOMAXPROCS(0)), lane: C.bool(how.lane), adopt: C.bool(how.adopt),
		configures: C.bool(how.configureInGo),
	})
	return made.pool, syscall.Errno(made.result)
}

func (e *executor) cLimit(inFlight bool, n, queueSize int) (cExecutor, syscall.Errno) {
	kind := C.tpool_limit_t(C.TPOOL_LIMIT_RUNNING)
	if inFlight {
		kind = C.TPOOL_LIMIT_IN_FLIGHT
	}
	beginCrossing()
	defer e.endCrossing()
	view, err := C.tpool_limit(e.c, kind, C.int(n), cQueueSize(queueSize))
	return view, errnoIf(view == nil, err)
}

func (e *executor) cStartError() syscall.Errno {
	beginCrossing()
	return e.crossed(C.tp_host_start_error(e.c))
}
func (e *executor) cResize(n int) syscall.Errno {
	beginCrossing()
	return e.crossed(C.tpool_resize(e.c, C.int(n)))
}
func (e *executor) cMayWait() syscall.Errno {
	beginCrossing()
	return e.crossed(C.tp_host_may_wait(e.c))
}
func (e *executor) cBeginClose()   { beginCrossing(); C.tpool_begin_close(e.c); e.endCrossing() }
func (e *executor) cJoinThreads()  { beginCrossing(); C.tpool_close(e.c); e.endCrossing() }
func (e *executor) cCancelQueued() { beginCrossing(); C.tp_host_cancel_queued(e.c); e.endCrossing() }
func cRelease(c cExecutor)         { beginCrossing(); C.tpool_release(c); endCrossing() }
func cAbandon()                    { beginCrossing(); C.tp_host_abandon(); endCrossing() }

func (e *executor) cArm(event cEvent, h handle) (cNotice, syscall.Errno) {
	beginCrossing()
	defer e.endCrossing()
	notice, err := C.tp_host_arm(e.c, event, C.uintptr_t(h))
	return notice, errnoIf(notice == nil, err)
}

func (e *executor) cDisarm(n cNotice) bool {
	beginCrossing()
	defer e.endCrossing()
	return bool(C.tp_host_disarm(n))
}
func (e *executor) cFreeNotice(n cNotice) {
	beginCrossing()
	C.free(unsafe.Pointer(n))
	e.endCrossing()
}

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

func cNext(last ending) handle {
	beginCrossing()
	h := C.tp_host_next(C.uint(last))
	endCrossing()
	return handle(h)
}

func cLeave(last ending) { beginCrossing(); C.tp_host_leave(C.uint(last)); endCrossing() }
func cBlockingBegin()    { beginCrossing(); C.tpool_blocking_begin(); endCrossing() }
func cBlockingEnd()      { beginCrossing(); C.tpool_blocking_end(); endCrossing() }
func cDepart()           { beginCrossing(); C.tp_host_depart(); endCrossing() }

func cExit(result syscall.Errno) { beginCrossing(); C.tp_host_exit(C.int(result)) }

func cArrive(h handle) syscall.Errno {
	beginCrossing()
	defer endCrossing()
	return syscall.Errno(C.tp_host_arrive(C.uintptr_t(h)))
}

func cWorker() handle { beginCrossing(); defer endCrossing(); return handle(C.tp_host_worker()) }

func (e *executor) cCurrent() bool {
	beginCrossing()
	defer e.endCrossing()
	return bool(C.tpool_current(e.c))
}

// ---- Submitting ----

func (e *executor) cSubmit(h handle) syscall.Errno {
	beginCrossing()
	return e.crossed(C.tp_host_submit(e.c, C.uintptr_t(h)))
}

func (e *executor) cSubmitBatch(handles []handle) (int, syscall.Errno) {
	beginCrossing()
	step := C.tp_host_submit_batch(e.c, (*C.uintptr_t)(unsafe.Pointer(&handles[0])), C.size_t(len(handles)))
	return int(step.value), e.crossed(step.result)
}

func (e *executor) cSubmitNative(fn, arg unsafe.Pointer) syscall.Errno {
	beginCrossing()
	return e.crossed(C.tpool_try_submit(e.c, C.tpool_fn(fn), arg))
}

func (e *executor) cCall(h handle, done *uint32) syscall.Errno {
	beginCrossing()
	return e.crossed(C.tp_host_call(e.c, C.uintptr_t(h), (*C.uint32_t)(done)))
}

// ---- Groups ----

func (e *executor) cGroup(ofMany bool) cGroup {
	beginCrossing()
	defer e.endCrossing()
	return C.tp_host_group(e.c, C.bool(ofMany))
}

func (e *executor) cGroupSubmit(g cGroup, h handle) syscall.Errno {
	beginCrossing()
	return e.crossed(C.tp_host_group_submit(g, C.uintptr_t(h)))
}

func (e *executor) cBroadcast(h handle) (cGroup, int, syscall.Errno) {
	beginCrossing()
	post := C.tp_host_broadcast(e.c, C.uintptr_t(h))
	return post.group, int(post.posted), e.crossed(post.result)
}

func (e *executor) cGroupAwait(g cGroup, how awaitFlags, interrupted *uint32) (handle, syscall.Errno) {
	beginCrossing()
	return e.stepped(C.tp_host_group_await(g, how, (*C.uint32_t)(interrupted)))
}

func (e *executor) cGroupCancel(g cGroup) { beginCrossing(); C.tpool_group_cancel(g); e.endCrossing() }
func cGroupInterrupt(g cGroup)            { beginCrossing(); C.tp_host_group_interrupt(g); endCrossing() }
func cGroupDrop(g cGroup)                 { beginCrossing(); C.tp_host_group_drop(g); endCrossing() }
func cCallEnd()                           { beginCrossing(); C.tp_host_call_end(); endCrossing() }

func cCallBegin(g cGroup) syscall.Errno {
	beginCrossing()
	defer endCrossing()
	return syscall.Errno(C.tp_host_call_begin(g))
}

// ---- Joins and loops ----

func (e *executor) cFork(h handle) cFork {
	beginCrossing()
	how := C.tp_host_fork(e.c, C.uintptr_t(h))
	e.endCrossing()
	return how
}

func cJoin(first bool) (handle, syscall.Errno) {
	beginCrossing()
	step := C.tp_host_join(C.bool(first))
	endCrossing()
	return handle(step.value), syscall.Errno(step.result)
}

func (e *executor) cLoop(n int) cLoop {
	beginCrossing()
	defer e.endCrossing()
	return cLoop{C.tp_loop_make(e.c, C.size_t(n))}
}

func (l *cLoop) claim(chunk *cChunk) bool {
	beginCrossing()
	chunk.c = C.tp_loop_claim(&l.c, chunk.c)
	endCrossing()
	return chunk.c.lo < chunk.c.hi
}

func (c *cChunk) bounds() (lo, hi int) { return int(c.c.lo), int(c.c.hi) }

// ---- Bags; the caller keeps the Bag alive ----

type cBag struct{ c *C.tpool_bag_t }

func cNewBag() (cBag, syscall.Errno) {
	c, err := C.tpool_bag_create()
	return cBag{c}, errnoIf(c == nil, err)
}

func (b cBag) destroy()   { C.tpool_bag_destroy(b.c, nil, nil) }
func (b cBag) count() int { beginCrossing(); defer endCrossing(); return int(C.tpool_bag_count(b.c)) }

func (b cBag) add(h handle) syscall.Errno {
	beginCrossing()
	defer endCrossing()
	return syscall.Errno(C.tp_host_bag_add(b.c, C.uintptr_t(h)))
}

func (b cBag) get(take bool) handle {
	beginCrossing()
	defer endCrossing()
	return handle(C.tp_host_bag_get(b.c, C.bool(take)))
}

func (b cBag) getAll(take bool) ([]handle, syscall.Errno) {
	beginCrossing()
	defer endCrossing()
	all := C.tp_host_bag_get_all(b.c, C.bool(take))
	defer C.free(unsafe.Pointer(all.items))
	return slices.Clone(unsafe.Slice((*handle)(unsafe.Pointer(all.items)), all.count)), syscall.Errno(all.result)
}

// ---- Seeing inside ----

func histogramOf(c *C.tpool_histogram_t) Histogram {
	h := Histogram{Sum: time.Duration(c.sum_ns)}
	for i, n := range c.buckets {
		h.Buckets[i] = uint64(n)
	}
	return h
}

func (e *executor) cStats() Stats {
	var c C.tpool_stats_t
	beginCrossing()
	C.tpool_stats_sized(e.c, &c, C.sizeof_tpool_stats_t)
	e.endCrossing()
	return Stats{
		Threads: int(c.threads), Running: int(c.running), Blocked: int(c.blocked), Returning: int(c.returning),
		Queued: int(c.queued), Completed: uint64(c.completed), Cancelled: uint64(c.cancelled),
		Steals: uint64(c.steals), Transfers: uint64(c.transfers), Overdrafts: uint64(c.overdrafts),
		ThreadCapHits: uint64(c.thread_cap_hits),
		QueueWait:     histogramOf(&c.queue_wait), ReclaimWait: histogramOf(&c.reclaim_wait),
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
