//go:build !linux || !amd64

package goruntime

import "unsafe"

// HasThreadPointer reports whether ThreadPointer works.
const HasThreadPointer = false

// ThreadPointer returns nil.
func ThreadPointer() unsafe.Pointer { return nil }
