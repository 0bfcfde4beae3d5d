package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// watchThreads samples how many threads want a CPU, Go's own included, until stop describes the samples.
func watchThreads() (stop func() string) {
	done, result := make(chan struct{}), make(chan []int)
	go func() {
		var counts []int
		for tick := time.Tick(10 * time.Millisecond); ; {
			select {
			case <-tick:
				counts = append(counts, runnableThreads()-1) // all but this one
			case <-done:
				result <- counts
				return
			}
		}
	}()
	return func() string {
		close(done)
		counts := <-result
		slices.Sort(counts)
		if len(counts) == 0 || counts[len(counts)-1] < 0 {
			return "unknown"
		}
		return fmt.Sprintf("median %d, peak %d", counts[len(counts)/2], counts[len(counts)-1])
	}
}

// runnableThreads asks Linux, and is 0 elsewhere.
func runnableThreads() (count int) {
	paths, _ := filepath.Glob("/proc/self/task/*/stat")
	for _, path := range paths {
		if stat, err := os.ReadFile(path); err == nil && bytes.Contains(stat, []byte(") R ")) {
			count++
		}
	}
	return count
}
