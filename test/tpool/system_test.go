package tpool_test

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
	"github.com/tpool/tpool/internal/goruntime"
)

// needLinux is for a test that reads /proc, or makes a call that only Linux has.
func needLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has this")
	}
}

// needLinuxBackEnd is for a test of the affinity or the nice value that the library gives a thread.
func needLinuxBackEnd(t *testing.T) {
	t.Helper()
	if goruntime.Portable {
		t.Skip("only Linux's back end has this")
	}
}

func TestSettingThatTheSystemLacksIsNamed(t *testing.T) {
	if !goruntime.Portable {
		t.Skip("Linux has them all")
	}
	lacking := map[string]tpool.ThreadConfig{"Thread.Nice": {Nice: 1}}
	if runtime.GOOS != "freebsd" {
		lacking["Thread.CPUs"] = tpool.ThreadConfig{CPUs: []int{0}}
	}
	for field, thread := range lacking {
		for _, err := range []error{
			errorOf(tpool.New(tpool.Config{Thread: thread})),
			errorOf(tpool.NewLane(tpool.LaneConfig{Thread: thread})),
			runLane(t, tpool.LaneConfig{Thread: thread}, func(*tpool.Lane) { t.Error("main ran") }),
		} {
			assert.ErrorContains(t, err, field)
			assert.ErrorIs(t, err, errors.ErrUnsupported)
		}
	}
}

// Go turns cgo off when it builds for another system, but turning it on would not help.
func TestBuildForAnotherSystemGivesOneError(t *testing.T) {
	build := exec.Command("go", "build", "../..")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=windows", "GOARCH=amd64")
	output, err := build.CombinedOutput()
	require.Error(t, err)
	assert.Regexp(t, `^# \S+\n.*only_for_Linux_macOS_and_FreeBSD.*\n$`, string(output))
}
