package tpool

/*
#cgo noescape tpool_stats_sized
#cgo nocallback tpool_stats_sized

#include "cgo.h"
*/
import "C"

import (
	"slices"
	"syscall"
	"time"
	"unsafe"
)

// Statistics, dumps and timelines.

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
