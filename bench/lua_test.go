//go:build lua

package bench

import (
	"testing"

	"github.com/tpool/tpool/bench/internal/lua"
)

func BenchmarkLaneLua(b *testing.B) {
	compare(b, lanes, func(b *testing.B, l lane) {
		var state lua.State
		must(l.call(func() (err error) { state, err = lua.Open(); return err }))
		calls := 0
		count := func() error { calls = state.Successor(calls); return nil }
		sampled(b, 1, 0, func() { must(l.call(count)) })
		must(l.call(func() error { state.Close(); return nil }))
		must(l.close())
		expect(calls, b.N)
	})
}
