// Timeline records a permit transfer and writes it to standard output as trace-event JSON. The pool
// has one permit. One task lends it and asks for it back while another is using it.
//
// With -priorities it records a batch loop that makes way for urgent tasks instead.
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"time"

	"github.com/tpool/tpool"
)

func compute(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
	}
}

func transfer(pool *tpool.Pool) error {
	reply := make(chan struct{})
	borrower := func() {
		compute(3 * time.Millisecond)
		close(reply)
		for pool.Stats().Returning == 0 { // so that the transfer happens on a slow machine too
			compute(100 * time.Microsecond)
		}
		compute(2 * time.Millisecond)
	}
	return pool.Do(context.Background(), func() error {
		compute(2 * time.Millisecond)
		if err := pool.Go(borrower); err != nil {
			return err
		}
		tpool.Blocking(func() { <-reply })
		compute(2 * time.Millisecond)
		return nil
	})
}

func record(out io.Writer) error {
	pool, err := tpool.New(tpool.Config{Parallelism: 1, MinThreads: 2, NoOverdraft: true})
	if err != nil {
		return err
	}
	return errors.Join(pool.StartTimeline(0), transfer(pool), pool.Wait(), pool.StopTimeline(out), pool.Close())
}

func main() {
	priorities := flag.Bool("priorities", false, "record a batch loop that makes way for urgent tasks")
	flag.Parse()
	scene := record
	if *priorities {
		scene = recordPriorities
	}
	if err := scene(os.Stdout); err != nil {
		log.Fatal(err)
	}
}
