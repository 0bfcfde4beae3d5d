//go:build !linux

package tpool_test

import (
	"syscall"
	"testing"

	"github.com/tpool/tpool/internal/ctest"
)

func threadID() int { return ctest.ThreadID() }

const onlyLinux = "the test must begin with needLinux"

func affinityOf(*testing.T, int) []int                       { panic(onlyLinux) }
func niceOf(int) (int, error)                                { panic(onlyLinux) }
func blockSignal(*testing.T, syscall.Signal)                 { panic(onlyLinux) }
func pinThread(int, int) error                               { panic(onlyLinux) }
func forbidLowerNice() error                                 { panic(onlyLinux) }
func signalThread(int, syscall.Signal) error                 { panic(onlyLinux) }
func signalAtParentsEnd(syscall.Signal) *syscall.SysProcAttr { panic(onlyLinux) }
