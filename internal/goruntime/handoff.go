//go:build !linux || !tpool_posix

package goruntime

import _ "unsafe" // for go:linkname

// Between these two the goroutine has no P, and its stack must not grow.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
