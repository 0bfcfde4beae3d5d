// Package linearizability checks recorded histories of the bag against a sequential model. It is a
// module of its own, so that the checker is no requirement of tpool.
package linearizability

import (
	"math/bits"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

const (
	histories = 3000
	clients   = 4
	callsEach = 16 // so that each call can add a bit of its own
)

// A set has a bit for each item. An item is a set of one.
type set = uint64

type method string

const (
	add      method = "Add"
	take     method = "Take"
	peek     method = "Peek"
	length   method = "Len"
	snapshot method = "Snapshot"
	clearAll method = "Clear"
)

// Takes outnumber adds, because a nearly empty bag is the hard case.
var mix = []method{add, add, add, add, take, take, take, take, take, peek, length, snapshot, clearAll}

// A call records the items that went in or came out, and how many came out or were counted.
type call struct {
	method method
	items  set
	count  int
}

func (c call) apply(held set) (legal bool, next set) {
	found := c.count == min(1, bits.OnesCount64(held)) && bits.OnesCount64(c.items&held) == c.count
	switch c.method {
	case add:
		return true, held | c.items
	case take:
		return found, held &^ c.items
	case peek:
		return found, held
	case length:
		return c.count == bits.OnesCount64(held), held
	case snapshot:
		return c.count == bits.OnesCount64(held) && c.items == held, held
	default:
		return true, 0
	}
}

var model = porcupine.Model{
	Init: func() any { return set(0) },
	Step: func(held, input, _ any) (bool, any) { return input.(call).apply(held.(set)) },
}

func perform(bag *tpool.Bag[set], m method, fresh set) call {
	c := call{method: m}
	note := func(item set, ok bool) {
		if ok {
			c.items |= item
			c.count++
		}
	}
	switch m {
	case add:
		bag.Add(fresh)
		c.items = fresh
	case take:
		note(bag.Take())
	case peek:
		note(bag.Peek())
	case length:
		c.count = bag.Len()
	case snapshot:
		for _, item := range bag.Snapshot() {
			note(item, true)
		}
	case clearAll:
		bag.Clear()
	}
	return c
}

// record runs the clients on a new bag. On even seeds each keeps to one thread, and so one shard.
func record(seed uint64) []porcupine.Operation {
	bag := tpool.NewBag[set]()
	history := make([]porcupine.Operation, clients*callsEach)
	var clock, arrived atomic.Int64
	var wg sync.WaitGroup
	for client := range clients {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(client)))
			if seed%2 == 0 {
				runtime.LockOSThread()
				defer runtime.UnlockOSThread()
			}
			// A history is shorter than a wake-up, so clients that slept here would not overlap.
			for arrived.Add(1); arrived.Load() < clients; {
				runtime.Gosched()
			}
			for i := client * callsEach; i < (client+1)*callsEach; i++ {
				begin := clock.Add(1)
				c := perform(bag, mix[random.IntN(len(mix))], 1<<i)
				history[i] = porcupine.Operation{ClientId: client, Input: c, Call: begin, Return: clock.Add(1)}
			}
		})
	}
	wg.Wait()
	return history
}

func TestBagIsLinearizable(t *testing.T) {
	overlapped := 0
	for seed := range uint64(histories) {
		history := record(seed)
		require.True(t, porcupine.CheckOperations(model, history), "seed %d: %+v", seed, history)
		if slices.ContainsFunc(history, func(op porcupine.Operation) bool { return op.Return > op.Call+1 }) {
			overlapped++
		}
	}
	t.Logf("calls overlapped in %d of %d histories", overlapped, histories)
}

func TestModelRejectsAMissedItem(t *testing.T) {
	require.False(t, porcupine.CheckOperations(model, []porcupine.Operation{
		{Input: call{method: add, items: 1}, Call: 1, Return: 2},
		{Input: call{method: take}, Call: 3, Return: 8},
		{Input: call{method: add, items: 2}, Call: 4, Return: 5},
		{Input: call{method: take, items: 1, count: 1}, Call: 6, Return: 7},
	}))
}
