package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tpool/tpool/examples/internal/cexample"
	"github.com/stretchr/testify/require"
)

func TestGo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "abc")
	require.NoError(t, os.WriteFile(path, []byte("abc"), 0o600))
	out, err := exec.CommandContext(t.Context(), "go", "run", ".", path).Output()
	require.NoError(t, err)
	require.Equal(t, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  "+path+"\n", string(out))
}

func TestC(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), cexample.Build(t, "hello")).Output()
	require.NoError(t, err)
	require.Equal(t, "9801\n", string(out))
}
