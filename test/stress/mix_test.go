package stress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tpool/tpool"
)

// The mix cannot deadlock by its own fault, because every wait goes one way (see mayWait), and
// because it has less fuel than a pool has threads. So a hang is the library's.
const (
	fuel         = 300 // steps in a round; each thread that waits has used one
	maxBatch     = 8
	maxTaskSteps = 2
	maxTimeout   = 300 * time.Microsecond
	noClient     = -1
)

var (
	errTask  = errors.New("the task's own error")
	errPanic = errors.New("the task's own panic")

	// OnPanic gets this one only if a Goexit has ended its waiter, or a Close has come before the wait.
	errPanicOfAwaited = fmt.Errorf("%w, with a waiter", errPanic)
)

type mix struct {
	*world
	fuel        atomic.Int32
	closingFuel int32 // below which executors may be closed
	goexits     bool
	clients     sync.Map // their goroutines, as keys

	mu     sync.Mutex
	audits []func() // to run once the world is idle
}

func (m *mix) atEnd(audit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.audits = append(m.audits, audit)
}

// An actor is a client goroutine or a task.
type actor struct {
	*mix
	dice
	node              *node // nil for a client
	held              uint  // the in-flight views of this task and of all that wait for it
	awaited           bool
	caller            string // the goroutine of the client that waits for it, through any tasks
	client, submitted int
}

func goroutineID() string {
	var header [32]byte
	return strings.Fields(string(header[:runtime.Stack(header[:], false)]))[1]
}

// ---- Tasks ----

type task struct {
	actor
	submitter, order int   // where the order of starts is promised
	ending           error // nil, errTask, errPanic or ErrGoexit
	ranOnCaller      bool
	runs             int // plain, so that the race detector checks that a wait orders it
}

func (a *actor) newTask(n *node, awaited bool) *task {
	a.submitted++
	t := &task{
		actor:     actor{mix: a.mix, dice: newDice(a.Uint64()), node: n, held: n.inFlightPath, awaited: awaited, client: noClient},
		submitter: noClient, order: a.submitted,
	}
	if awaited {
		t.held |= a.held
		t.caller = a.caller
	} else if n.isSerial() {
		t.submitter = a.client
	}
	if a.oneIn(8) {
		t.ending = pick(a.dice, []error{errTask, errPanic, tpool.ErrGoexit})
	}
	if errors.Is(t.ending, tpool.ErrGoexit) && !a.goexits {
		t.ending = nil
	}
	return t
}

func (t *task) run() error {
	defer func() { t.runs++ }()
	defer t.enter(t.node)()
	id := goroutineID()
	if _, t.ranOnCaller = t.clients.Load(id); t.ranOnCaller {
		t.True(t.node.root.anyThread && t.caller == id, "a caller ran work that it must not")
	}
	if t.submitter != noClient {
		t.Less(t.node.lastOrder[t.submitter], t.order)
		t.node.lastOrder[t.submitter] = t.order
	}
	other := pick(t.dice, t.nodes)
	t.Equal(t.node.isBelow(other), other.Current())
	t.compute(t.node)
	for steps := t.IntN(maxTaskSteps + 1); steps > 0 && t.takeStep(); steps-- {
		t.compute(t.node)
	}
	if errors.Is(t.ending, tpool.ErrGoexit) {
		runtime.Goexit()
	} else if errors.Is(t.ending, errPanic) {
		if t.awaited && (t.goexits || t.closingFuel >= 0) {
			panic(errPanicOfAwaited)
		} else if !t.awaited {
			t.panics.Add(1)
		}
		panic(errPanic)
	}
	return t.ending
}

func (t *task) runPlain() { _ = t.run() } // nobody wants its error

// expectRuns checks how often a task without a waiter ran.
func (m *mix) expectRuns(n *node, accepted bool, runs int) {
	if !accepted {
		m.Zero(runs)
	} else if runs != 0 || !n.mayDropTasks() {
		m.Equal(1, runs)
	}
}

func (t *task) expectAtEnd(accepted bool) { t.atEnd(func() { t.expectRuns(t.node, accepted, t.runs) }) }

// expectResult checks what a waiter got from tasks that have all ended: the ending of one that ran,
// or the reason that one did not.
func (a *actor) expectResult(ctx context.Context, err error, tasks ...*task) {
	allPassed, explained := true, a.goexits && errors.Is(err, tpool.ErrGoexit) // from work that one ran inline
	for _, t := range tasks {
		a.LessOrEqual(t.runs, 1)
		allPassed = allPassed && t.runs == 1 && t.ending == nil
		if t.runs == 0 {
			explained = explained || excused(ctx, t.node, err)
		} else {
			explained = explained || (t.ending != nil && errors.Is(err, t.ending))
		}
	}
	a.True(explained || (allPassed && err == nil), "unexplained result: %v", err)
}

// excused reports whether err comes from a close or from the end of ctx.
func excused(ctx context.Context, n *node, err error) bool {
	return (errors.Is(err, tpool.ErrClosed) && n.mayBeClosed()) || (err != nil && errors.Is(err, ctx.Err()))
}

func (a *actor) succeeded(ctx context.Context, n *node, err error) bool {
	return !excused(ctx, n, err) && a.NoError(err)
}

// ---- The rules ----

func (a *actor) isInside(n *node) bool   { return a.node != nil && a.node.root == n.root }
func (a *actor) isUpstream(n *node) bool { return a.node == nil || a.node.root.index < n.root.index }
func (a *actor) maySubmit(n *node) bool  { return a.isInside(n) || a.isUpstream(n) }

// Waits go to later roots, and within a pool take in-flight slots in the order of the nodes. The
// slots that the waiter has itself do not count, as the library must lend them.
func (a *actor) mayWait(n *node) bool {
	switch {
	case !a.isInside(n):
		return a.isUpstream(n)
	case n.root.fewThreads:
		return n.parent == nil || n == a.node
	default:
		needed := n.inFlightPath &^ a.node.inFlightPath
		return needed == 0 || needed&-needed > a.held
	}
}

func (a *actor) briefContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), time.Duration(a.Int64N(int64(maxTimeout))))
}

// ---- Steps that any actor may take on any node ----

func (a *actor) stepTryGo(ctx context.Context, n *node) {
	t := a.newTask(n, false)
	err := n.TryGo(t.runPlain)
	full := errors.Is(err, tpool.ErrFull) && !a.isInside(n) && n.queueSize != tpool.Unbounded
	t.expectAtEnd(!full && a.succeeded(ctx, n, err))
}

func (a *actor) stepGo(ctx context.Context, n *node) {
	if a.maySubmit(n) {
		t := a.newTask(n, false)
		t.expectAtEnd(a.succeeded(ctx, n, n.GoContext(ctx, t.runPlain)))
	}
}

func (a *actor) stepBatch(ctx context.Context, n *node) {
	if !a.maySubmit(n) {
		return
	}
	tasks := make([]*task, 1+a.IntN(maxBatch))
	fns := make([]func(), len(tasks))
	for i := range tasks {
		tasks[i] = a.newTask(n, false)
		fns[i] = tasks[i].runPlain
	}
	accepted, err := n.GoBatch(fns)
	a.Equal(a.succeeded(ctx, n, err), accepted == len(fns))
	for i, t := range tasks {
		t.expectAtEnd(i < accepted)
	}
}

func (a *actor) stepNative(ctx context.Context, n *node) {
	if !a.maySubmit(n) {
		return
	}
	called := n == a.node && a.oneIn(2)
	native := newNativeTask(n.Executor, !called && n.kind == pool && !n.anyThread && a.oneIn(2))
	if called {
		native.call()
	}
	accepted := called || a.succeeded(ctx, n, native.submit())
	a.atEnd(func() {
		runs, failure := native.end()
		a.expectRuns(n, accepted, runs)
		a.Zero(failure)
	})
}

// The view is dropped, and may be collected, while its task is queued or running.
func (a *actor) stepPassingView(ctx context.Context, n *node) {
	if n.kind == lane {
		return
	}
	if view, err := n.Executor.(limiter).LimitRunning(maxLimit, a.rank()...); a.succeeded(ctx, n, err) {
		t := a.newTask(n, false)
		t.submitter = noClient
		t.expectAtEnd(a.succeeded(ctx, n, view.TryGo(t.runPlain)))
	}
}

func (a *actor) stepBlock(context.Context, *node) {
	tpool.Blocking(func() {
		runtime.Gosched()
		if a.oneIn(3) {
			a.takeStep()
		}
	})
}

func (a *actor) stepYield(context.Context, *node) {
	for range 1 + a.IntN(maxBatch) {
		tpool.Yield()
	}
}

func (a *actor) stepHazard(_ context.Context, n *node) {
	if hazard := n.root.hazard; hazard != nil && a.isInside(n) {
		hazard.Lock()
		defer hazard.Unlock()
		tpool.Yield()
		tpool.Blocking(runtime.Gosched)
	}
}

// An in-flight view stays above 1, as becoming serial changes which waits are errors.
func (a *actor) stepResize(ctx context.Context, n *node) {
	if !n.resizes {
		return
	}
	size := 1 + a.IntN(n.limit)
	if n.kind == inFlight {
		size = max(size, 2)
	}
	a.succeeded(ctx, n, n.Executor.(limiter).Resize(size))
}

func (a *actor) stepWait(_ context.Context, n *node) {
	switch {
	case a.node.isBelow(n):
		a.ErrorIs(pick(a.dice, []func() error{n.Wait, n.Close})(), tpool.ErrDeadlock)
	case a.isUpstream(n) && a.oneIn(4):
		a.NoError(n.Wait())
	default:
		a.NoError(n.Dump(io.Discard))
	}
}

func (a *actor) stepClose(_ context.Context, n *node) {
	if a.fuel.Load() >= a.closingFuel || !a.isUpstream(n) || !a.oneIn(3) {
		return
	}
	if a.oneIn(3) {
		a.closeAndCheck(n)
		return
	}
	ctx, cancel := a.briefContext()
	defer cancel()
	n.closed.Store(true)
	n.shutDown.Store(true)
	if err := n.Shutdown(ctx); err != nil {
		a.ErrorIs(err, context.DeadlineExceeded)
	}
}

// A broadcast waits for every task that has begun, so none may wait for its caller.
func (a *actor) stepBroadcast(ctx context.Context, n *node) {
	root := n.root
	unwanted := a.isInside(root) && !a.awaited && a.held == 0
	if root.kind != pool || (!a.isUpstream(root) && !unwanted) || !a.oneIn(3) {
		return
	}
	var reached atomic.Int32
	err := root.Executor.(*tpool.Pool).Broadcast(ctx, func() error {
		defer a.enter(root)()
		a.compute(root)
		reached.Add(1)
		return nil
	})
	if root.anyThread {
		a.Error(err)
		a.Zero(reached.Load())
	} else if a.succeeded(ctx, root, err) {
		a.Positive(reached.Load())
	}
}

// ---- Steps that wait for work ----

func (a *actor) stepDo(ctx context.Context, n *node) {
	t := a.newTask(n, true)
	a.expectResult(ctx, n.Do(ctx, t.run), t)
	if a.node == nil && t.runs > 0 {
		a.Equal(n.root.anyThread, t.ranOnCaller)
	}
	t.expectAtEnd(t.runs > 0)
}

func (a *actor) stepFuture(ctx context.Context, n *node) {
	t := a.newTask(n, true)
	future := tpool.Submit(ctx, n.Executor, func(context.Context) (*task, error) { return t, t.run() })
	if a.oneIn(3) {
		brief, cancel := a.briefContext()
		defer cancel()
		_, _ = future.WaitContext(brief) // whether or not it gives up, Wait must still have the result
	}
	value, err := future.Wait()
	a.expectResult(ctx, err, t)
	a.True(err != nil || value == t)
	t.expectAtEnd(t.runs > 0)
}

func (a *actor) stepJoin(_ context.Context, n *node) {
	first, second := a.newTask(n, true), a.newTask(n, true)
	a.expectResult(context.Background(), tpool.Join(n.Executor, first.run, second.run), first, second)
	a.Equal(first.runs, second.runs)
}

func (a *actor) stepGroup(ctx context.Context, n *node) {
	group, _ := tpool.NewGroup(ctx, n.Executor)
	members := make([]*task, 1+a.IntN(maxBatch))
	for i := range members {
		members[i] = a.newTask(n, true)
		group.Go(members[i].run)
	}
	a.expectResult(context.Background(), group.Wait(), members...)
}

// ---- Driving ----

// takeStep reports false once the fuel has run out.
func (a *actor) takeStep() bool {
	if a.fuel.Add(-1) < 0 {
		return false
	}
	n := pick(a.dice, a.nodes)
	step, waits := pick(a.dice, []func(context.Context, *node){
		a.stepTryGo, a.stepGo, a.stepBatch, a.stepNative, a.stepNative, a.stepPassingView, a.stepBlock, a.stepBlock,
		a.stepHazard, a.stepResize, a.stepWait, a.stepClose, a.stepBroadcast, a.stepYield,
	}), a.oneIn(3)
	if waits {
		step = pick(a.dice, []func(context.Context, *node){
			a.stepDo, a.stepFuture, a.stepJoin, a.stepGroup, a.stepMap, a.stepFor, a.stepReduce,
		})
	}
	if a.node != nil && (a.oneIn(3) || (waits && !a.mayWait(n))) {
		n = a.node
	}
	ctx := context.Background()
	if a.oneIn(4) {
		brief, cancel := a.briefContext()
		defer cancel()
		ctx = brief
	}
	step(ctx, n)
	return true
}

// runClient goes on in a new goroutine if a Goexit, in work that the client ran itself, ends this one.
func (a *actor) runClient(clients *sync.WaitGroup) {
	a.caller = goroutineID()
	a.clients.Store(a.caller, nil)
	exited := true
	defer func() {
		if exited && a.True(a.goexits, "a client was ended") {
			clients.Go(func() { a.runClient(clients) })
		}
	}()
	for a.takeStep() {
	}
	exited = false
}

// runMix returns once the world is idle, having checked that each task ended as it was told.
func (w *world) runMix(d dice, goexits bool) {
	m := &mix{world: w, goexits: goexits, closingFuel: pick(d, []int32{-1 << 31, d.Int32N(fuel)})}
	m.fuel.Store(fuel)
	var clients sync.WaitGroup
	for i := range 1 + d.IntN(maxClients) {
		client := &actor{mix: m, dice: newDice(d.Uint64()), client: i}
		clients.Go(func() { client.runClient(&clients) })
	}
	clients.Wait()
	// Tasks submit to earlier roots too, but not once the fuel is gone and every step has returned.
	for range 2 {
		for _, n := range w.nodes {
			w.NoError(n.Wait())
		}
	}
	for _, audit := range m.audits {
		audit()
	}
}
