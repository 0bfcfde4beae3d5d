package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alitto/pond/v2"
	"github.com/tpool/tpool"
	"github.com/tpool/tpool/bench/internal/native"
)

// metrics maps units to figures.
type metrics map[string]float64

// Threads and memory that one library leaves behind would count against the next, so each of these
// runs in a process of its own, which finds its sub-benchmark's name in probeVariable.
var probes = map[string]func() metrics{
	"BenchmarkThreads/impl=tpool":       func() metrics { return countPoolThreads(defaultPool) },
	"BenchmarkThreads/impl=pinned":      func() metrics { return countPoolThreads(pinnedPool) },
	"BenchmarkThreads/impl=cgo":         func() metrics { return countThreads(call) },
	"BenchmarkQueuedMemory/impl=tpool":  func() metrics { return weighQueue(poolOf(defaultPool(unbounded))) },
	"BenchmarkQueuedMemory/impl=pinned": func() metrics { return weighQueue(poolOf(pinnedPool(unbounded))) },
	"BenchmarkQueuedMemory/impl=pond":   func() metrics { return weighQueue(poolOfPond(pond.NewPool(workers()))) },
}

var unbounded = tpool.Config{QueueSize: tpool.Unbounded}

const (
	probeVariable = "TPOOL_BENCH_PROBE"
	idleTimeout   = 50 * time.Millisecond // short, to see spare threads go without waiting 10 s
)

func TestMain(m *testing.M) {
	if probe := probes[os.Getenv(probeVariable)]; probe != nil {
		must(json.NewEncoder(os.Stdout).Encode(probe()))
		return
	}
	if os.Getenv(probeVariable) == handlerProbe {
		must(json.NewEncoder(os.Stdout).Encode(checkHealth()))
		return
	}
	m.Run()
}

func runProbes(b *testing.B, impls ...string) {
	for _, impl := range impls {
		b.Run("impl="+impl, func(b *testing.B) {
			var figures metrics
			for range b.N {
				child := exec.Command(value(os.Executable()))
				child.Env = append(os.Environ(), probeVariable+"="+b.Name())
				child.Stderr = os.Stderr
				must(json.Unmarshal(value(child.Output()), &figures))
			}
			b.ReportMetric(0, "ns/op") // hides the time to run a process
			for unit, figure := range figures {
				b.ReportMetric(figure, unit)
			}
		})
	}
}

// 5000 goroutines each make a C call that blocks for 50 ms.
func BenchmarkThreads(b *testing.B) { runProbes(b, "tpool", "pinned", "cgo") }

func BenchmarkQueuedMemory(b *testing.B) { runProbes(b, "tpool", "pinned", "pond") }

// status reads a number from /proc/self/status.
func status(field string) (number float64) {
	_, rest, _ := strings.Cut(string(value(os.ReadFile("/proc/self/status"))), "\n"+field+":")
	value(fmt.Sscan(rest, &number))
	return number
}

func countPoolThreads(kind poolKind) metrics {
	p := kind(tpool.Config{IdleTimeout: idleTimeout})
	return countThreads(func(wait func()) {
		must(p.Do(ctx, func() error { tpool.Blocking(wait); return nil }))
	})
}

func countThreads(block func(wait func())) metrics {
	const goroutines = 5000
	var calls atomic.Int64
	start, startCPU, peak := time.Now(), cpuTime(), 0.0
	for range goroutines {
		go block(func() {
			native.Sleep(50 * time.Millisecond)
			calls.Add(1)
		})
	}
	for calls.Load() < goroutines {
		peak = max(peak, status("Threads"))
		time.Sleep(5 * time.Millisecond)
	}
	figures := metrics{"ns/op": float64(time.Since(start)), "cpu-ns/op": float64(cpuTime() - startCPU), "peak-threads": peak}
	time.Sleep(6 * idleTimeout)
	figures["threads-left"] = status("Threads")
	return figures
}

func weighQueue(p pool) metrics {
	const count = 500_000
	resident := func() float64 {
		debug.FreeOSMemory()
		return status("RssAnon") * 1024
	}
	gate := make(chan struct{})
	tasks := newTasks(func(int) { <-gate })
	before := resident()
	for i := range count {
		p.submit(tasks.at(i))
	}
	growth := resident() - before
	close(gate)
	p.finish()
	expect(tasks.runs.sum(), count)
	return metrics{"B/task": growth / count}
}
