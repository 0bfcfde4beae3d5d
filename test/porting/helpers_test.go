package porting

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

// patience bounds a wait for something that must happen. Only a failing test ever uses it up.
const patience = 20 * time.Second

var errBoom = errors.New("boom")

// same runs a program on each library, and requires that it sees the same on all.
func same[Library, Seen any](t *testing.T, libraries map[string]Library, want Seen, program func(*testing.T, Library) Seen) {
	t.Helper()
	for name, library := range libraries {
		t.Run(name, func(t *testing.T) { assert.Equal(t, want, program(t, library)) })
	}
}

// differ runs a program on each library, and requires what the page says of each.
func differ[Library, Seen any](
	t *testing.T, libraries map[string]Library, want map[string]Seen, program func(*testing.T, Library) Seen,
) {
	t.Helper()
	for name, seen := range want {
		same(t, map[string]Library{name: libraries[name]}, seen, program)
	}
}

func eventually(t *testing.T, reached func() bool) {
	t.Helper()
	require.Eventually(t, reached, patience, 100*time.Microsecond)
}

// A backend is something scarce that tasks call. It answers nobody until it is opened.
type backend struct {
	opened chan struct{}
	open   func()

	mu                 sync.Mutex
	inside, peak, ever int
}

func newBackend(t *testing.T) *backend {
	b := &backend{opened: make(chan struct{})}
	b.open = sync.OnceFunc(func() { close(b.opened) })
	t.Cleanup(b.open)
	return b
}

// call waits as the page advises; outside tpool, Blocking only calls its argument.
func (b *backend) call() { tpool.Blocking(b.callUnwrapped) }

func (b *backend) callUnwrapped() {
	b.mu.Lock()
	b.inside++
	b.ever++
	b.peak = max(b.peak, b.inside)
	b.mu.Unlock()
	<-b.opened
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inside--
}

func (b *backend) figures() (inside, peak, ever int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.inside, b.peak, b.ever
}

func (b *backend) awaitCallers(t *testing.T, n int) {
	t.Helper()
	eventually(t, func() bool { inside, _, _ := b.figures(); return inside >= n })
}

// A load is what a producer and its backend have seen.
type load struct{ acceptedWhileStalled, peak, ran int }

// flood submits calls of a stalled backend from one goroutine. It opens the backend once width of them are
// in it and accepted have been accepted, and a little later, so that a producer that is not held back shows.
func flood(t *testing.T, calls, width, accepted int, submit func(*backend), wait func()) (seen load) {
	b := newBackend(t)
	var submitted atomic.Int64
	var producer sync.WaitGroup
	producer.Go(func() {
		for range calls {
			submit(b)
			submitted.Add(1)
		}
	})
	b.awaitCallers(t, width)
	eventually(t, func() bool { return int(submitted.Load()) >= accepted })
	time.Sleep(20 * time.Millisecond) // no test needs it in order to pass
	seen.acceptedWhileStalled = int(submitted.Load())
	b.open()
	producer.Wait()
	wait()
	_, seen.peak, seen.ran = b.figures()
	return seen
}
