package goruntime

import (
	"math"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Arrive prepares a thread that will stay in Go. The runtime gives it the record of a C thread that
// has ended, with that thread's pprof labels, and perhaps with a preemption signal marked as pending:
// one that lands on a thread with no Go frame is dropped, and no other is ever sent. Any SIGURG
// clears the mark.
func Arrive() {
	initDone.Store(true)
	SetLabels(nil)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGURG) // cannot fail for the caller itself
}

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// SleepWithoutP is futex(2) for a worker. One that slept in C would keep its P until sysmon took it
// back, up to 10 ms later, while the worker that it has just woken waits for a P.
// It returns how long it waited to get one again.
func SleepWithoutP(word *uint32, expected uint32, timeout time.Duration) time.Duration {
	var limit *unix.Timespec
	if timeout != math.MaxInt64 {
		timespec := unix.NsecToTimespec(int64(timeout))
		limit = &timespec
	}
	woke := blockOnFutex(word, expected, limit)
	return Now() - woke
}

//go:nosplit
//go:norace
//go:nocheckptr
func blockOnFutex(word *uint32, expected uint32, timeout *unix.Timespec) (woke time.Duration) {
	const futexWaitPrivate = 128
	entersyscallblock()
	// The caller looks at the word again whatever the result.
	_, _, _ = syscall.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWaitPrivate,
		uintptr(expected), uintptr(unsafe.Pointer(timeout)), 0, 0)
	woke = Now()
	exitsyscall()
	return woke
}
