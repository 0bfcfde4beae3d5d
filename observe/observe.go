//go:build cgo

// Package observe shows an executor through expvar and HTTP. It is apart from tpool because
// importing [expvar] links net/http and registers /debug/vars on [http.DefaultServeMux].
package observe

import (
	"bytes"
	"expvar"
	"net/http"

	"github.com/tpool/tpool"
)

// Var returns a variable for [expvar.Publish] whose value is ex's [tpool.Stats] at each reading.
// Durations are in nanoseconds.
func Var(ex tpool.Executor) expvar.Var {
	return expvar.Func(func() any { return ex.Stats() })
}

// DumpHandler serves ex's Dump as plain text. It needs no permit, so it answers while ex is stuck.
// The dump has thread ids and addresses: serve it to operators only.
func DumpHandler(ex tpool.Executor) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var dump bytes.Buffer
		if err := ex.Dump(&dump); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = dump.WriteTo(w) // it fails only if the client has gone
	})
}
