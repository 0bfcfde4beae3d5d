package tpool

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (t *table[T]) liveChunks() int { return t.numbers - len(t.spareNumbers) }

func TestTableHoldsAValueUntilItIsTaken(t *testing.T) {
	var words table[string]
	a, b := words.put("a"), words.put("b")
	assert.NotZero(t, a)
	assert.Equal(t, "a", words.get(a))
	words.set(a, "changed")
	assert.Equal(t, "changed", words.take(a))
	assert.Empty(t, words.get(a), "a taken value is not retained")
	assert.Equal(t, "b", words.take(b))
}

func TestTableReusesSlotsAroundThoseThatStay(t *testing.T) {
	var numbers table[int]
	kept := map[handle]int{}
	for i := range 1000 * chunkSlots {
		if h := numbers.put(i); i%1000 == 0 {
			kept[h] = i
		} else {
			numbers.take(h)
		}
	}
	assert.LessOrEqual(t, numbers.liveChunks(), keptChunks+runtime.GOMAXPROCS(0))
	assert.Len(t, kept, chunkSlots)
	for h, i := range kept {
		require.Equal(t, i, numbers.take(h))
	}
}

func TestTableShrinksAfterABurstAndGrowsAgain(t *testing.T) {
	const burst = 4 * keptChunks * chunkSlots
	var numbers table[int]
	for range 2 {
		handles := make([]handle, burst)
		for i := range handles {
			handles[i] = numbers.put(i)
		}
		for i, h := range handles {
			if numbers.take(h) != i {
				require.FailNow(t, "a value was overwritten", "%d", i)
			}
		}
		for range 2 * burst {
			numbers.take(numbers.put(0))
		}
		assert.LessOrEqual(t, numbers.liveChunks(), keptChunks+runtime.GOMAXPROCS(0))
	}
}

func TestTableServesManyGoroutinesWhilePsAreAdded(t *testing.T) {
	const goroutines, each = 4, 20_000
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var numbers table[int]
	var users sync.WaitGroup
	for g := range goroutines {
		handles := make(chan handle, 4*chunkSlots)
		users.Go(func() {
			defer close(handles)
			for i := range each {
				if i == each/2 {
					runtime.GOMAXPROCS(2 + g)
				}
				handles <- numbers.put(g*each + i)
			}
		})
		users.Go(func() {
			want, wrong := g*each, 0
			for h := range handles {
				if numbers.take(h) != want {
					wrong++
				}
				want++
			}
			assert.Zero(t, wrong)
		})
	}
	users.Wait()
}
