package tpool_test

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

// This file has the calls that only Linux has. system_other_test.go stands in for it elsewhere.

func threadID() int { return unix.Gettid() }

func affinityOf(t *testing.T, tid int) (cpus []int) {
	var set unix.CPUSet
	assert.NoError(t, unix.SchedGetaffinity(tid, &set))
	return slices.DeleteFunc(upTo(1024), func(cpu int) bool { return !set.IsSet(cpu) })
}

func niceOf(tid int) (int, error) {
	priority, err := unix.Getpriority(unix.PRIO_PROCESS, tid)
	return 20 - priority, err
}

func blockSignal(t *testing.T, signal syscall.Signal) {
	var set unix.Sigset_t
	set.Val[0] = 1 << (signal - 1)
	assert.NoError(t, unix.PthreadSigmask(unix.SIG_BLOCK, &set, nil))
}

func pinThread(tid, cpu int) error {
	var one unix.CPUSet
	one.Set(cpu)
	return unix.SchedSetaffinity(tid, &one)
}

func forbidLowerNice() error { return unix.Setrlimit(unix.RLIMIT_NICE, &unix.Rlimit{}) }

func signalThread(tid int, signal syscall.Signal) error { return unix.Tgkill(os.Getpid(), tid, signal) }

func signalAtParentsEnd(signal syscall.Signal) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: signal}
}
