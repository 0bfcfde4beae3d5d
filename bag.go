//go:build cgo

package tpool

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/tpool/tpool/internal/goruntime"
)

// A Bag is an unordered collection for reusing costly things. Unlike a [sync.Pool] it never drops
// an item, and it can list them all. Any goroutine may use it, in a task or not.
//
// Every method takes effect at one instant during its call. Adding an item happens before the
// Take, Peek or Snapshot that returns it. Add and Take are the fast pair; the other methods may
// hold them up while they run.
//
// A Bag must come from [NewBag]. It needs no closing: once dropped, it is collected with its items.
type Bag[T any] struct {
	// One for each P, so that goroutines which take back what they added share no line. The bag is not
	// C's, as two calls to C would cost more than all the rest. A call that needs several locks them in order.
	shards []shard[T]
}

type shard[T any] struct {
	sync.Mutex
	items []T
	_     [96]byte // to a pair of lines of its own
}

// NewBag returns an empty bag.
func NewBag[T any]() *Bag[T] { return &Bag[T]{make([]shard[T], runtime.GOMAXPROCS(0))} }

func (b *Bag[T]) own(op string) *shard[T] {
	p := goruntime.Pin()
	goruntime.Unpin()
	if p >= len(b.shards) {
		b.mustBeMade(op)
		p %= len(b.shards)
	}
	return &b.shards[p]
}

func (b *Bag[T]) mustBeMade(op string) {
	if b.shards == nil {
		panic(fmt.Errorf("tpool: %s: the Bag was not made by NewBag", op))
	}
}

// Add puts item in the bag. An item added twice is in it twice.
func (b *Bag[T]) Add(item T) {
	s := b.own("Bag.Add")
	s.Lock()
	s.items = append(s.items, item)
	s.Unlock()
}

// Take removes an item and returns it, preferring the newest that was added on the caller's CPU.
// It reports false only if the bag was empty at some instant during the call.
func (b *Bag[T]) Take() (item T, ok bool) { return b.get(true) }

// Peek is like [Bag.Take] but leaves the item in the bag, where another goroutine may take it at
// any time.
func (b *Bag[T]) Peek() (item T, ok bool) { return b.get(false) }

func (b *Bag[T]) get(takes bool) (item T, ok bool) {
	own := b.own("Bag.Take or Peek")
	own.Lock()
	item, ok = own.newest(takes)
	own.Unlock()
	if ok {
		return item, true
	}
	return b.search(own, takes)
}

// search keeps the empty shards locked, or an item could be added behind it while the one ahead is taken.
func (b *Bag[T]) search(own *shard[T], takes bool) (item T, ok bool) {
	var source *shard[T]
	locked := 0
	for hasOwn := false; locked < len(b.shards) && (!ok || takes && !hasOwn); locked++ {
		s := &b.shards[locked]
		s.Lock()
		if hasOwn = hasOwn || s == own; !ok {
			source = s
			item, ok = s.newest(takes)
		}
	}
	if ok && takes && source != own {
		own.takeAlong(source)
	}
	for i := range locked {
		b.shards[i].Unlock()
	}
	return item, ok
}

// takeAlong moves up to half of source's items, so that a consumer does not meet its producer at each one.
func (s *shard[T]) takeAlong(source *shard[T]) {
	const mostMoved = 256
	if len(s.items) > 0 {
		return // they would bury what has just been added here
	}
	kept := len(source.items) - min(len(source.items)/2, mostMoved)
	s.items = append(s.items, source.items[kept:]...)
	clear(source.items[kept:])
	source.items = source.items[:kept]
}

func (s *shard[T]) newest(takes bool) (item T, ok bool) {
	const keptCapacity = 4096
	last := len(s.items) - 1
	if last < 0 {
		return item, false
	}
	if item = s.items[last]; takes {
		s.items[last], s.items = *new(T), s.items[:last]
		if last == 0 && cap(s.items) > keptCapacity {
			s.items = nil
		}
	}
	return item, true
}

// atOnce visits each shard, at one instant.
func (b *Bag[T]) atOnce(visit func(*shard[T])) {
	for i := range b.shards {
		b.shards[i].Lock()
	}
	for i := range b.shards {
		visit(&b.shards[i])
		b.shards[i].Unlock()
	}
}

// Len returns the number of items.
func (b *Bag[T]) Len() (n int) {
	b.atOnce(func(s *shard[T]) { n += len(s.items) })
	return n
}

// Snapshot returns the items in a new slice, in no particular order.
func (b *Bag[T]) Snapshot() []T {
	items := []T{}
	b.atOnce(func(s *shard[T]) { items = append(items, s.items...) })
	return items
}

// Clear removes every item.
func (b *Bag[T]) Clear() { b.atOnce(func(s *shard[T]) { s.items = nil }) }
