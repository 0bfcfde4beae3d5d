package tpool_test

import (
	"runtime"
	"sync"
	"testing"

	"github.com/tpool/tpool"
)

type bagPeer interface {
	Add(item *int)
	Take() (*int, bool)
}

type bagSlice struct {
	mu    sync.Mutex
	items []*int
}

func (s *bagSlice) Add(item *int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items = append(s.items, item)
}

func (s *bagSlice) Take() (item *int, ok bool) {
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

type bagChannel chan *int

func (c bagChannel) Add(item *int)      { c <- item }
func (c bagChannel) Take() (*int, bool) { return <-c, true }

type bagSyncPool struct{ pool sync.Pool }

func (p *bagSyncPool) Add(item *int) { p.pool.Put(item) }

func (p *bagSyncPool) Take() (*int, bool) {
	item, ok := p.pool.Get().(*int)
	return item, ok
}

// bagCompare runs workload on each peer. lossy tells it that Take may miss an item.
func bagCompare(b *testing.B, workload func(b *testing.B, peer bagPeer, lossy bool)) {
	b.Run("tpool", func(b *testing.B) { workload(b, tpool.NewBag[*int](), false) })
	b.Run("slice", func(b *testing.B) { workload(b, &bagSlice{}, false) })
	b.Run("channel", func(b *testing.B) { workload(b, make(bagChannel, 4096), false) })
	b.Run("sync.Pool", func(b *testing.B) { workload(b, &bagSyncPool{}, true) })
}

func bagAddThenTake(b *testing.B, peer bagPeer, lossy bool, next func() bool) {
	item := new(int)
	for next() {
		peer.Add(item)
		if _, ok := peer.Take(); !ok && !lossy {
			b.Error("an item was lost")
			return
		}
	}
}

func BenchmarkBagOneGoroutine(b *testing.B) {
	bagCompare(b, func(b *testing.B, peer bagPeer, lossy bool) { bagAddThenTake(b, peer, lossy, b.Loop) })
}

func BenchmarkBagParallel(b *testing.B) {
	bagCompare(b, func(b *testing.B, peer bagPeer, lossy bool) {
		b.RunParallel(func(pb *testing.PB) { bagAddThenTake(b, peer, lossy, pb.Next) })
	})
}

func BenchmarkBagProducerToConsumer(b *testing.B) {
	bagCompare(b, func(b *testing.B, peer bagPeer, lossy bool) {
		if lossy {
			b.Skip("it cannot promise to deliver an item")
		}
		var producer sync.WaitGroup
		defer producer.Wait()
		producer.Go(func() {
			item := new(int)
			for range b.N {
				peer.Add(item)
			}
		})
		for taken := 0; taken < b.N; {
			if _, ok := peer.Take(); ok {
				taken++
			} else {
				runtime.Gosched()
			}
		}
	})
}
