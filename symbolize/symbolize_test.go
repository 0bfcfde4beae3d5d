//go:build linux

package symbolize_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/tpool/tpool" // so that a change to it runs these tests again
)

func TestSymbolize(t *testing.T) {
	program := filepath.Join(t.TempDir(), "native")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "./testdata/native").CombinedOutput()
	require.NoError(t, err, "%s", out)

	t.Run("a segfault in a C task prints its function and line", func(t *testing.T) {
		source, err := os.ReadFile("testdata/native/tasks.c")
		require.NoError(t, err)
		above, _, _ := strings.Cut(string(source), "/* the fault */")

		_, traceback, err := run(t, program, "fault")
		require.Error(t, err)
		assert.Contains(t, traceback, "SIGSEGV")
		assert.Regexp(t, fmt.Sprintf(`store_through\n.*tasks\.c:%d .*\nfaulting_task\n`, strings.Count(above, "\n")+1), traceback)
	})
	t.Run("a CPU profile has the stacks of C tasks", func(t *testing.T) { checkProfile(t, program, "steady") })
	t.Run("threads may come and go during a profile", func(t *testing.T) { checkProfile(t, program, "churn") })
}

func run(t *testing.T, program, scenario string) (stdout []byte, stderr string, err error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var messages strings.Builder
	cmd := exec.CommandContext(ctx, program, scenario)
	cmd.Stderr = &messages
	stdout, err = cmd.Output()
	return stdout, messages.String(), err
}

// checkProfile looks among the profile's strings, which name only the functions that were sampled.
// busy_task spends no time of its own, so it is there as a caller.
func checkProfile(t *testing.T, program, scenario string) {
	t.Helper()
	compressed, stderr, err := run(t, program, scenario)
	require.NoError(t, err, stderr)
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	require.NoError(t, err)
	profile, err := io.ReadAll(reader)
	require.NoError(t, err)
	for _, name := range []string{"compute_a_millisecond", "busy_task", "tasks.c"} {
		assert.True(t, bytes.Contains(profile, []byte(name)), "the profile lacks %s", name)
	}
}
