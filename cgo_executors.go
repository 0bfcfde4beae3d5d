package tpool

/*
#cgo noescape tpool_go_check
#cgo nocallback tpool_go_check

#include "cgo.h"
*/
import "C"

import (
	"runtime"
	"runtime/cgo"
	"syscall"
	"unsafe"
)

// Making and ending executors.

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
