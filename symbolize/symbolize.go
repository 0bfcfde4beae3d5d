//go:build cgo

// Package symbolize puts C functions, files and lines in Go's tracebacks and CPU profiles. Import it
// for its effect:
//
//	import _ "github.com/tpool/tpool/symbolize"
//
// It is apart from tpool because it takes the process's only [runtime.SetCgoTraceback] slot and
// unwinds stacks in signal handlers. It needs DWARF, which go build keeps and go run and go test drop.
package symbolize

import _ "github.com/ianlancetaylor/cgosymbolizer" // registers itself
