// Package cexample builds the C examples for their tests.
package cexample

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// Build makes the named example, from a test in a folder of examples/, and returns the program's
// path. Make reads CC and SANITIZE from the environment.
func Build(t *testing.T, name string) string {
	t.Helper()
	build := t.TempDir()
	program := filepath.Join(build, "examples", name)
	gnuMake := "make"
	if runtime.GOOS == "freebsd" {
		gnuMake = "gmake"
	}
	out, err := exec.CommandContext(t.Context(), gnuMake, "-s", "-j2", "-C", "../..", "BUILD="+build, program).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}
