package bench

import (
	"runtime"
	"sync"
	"testing"

	"github.com/tpool/tpool"
)

type bag interface {
	Add(item *int)
	Take() (*int, bool)
}

type lockedSlice struct {
	mu    sync.Mutex
	items []*int
}

func (s *lockedSlice) Add(item *int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items = append(s.items, item)
}

func (s *lockedSlice) Take() (item *int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.items) - 1
	if last < 0 {
		return nil, false
	}
	item, s.items[last] = s.items[last], nil
	s.items = s.items[:last]
	return item, true
}

type channelBag chan *int

func (c channelBag) Add(item *int)      { c <- item }
func (c channelBag) Take() (*int, bool) { return <-c, true }

// sync.Pool is no peer, as it may lose an item.
var bags = []impl[bag]{
	{"tpool", func(*testing.B) bag { return tpool.NewBag[*int]() }},
	{"slice", func(*testing.B) bag { return new(lockedSlice) }},
	{"channel", func(*testing.B) bag { return make(channelBag, channelSize) }},
}

// An operation is an add and a take.
func addThenTake(b *testing.B, goroutines int) {
	compare(b, bags, func(b *testing.B, bag bag) {
		timed(b, func() {
			share(b.N, goroutines, func(lo, hi int) {
				item := new(int)
				for range hi - lo {
					bag.Add(item)
					_, ok := bag.Take()
					expect(ok, true)
				}
			})
		})
	})
}

func BenchmarkBag(b *testing.B)         { addThenTake(b, 1) }
func BenchmarkBagParallel(b *testing.B) { addThenTake(b, workers()) }

func BenchmarkBagHandoff(b *testing.B) {
	compare(b, bags, func(b *testing.B, bag bag) {
		item := new(int)
		timed(b, func() {
			go func() {
				for range b.N {
					bag.Add(item)
				}
			}()
			for left := b.N; left > 0; {
				if _, ok := bag.Take(); ok {
					left--
				} else {
					runtime.Gosched()
				}
			}
		})
	})
}
