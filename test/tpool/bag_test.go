package tpool_test

import (
	"runtime"
	"slices"
	"sync"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

// bagWatch runs body on n goroutines, and watch on this one until they are done.
func bagWatch(n int, body func(index int), watch func()) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { body(i) })
	}
	done := make(chan struct{})
	go func() {
		wg.Wait()
		close(done)
	}()
	for {
		select {
		case <-done:
			return
		default:
			watch()
		}
	}
}

func TestBagHoldsWhatWasAdded(t *testing.T) {
	bag := tpool.NewBag[int]()
	_, ok := bag.Take()
	assert.False(t, ok)
	_, ok = bag.Peek()
	assert.False(t, ok)
	assert.Empty(t, bag.Snapshot())

	added := []int{0, 7, 7, 9}
	for _, item := range added {
		bag.Add(item)
	}
	peeked, ok := bag.Peek()
	assert.True(t, ok)
	assert.Contains(t, added, peeked)
	assert.Equal(t, len(added), bag.Len())
	assert.ElementsMatch(t, added, bag.Snapshot())

	taken, ok := bag.Take()
	assert.True(t, ok)
	assert.ElementsMatch(t, added, append(bag.Snapshot(), taken))

	bag.Clear()
	assert.Zero(t, bag.Len())
}

func TestBagZeroValuePanics(t *testing.T) {
	var bag tpool.Bag[int]
	assert.PanicsWithError(t, "tpool: Bag.Add: the Bag was not made by NewBag", func() { bag.Add(1) })
}

func TestBagKeepsItemsOfEndedThreads(t *testing.T) {
	bag := tpool.NewBag[int]()
	var added []int
	for i := range 50 {
		var wg sync.WaitGroup
		wg.Go(func() {
			runtime.LockOSThread() // the thread ends with the goroutine
			bag.Add(i)
		})
		wg.Wait()
		added = append(added, i)
	}
	runtime.GC()
	assert.ElementsMatch(t, added, bag.Snapshot())
}

// The items are written without other ordering, so -race checks the edge from Add to Take.
func TestBagGivesAnItemForEachSemaphoreToken(t *testing.T) {
	const pairs, each = 3, 5000
	bag := tpool.NewBag[*int]()
	tokens := make(chan struct{}, pairs*each)
	uses := make([]int, pairs*each)
	var wg sync.WaitGroup
	for pair := range pairs {
		wg.Go(func() {
			for i := pair * each; i < (pair+1)*each; i++ {
				uses[i]++
				bag.Add(&uses[i])
				tokens <- struct{}{}
			}
		})
		wg.Go(func() {
			for range each {
				<-tokens
				if item, ok := bag.Take(); assert.True(t, ok) {
					*item++
				}
			}
		})
	}
	wg.Wait()
	assert.Equal(t, slices.Repeat([]int{2}, len(uses)), uses)
}

func TestBagLooksSeeOnlyLiveItems(t *testing.T) {
	const holders = 4
	bag := tpool.NewBag[int]()
	for item := 1; item <= holders+1; item++ {
		bag.Add(item)
	}
	bagWatch(holders, func(int) {
		for range 20000 {
			item, ok := bag.Take()
			assert.True(t, ok)
			bag.Add(item)
		}
	}, func() {
		peeked, _ := bag.Peek()
		require.Positive(t, peeked)
		require.Contains(t, []int{1, 2, 3, 4, 5}, bag.Len())

		items := slices.Sorted(slices.Values(bag.Snapshot()))
		require.NotEmpty(t, items)
		require.Positive(t, items[0])
		require.Len(t, slices.Compact(items), len(items))
	})
}

func TestBagClearRacesEveryOtherMethod(t *testing.T) {
	const adders, each = 3, 5000
	bag := tpool.NewBag[int]()
	var taken sync.Map
	bagWatch(adders, func(index int) {
		for i := range each {
			bag.Add(index*each + i + 1)
			if i%16 == 0 {
				assert.NotContains(t, bag.Snapshot(), 0)
			} else if item, ok := bag.Take(); ok {
				_, again := taken.LoadOrStore(item, true)
				assert.False(t, again || item == 0, "took %d", item)
			}
		}
	}, bag.Clear)
	bag.Clear()
	assert.Empty(t, bag.Snapshot())
}

type bagMember struct{ home *tpool.Bag[*bagMember] }

func bagAddMember(bag *tpool.Bag[*bagMember]) weak.Pointer[bagMember] {
	member := &bagMember{home: bag}
	bag.Add(member)
	return weak.Make(member)
}

func TestBagForgetsRemovedItems(t *testing.T) {
	bag := tpool.NewBag[*bagMember]()
	for name, remove := range map[string]func(){"Take": func() { bag.Take() }, "Clear": bag.Clear} {
		member := bagAddMember(bag)
		runtime.GC()
		require.NotNil(t, member.Value(), name)
		remove()
		runtime.GC()
		assert.Nil(t, member.Value(), name)
	}
	runtime.KeepAlive(bag)
}

func TestBagIsCollectedThoughItsItemsPointAtIt(t *testing.T) {
	member := bagAddMember(tpool.NewBag[*bagMember]())
	for range 3 { // the runtime holds a used sync.Pool for two cycles
		runtime.GC()
	}
	assert.Nil(t, member.Value())
}

func TestBagReusesItsMemory(t *testing.T) {
	bag := tpool.NewBag[int]()
	refill := func() {
		bag.Clear()
		runtime.GC()
		runtime.GC() // empties every sync.Pool
		for i := range 10000 {
			bag.Add(i)
		}
	}
	liveBytes := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for range 4 {
		refill()
	}
	before := liveBytes()
	for range 20 {
		refill()
	}
	assert.Less(t, liveBytes()-before, int64(1<<20))
	assert.Equal(t, 10000, bag.Len())
}
