package tpool

import (
	"sync"
	"sync/atomic"
)

// A bagHandle stands for a slot in C. The zero handle means no item.
type bagHandle uintptr

// The states of a slot, in the order that it cycles through them.
const (
	bagSlotFree uint32 = iota
	bagSlotClaimed
	bagSlotFilled
)

const bagFirstSlots = 8

type bagSlot[T any] struct {
	state  atomic.Uint32
	handle bagHandle
	item   T
}

func (s *bagSlot[T]) claim() bool { return s.state.CompareAndSwap(bagSlotFree, bagSlotClaimed) }

// bagSlots holds a bag's items while C holds their handles. Each bag has its own, because a
// process-wide table would keep a bag alive for ever once an item pointed back at it.
type bagSlots[T any] struct {
	table atomic.Pointer[[]atomic.Pointer[bagSlot[T]]] // by handle - 1; written under mu

	// Slots lately freed, by P, so that Ps share no free list. They are only hints: the sweep
	// finds those that the pool drops, and may claim those that it keeps.
	freed sync.Pool

	mu    sync.Mutex
	swept int // where the sweep resumes; under mu
}

func (s *bagSlots[T]) put(item T) bagHandle {
	slot, _ := s.freed.Get().(*bagSlot[T])
	if slot == nil || !slot.claim() {
		slot = s.sweep()
	}
	slot.item = item
	slot.state.Store(bagSlotFilled)
	return slot.handle
}

// get returns a filled slot. Reading the state orders put before the caller in Go's memory
// model, which does not see the hand-over in C.
func (s *bagSlots[T]) get(h bagHandle) *bagSlot[T] {
	slot := (*s.table.Load())[h-1].Load()
	if slot.state.Load() != bagSlotFilled {
		panic("tpool: a Bag gave out an item twice")
	}
	return slot
}

func (s *bagSlots[T]) remove(h bagHandle) (item T) {
	slot := s.get(h)
	item, slot.item = slot.item, item
	slot.state.Store(bagSlotFree)
	s.freed.Put(slot)
	return item
}

// sweep claims the next free slot of the table.
func (s *bagSlots[T]) sweep() *bagSlot[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		table := s.table.Load()
		if table == nil || s.swept == len(*table) {
			s.growOrRewind(table)
			continue
		}
		entry := &(*table)[s.swept]
		s.swept++
		if entry.Load() == nil {
			// Made one by one, slots come from each P's own spans and share no cache line across Ps.
			entry.Store(&bagSlot[T]{handle: bagHandle(s.swept)})
		}
		if slot := entry.Load(); slot.claim() {
			return slot
		}
	}
}

// growOrRewind ends a sweep. It starts over only if half of the slots are free, which keeps the
// amortised cost of a claim constant.
func (s *bagSlots[T]) growOrRewind(table *[]atomic.Pointer[bagSlot[T]]) {
	free := 0
	for i := range s.swept {
		if (*table)[i].Load().state.Load() == bagSlotFree {
			free++
		}
	}
	if free > s.swept/2 {
		s.swept = 0
		return
	}
	grown := make([]atomic.Pointer[bagSlot[T]], max(2*s.swept, bagFirstSlots))
	for i := range s.swept {
		grown[i].Store((*table)[i].Load())
	}
	s.table.Store(&grown)
}
