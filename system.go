//go:build cgo

package tpool

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"

	"github.com/tpool/tpool/internal/goruntime"
)

// checkSystem names the settings that this system lacks. C refuses them too, but cannot say which.
func (t *ThreadConfig) checkSystem() (err error) {
	system := runtime.GOOS
	if system == "linux" {
		system = "the portable back end"
	}
	refuse := func(field string) {
		err = errors.Join(err, fmt.Errorf("tpool: %s cannot be set on %s: %w", field, system, syscall.ENOTSUP))
	}
	if len(t.CPUs) > 0 && goruntime.Portable && runtime.GOOS != "freebsd" {
		refuse("Thread.CPUs")
	}
	if t.Nice != 0 && goruntime.Portable {
		refuse("Thread.Nice")
	}
	return err
}
