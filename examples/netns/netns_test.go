//go:build linux

package main

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachLaneHasALoopbackOfItsOwn(t *testing.T) {
	const count = 32
	answers := map[string]bool{}
	err := survey(t.Context(), count, func(h *host, answer string) {
		answers[answer] = true
		assert.Equal(t, h.name, answer)
		assert.Equal(t, 1, threadsIn(t, h.name))
	})
	if errors.Is(err, os.ErrPermission) {
		t.Skip(err)
	}
	require.NoError(t, err)
	assert.Len(t, answers, count)
}

func threadsIn(t *testing.T, namespace string) (count int) {
	t.Helper()
	links, err := filepath.Glob("/proc/self/task/*/ns/net")
	require.NoError(t, err)
	for _, link := range links {
		if name, err := os.Readlink(link); err == nil && name == namespace {
			count++
		}
	}
	return count
}
