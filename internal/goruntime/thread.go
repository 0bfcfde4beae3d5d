package goruntime

import "time"

// Arrive prepares a thread that will stay in Go. The runtime gives it the record of a C thread that
// has ended, with that thread's pprof labels, and perhaps with a preemption signal marked as pending:
// one that lands on a thread with no Go frame is dropped, and no other is ever sent. Any SIGURG
// clears the mark.
func Arrive() {
	initDone.Store(true)
	SetLabels(nil)
	raiseSIGURG()
}

// SleepWithoutP is tp_futex_wait for a worker. One that slept in C would keep its P until sysmon took it
// back, up to 10 ms later, while the worker that it has just woken waits for a P.
// It returns how long it waited to get one again.
func SleepWithoutP(word *uint32, expected uint32, timeout time.Duration) time.Duration {
	woke := sleep(word, expected, timeout)
	return Now() - woke
}
