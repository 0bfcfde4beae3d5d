package goruntime

import "unsafe"

// HasThreadPointer reports whether ThreadPointer works.
const HasThreadPointer = true

// ThreadPointer returns the address from which C reaches the calling thread's variables. The caller must be pinned.
func ThreadPointer() unsafe.Pointer
