//go:build !race && !asan

package tpool_test

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tpool/tpool"
)

func TestCallerDoesNotAllocate(t *testing.T) {
	onEach(t, limitedKinds, oneCaller, func(t *testing.T, ex tpool.Executor) {
		ctx := t.Context()
		for name, call := range map[string]func() error{
			"Do":                func() error { return ex.Do(background, succeed) },
			"Do with a context": func() error { return ex.Do(ctx, succeed) },
			"For":               func() error { return tpool.For(ctx, ex, 100, func(int, int) {}) },
		} {
			var err error
			assert.Zero(t, testing.AllocsPerRun(500, func() { err = cmp.Or(err, call()) }), name)
			assert.NoError(t, err, name)
		}
	})
}
