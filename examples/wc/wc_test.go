package main

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool/examples/internal/cexample"
)

type outcome struct {
	stdout, stderr string
	status         int
}

func run(t *testing.T, dir, program string, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = dir, &stdout, &stderr, append(os.Environ(), "LC_ALL=C")
	if err := cmd.Run(); err != nil {
		require.ErrorAs(t, err, new(*exec.ExitError))
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func TestGo(t *testing.T) {
	program := filepath.Join(t.TempDir(), "wc")
	built := run(t, ".", "go", "build", "-o", program)
	require.Zero(t, built.status, built.stderr)
	check(t, program)

	dir := t.TempDir()
	write(t, dir, "tree/a", "x y\n")
	write(t, dir, "tree/b", "z\n")
	assert.Regexp(t, `^2 files: 2 lines, 3 words and 6 bytes, in \S+s on 3 CPUs\n$`,
		run(t, dir, program, "-total", "-workers", "3", "tree").stdout)
}

func TestC(t *testing.T) { check(t, cexample.Build(t, "wc")) }

func check(t *testing.T, program string) {
	t.Run("agrees with wc", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("BSD's wc has other columns than GNU's")
		}
		const alphabet = "abcXYZ019_,.   \t\n\n\r\v\f"
		dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
		var paths []string
		for i := range 100 {
			text := make([]byte, random.IntN(1<<(i%18))) // from empty to several buffers
			for j := range text {
				text[j] = alphabet[random.IntN(len(alphabet))]
			}
			paths = append(paths, "tree/"+strconv.Itoa(i/10)+"/file "+strconv.Itoa(i%10))
			write(t, dir, paths[i], string(text))
		}
		want := run(t, dir, "wc", paths...)
		for _, workers := range []string{"1", "2", "4", "8"} {
			assert.Equal(t, want, run(t, dir, program, "-workers", workers, "tree"))
		}
	})

	t.Run("follows only the links that it is given", func(t *testing.T) {
		dir := t.TempDir()
		write(t, dir, "tree/a", "été 世界\r\nend")
		require.NoError(t, os.Symlink(".", filepath.Join(dir, "tree/loop")))
		assert.Equal(t, outcome{stdout: " 1  3 17 tree/loop/a\n 1  3 17 total\n"}, run(t, dir, program, "tree/loop"))
	})

	t.Run("goes on after an unreadable file", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("only Linux has a file that opens and cannot be read")
		}
		dir := t.TempDir()
		write(t, dir, "a", "x y\n")
		got := run(t, dir, program, "missing", "/proc/self/mem", "a") // one fails to open, one to read
		assert.Equal(t, "1 2 4 a\n1 2 4 total\n", got.stdout)
		assert.Regexp(t, `(?i)missing: no such file.*\n.*/proc/self/mem: `, got.stderr)
		assert.Equal(t, 1, got.status)
	})

	t.Run("refuses bad arguments", func(t *testing.T) {
		for _, args := range [][]string{{}, {"-workers", "-1", "."}, {"-workers", "two", "."}} {
			got := run(t, t.TempDir(), program, args...)
			assert.Contains(t, got.stderr, "-workers")
			assert.Empty(t, got.stdout)
			assert.NotZero(t, got.status)
		}
	})
}
