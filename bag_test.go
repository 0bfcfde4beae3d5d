package tpool

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTakeFromAnotherShardBringsMoreAlong(t *testing.T) {
	for own := range 2 {
		bag := &Bag[int]{make([]shard[int], 2)}
		bag.shards[1-own].items = []int{1, 2, 3, 4, 5}
		item, _ := bag.search(&bag.shards[own], true)
		assert.Equal(t, 5, item)
		assert.Equal(t, []int{3, 4}, bag.shards[own].items)
		assert.Equal(t, []int{1, 2}, bag.shards[1-own].items)
	}
}
