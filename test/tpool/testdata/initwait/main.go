// Initwait makes executors and submits during package initialization, where each wait must be refused.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/tpool/tpool"
)

var (
	ctx    = context.Background()
	pool   = must(tpool.New(tpool.Config{Parallelism: 1, QueueSize: 2}))
	lane   = must(tpool.NewLane(tpool.LaneConfig{}))
	future = tpool.Submit(ctx, pool, func(context.Context) (string, error) { return "the tasks ran", nil })
	group  *tpool.Group
	when   string
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func never() error { panic("a refused task ran") }

// deep calls fn beneath more frames than one look at the stack takes in.
func deep(frames int, fn func() error) error {
	if frames == 0 {
		return fn()
	}
	return deep(frames-1, fn)
}

func init() {
	group, _ = tpool.NewGroup(ctx, pool)
	group.Go(func() error {
		when = "after initialization"
		return nil
	})
	hooked := tpool.ThreadConfig{OnStart: never}
	for name, err := range map[string]error{
		"Do":                   lane.Do(ctx, never),
		"Do, deep in calls":    deep(500, func() error { return lane.Do(ctx, never) }),
		"Go on a full queue":   pool.Go(func() { _ = never() }),
		"Future.Wait":          errorOf(future.Wait()),
		"Group.Wait":           group.Wait(),
		"Join":                 tpool.Join(lane, never, never),
		"For":                  tpool.For(ctx, lane, 1, func(int, int) { _ = never() }),
		"Broadcast":            pool.Broadcast(ctx, never),
		"Wait":                 pool.Wait(),
		"Close":                pool.Close(),
		"New with OnStart":     errorOf(tpool.New(tpool.Config{Thread: hooked})),
		"NewLane with OnStart": errorOf(tpool.NewLane(tpool.LaneConfig{Thread: hooked})),
		"RunLane":              tpool.RunLane(tpool.LaneConfig{}, func(*tpool.Lane) { _ = never() }),
	} {
		if !errors.Is(err, tpool.ErrInit) {
			log.Fatalf("%s: %v", name, err)
		}
	}
}

func main() {
	if err := errors.Join(group.Wait(), pool.Go(func() {}), pool.Close(), lane.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(must(future.Wait()), when)
}
