package tpool

/*
#include "cgo.h"

// See address for why these take integers.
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
	"sync/atomic"
	"unsafe"

	"github.com/tpool/tpool/internal/goruntime"
	"github.com/tpool/tpool/internal/race"
)

// Joins and loops.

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

func (l cLoop) enter(r cRunner, invited bool) {
	beginCrossing()
	C.enter_loop(address(unsafe.Pointer(l.c)), address(unsafe.Pointer(r.c)), C.bool(invited))
	endCrossing()
}

func (l cLoop) leave(r cRunner) bool {
	beginCrossing()
	return bool(crossed(nil, C.tp_loop_leave(l.c, &r.c.runner)))
}

func (l cLoop) wasLeft() bool { return atomic.LoadInt32((*int32)(&l.c.was_left)) != 0 }

func (l cLoop) claim(r cRunner) {
	beginCrossing()
	C.claim_range(address(unsafe.Pointer(l.c)), address(unsafe.Pointer(r.c)))
	endCrossing()
}

func (r cRunner) hasRange() bool       { return r.c.next == C.TP_RANGE }
func (r cRunner) mustInvite() bool     { return r.c.next == C.TP_INVITE }
func (r cRunner) mustMakeRoom() bool   { return bool(r.c.make_room) }
func (r cRunner) mustLeave() bool      { return r.c.next == C.TP_LEAVE }
func (r cRunner) bounds() (lo, hi int) { return int(r.c.runner.lo), int(r.c.runner.hi) }

// claimNext claims the next index of the runner's own part, as csrc/work/range.h allows where each range
// is one index: crossing to C for each would cost more than many of them take.
func (l cLoop) claimNext(runner cRunner) (index int, ok bool) {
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
