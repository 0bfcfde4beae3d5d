//go:build cgo

package tpool

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/tpool/tpool/internal/table"
)

// A Bag is an unordered collection for reusing costly things. Unlike a [sync.Pool] it never drops
// an item, and it can list them all. Any goroutine may use it, in a task or not.
//
// Every method takes effect at one instant during its call. Adding an item happens before the
// Take, Peek or Snapshot that returns it. Add and Take are the fast pair; the other methods may
// hold them up while they run.
//
// A Bag must come from [NewBag]. It needs no closing: once dropped, it is collected with its items.
// Its methods panic if C has no memory for them.
type Bag[T any] struct {
	core cBag

	// The bag's own: a process-wide table would keep it for ever once an item pointed back at it.
	items table.Table[T]

	// Peek and Snapshot read items whose handles stay in the core, where others may take them.
	// They set looking, under lookMu, and a taker that sees it waits before it ends a handle.
	lookMu  sync.Mutex
	looking atomic.Bool
}

// NewBag returns an empty bag.
func NewBag[T any]() *Bag[T] {
	core, result := cNewBag()
	mustSucceed("NewBag", result)
	b := &Bag[T]{core: core}
	runtime.AddCleanup(b, cBag.destroy, b.core)
	return b
}

// Add puts item in the bag. An item added twice is in it twice.
func (b *Bag[T]) Add(item T) {
	mustSucceed("Bag.Add", b.core.add(b.items.Put(item)))
	runtime.KeepAlive(b)
}

// Take removes an item and returns it, preferring the newest that the calling thread added.
// It reports false only if the bag was empty at some instant during the call.
func (b *Bag[T]) Take() (item T, ok bool) {
	h := b.core.get(true)
	if h == 0 {
		runtime.KeepAlive(b)
		return item, false
	}
	b.awaitLook()
	return b.items.Take(h), true
}

// Peek is like [Bag.Take] but leaves the item in the bag, where another goroutine may take it at
// any time.
func (b *Bag[T]) Peek() (item T, ok bool) {
	b.beginLook()
	defer b.endLook()
	h := b.core.get(false)
	if h == 0 {
		return item, false
	}
	return b.items.Get(h), true
}

// Len returns the number of items.
func (b *Bag[T]) Len() int {
	defer runtime.KeepAlive(b)
	return b.core.count()
}

// Snapshot returns the items in a new slice, in no particular order.
func (b *Bag[T]) Snapshot() []T {
	b.beginLook()
	defer b.endLook()
	handles, result := b.core.getAll(false)
	mustSucceed("Bag.Snapshot", result)
	items := make([]T, len(handles))
	for i, h := range handles {
		items[i] = b.items.Get(h)
	}
	return items
}

// Clear removes every item.
func (b *Bag[T]) Clear() {
	handles, result := b.core.getAll(true)
	mustSucceed("Bag.Clear", result)
	b.awaitLook()
	for _, h := range handles {
		b.items.Take(h)
	}
}

func (b *Bag[T]) beginLook() {
	b.lookMu.Lock()
	b.looking.Store(true)
}

func (b *Bag[T]) endLook() {
	b.looking.Store(false)
	b.lookMu.Unlock()
}

// awaitLook waits for a Peek or Snapshot that may have seen a handle that the caller has since
// removed from the core.
func (b *Bag[T]) awaitLook() {
	if b.looking.Load() {
		b.lookMu.Lock()
		defer b.lookMu.Unlock()
	}
}

// mustSucceed panics on an error from C. Like append, a Bag has no way to report that memory ran out.
func mustSucceed(op string, result syscall.Errno) {
	if result == syscall.EINVAL {
		panic(fmt.Errorf("tpool: %s: the Bag was not made by NewBag", op))
	} else if result != 0 {
		panic(fmt.Errorf("tpool: %s: %w", op, result))
	}
}
