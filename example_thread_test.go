package tpool_test

import "github.com/tpool/tpool/internal/ctest"

// threadID is syscall.Gettid, on every system.
func threadID() int { return ctest.ThreadID() }
