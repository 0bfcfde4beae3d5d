// Lua runs one Lua 5.4 interpreter on each of four threads behind one queue, and reloads their
// script with a broadcast. It needs Debian's liblua5.4-dev.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/tpool/tpool"
)

// An engine is a fixed set of threads, each with an interpreter.
type engine struct {
	pool *tpool.Pool
	lua  *tpool.Local[interpreter]
}

// newEngine fixes the number of threads, because one that started later would have missed the script.
func newEngine(threads int) (*engine, error) {
	pool, err := tpool.New(tpool.Config{Parallelism: threads, MinThreads: threads, MaxThreads: threads})
	if err != nil {
		return nil, err
	}
	return &engine{pool, tpool.NewLocal(openInterpreter, interpreter.close)}, nil
}

// load runs source in every interpreter. It takes no context, as giving up would leave two versions.
func (e *engine) load(source string) error {
	return e.pool.Broadcast(context.Background(), func() error {
		in, err := e.lua.Get()
		if err != nil {
			return err
		}
		return in.run(source)
	})
}

// handleAll calls the script once for each input, on whichever threads are free.
func (e *engine) handleAll(ctx context.Context, inputs []int) ([]int, error) {
	return tpool.Map(ctx, e.pool, inputs, func(_ context.Context, n int) (int, error) {
		in, err := e.lua.Get()
		if err != nil {
			return 0, err
		}
		return in.handle(n)
	})
}

func run() (err error) {
	e, err := newEngine(4)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.pool.Close()) }()

	for _, script := range []string{"function handle(n) return n * n end", "function handle(n) return 1 << n end"} {
		if err := e.load(script); err != nil {
			return err
		}
		answers, err := e.handleAll(context.Background(), []int{1, 2, 3, 4, 5})
		if err != nil {
			return err
		}
		fmt.Println(answers)
	}
	return nil
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
