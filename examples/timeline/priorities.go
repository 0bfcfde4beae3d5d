package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/tpool/tpool"
)

const urgentTasks = 3

// makeWay runs a loop that never yields by itself, and sends it urgent tasks to make way for.
func makeWay(pool *tpool.Pool) error {
	const indices, period = 80, 20
	ctx := context.Background()
	urgent, err := pool.LimitRunning(1, tpool.WithPriority(1))
	if err != nil {
		return err
	}
	// The loop says when each is due, so that they fall inside it on a slow machine too.
	due, sent := make(chan struct{}), make(chan error)
	go func() {
		for range due {
			sent <- urgent.Go(func() { compute(time.Millisecond) })
		}
	}()
	defer close(due)
	var sendErr error
	err = tpool.For(ctx, pool, indices, func(lo, _ int) {
		if lo > 0 && lo%period == 0 {
			due <- struct{}{}
			sendErr = errors.Join(sendErr, <-sent)
		}
		compute(200 * time.Microsecond)
	}, tpool.WithGrain(1, 1))
	return errors.Join(err, sendErr)
}

func recordPriorities(out io.Writer) error {
	pool, err := tpool.New(tpool.Config{Parallelism: 1, MinThreads: 2})
	if err != nil {
		return err
	}
	return errors.Join(pool.StartTimeline(0), makeWay(pool), pool.Wait(), pool.StopTimeline(out), pool.Close())
}
