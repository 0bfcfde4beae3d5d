package tpool_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

// A node of a random tree runs its children on one executor, in one of several ways.
type node struct {
	value    uint64
	form     form
	executor int
	blocks   bool
	children []*node
}

type form int

const (
	byJoin form = iota
	byGroup
	byFutures
	byFor
	byMap
	byDo
	forms
)

// forestLevels is the number of executors. A node uses its parent's or a later one, as a program
// must order its in-flight limits like locks.
const forestLevels = 6

func randomTree(random *rand.Rand, depth, executor int) *node {
	if random.IntN(3) == 0 {
		executor += random.IntN(forestLevels - executor)
	}
	n := &node{value: random.Uint64(), form: form(random.IntN(int(forms))), executor: executor, blocks: random.IntN(4) == 0}
	if depth > 0 {
		for range 1 + random.IntN(4) {
			n.children = append(n.children, randomTree(random, depth-1-random.IntN(min(depth, 2)), executor))
		}
	}
	return n
}

// combine depends on the order of its values, so a result in the wrong place shows.
func combine(value uint64, children []uint64) uint64 {
	for _, child := range children {
		value = value*1_000_003 + child
	}
	return value
}

func (n *node) serial() uint64 {
	var results []uint64
	for _, child := range n.children {
		results = append(results, child.serial())
	}
	return combine(n.value, results)
}

// A level is an executor with a count of the tasks that compute in it.
type level struct {
	tpool.Executor
	limit   int
	running gauge
}

type forest [forestLevels]level

func newForest(t *testing.T, random *rand.Rand) *forest {
	var f forest
	for i := range f {
		f[i].limit = 1 + random.IntN(3)
	}
	pool := strictPool(t, f[0].limit)
	outer := limitRunning(t, pool, f[1].limit)
	f[0].Executor, f[1].Executor = pool, outer
	f[2].Executor = limitRunning(t, outer, f[2].limit)
	f[3].Executor = strictPool(t, f[3].limit)
	f[4].Executor, f[4].limit = limitInFlight(t, outer, 1), 1
	f[5].Executor, f[5].limit = newLane(t, tpool.LaneConfig{}), 1
	return &f
}

func (f *forest) compute() {
	for i := range f {
		if f[i].Current() {
			f[i].running.enter()
			defer f[i].running.leave()
		}
	}
	runtime.Gosched()
}

func (f *forest) evaluate(n *node) (uint64, error) {
	f.compute()
	defer f.compute()
	ex := f[n.executor].Executor
	results := make([]uint64, len(n.children))
	var err error
	run := func() {
		err = n.form.run(ex, len(results), func(i int) (err error) {
			if !ex.Current() {
				return errors.New("a child ran off its executor")
			}
			results[i], err = f.evaluate(n.children[i])
			return err
		})
	}
	if n.blocks {
		tpool.Blocking(run)
	} else {
		run()
	}
	return combine(n.value, results), err
}

func (f form) run(ex tpool.Executor, n int, child func(i int) error) error {
	errs := make([]error, n)
	switch f {
	case byJoin:
		if n > 0 {
			return tpool.Join(ex, func() error { return f.run(ex, n-1, child) }, func() error { return child(n - 1) })
		}
	case byGroup:
		group, _ := tpool.NewGroup(background, ex)
		for i := range n {
			group.Go(func() error { return child(i) })
		}
		return group.Wait()
	case byFutures:
		var futures []*tpool.Future[struct{}]
		for i := range n {
			futures = append(futures, submit(background, ex, func() error { return child(i) }))
		}
		for i, future := range futures {
			errs[i] = errorOf(future.Wait())
		}
	case byFor:
		if err := tpool.For(background, ex, n, eachIndex(func(i int) { errs[i] = child(i) })); err != nil {
			return err
		}
	case byMap:
		return errorOf(tpool.Map(background, ex, upTo(n), func(_ context.Context, i int) (int, error) {
			return i, child(i)
		}))
	default:
		for i := range n {
			errs[i] = ex.Do(background, func() error { return child(i) })
		}
	}
	return errors.Join(errs...)
}

func TestRandomTreesGiveTheSerialResultAndKeepEveryCap(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			f, tree := newForest(t, random), randomTree(random, 6, 0)
			var result uint64
			require.NoError(t, receive(t, async(func() (err error) {
				result, err = f.evaluate(tree)
				return err
			})))
			assert.Equal(t, tree.serial(), result)
			for i := range f {
				require.NoError(t, f[i].Wait())
				assert.LessOrEqual(t, f[i].running.highest(), f[i].limit, "executor %d", i)
				assert.Zero(t, loadOf(f[i].Stats()))
			}
		})
	}
}
