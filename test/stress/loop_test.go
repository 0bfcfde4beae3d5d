package stress

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/tpool/tpool"
)

const (
	maxLoop  = 200
	maxGrain = 16
)

func (a *actor) stepMap(ctx context.Context, n *node) {
	t := a.newTask(n, true)
	visits := make([]int, 1+a.IntN(maxLoop))
	elements := make([]*int, len(visits))
	for i := range visits {
		elements[i] = &visits[i]
	}
	taskElement := pick(a.dice, elements)
	out, err := tpool.Map(ctx, n.Executor, elements, func(_ context.Context, element *int) (*int, error) {
		if *element++; element == taskElement {
			return element, t.run()
		}
		return element, nil
	})
	if !excused(ctx, n, err) {
		a.expectResult(ctx, err, t)
	}
	for i, visited := range visits {
		if visited > 1 || (err == nil && (visited == 0 || out[i] != elements[i])) {
			a.Failf("a wrong element", "%d of %d was visited %d times", i, len(visits), visited)
		}
	}
}

// A loop is the books on a For or a Reduce, which runs its task at one index.
type loop struct {
	task               *task
	taskIndex          int
	visits             []int
	minGrain, maxGrain int
	shortRanges        atomic.Int32
}

func (a *actor) newLoop(n *node) *loop {
	l := &loop{task: a.newTask(n, true), visits: make([]int, 1+a.IntN(maxLoop))}
	l.taskIndex = a.IntN(len(l.visits))
	l.minGrain = pick(a.dice, []int{0, a.IntN(maxGrain)})
	l.maxGrain = pick(a.dice, []int{0, l.minGrain + a.IntN(maxGrain)})
	if errors.Is(l.task.ending, errTask) { // a body has no error to return
		l.task.ending = nil
	}
	return l
}

func (l *loop) grain() tpool.LoopOption { return tpool.WithGrain(l.minGrain, l.maxGrain) }

func (l *loop) visit(lo, hi int) {
	t := l.task
	defer t.enter(t.node)()
	if size := hi - lo; size < 1 || (l.maxGrain > 0 && size > l.maxGrain) || (size < l.minGrain && l.shortRanges.Add(1) > 1) {
		t.Failf("a wrong range", "[%d, %d) of %d with a grain of %d to %d", lo, hi, len(l.visits), l.minGrain, l.maxGrain)
	}
	t.compute(t.node)
	for i := lo; i < hi; i++ {
		if l.visits[i]++; i == l.taskIndex {
			t.runPlain()
		}
	}
}

func (a *actor) expectVisits(ctx context.Context, l *loop, err error) {
	if !excused(ctx, l.task.node, err) {
		a.expectResult(ctx, err, l.task)
	}
	for i, visited := range l.visits {
		if visited > 1 || (err == nil && visited == 0) {
			a.Failf("a wrong index", "%d of %d was visited %d times", i, len(l.visits), visited)
		}
	}
}

func (a *actor) stepFor(ctx context.Context, n *node) {
	l := a.newLoop(n)
	a.expectVisits(ctx, l, tpool.For(ctx, n.Executor, len(l.visits), l.visit, l.grain()))
}

func (a *actor) stepReduce(ctx context.Context, n *node) {
	type span struct{ lo, hi int }
	l := a.newLoop(n)
	all, err := tpool.Reduce(ctx, n.Executor, len(l.visits), func(lo, hi int) span {
		l.visit(lo, hi)
		return span{lo, hi}
	}, func(left, right span) span {
		a.Equal(left.hi, right.lo)
		return span{left.lo, right.hi}
	}, l.grain())
	a.expectVisits(ctx, l, err)
	a.True(err != nil || all == span{0, len(l.visits)})
}
