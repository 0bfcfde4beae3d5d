package tpool_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"log"
	"runtime"

	"github.com/tpool/tpool"
)

func ExampleNewLane() {
	var thread int
	lane, err := tpool.NewLane(tpool.LaneConfig{Thread: tpool.ThreadConfig{
		OnStart: func() error {
			thread = threadID() // set up a thread-bound library here
			return nil
		},
		OnStop: func() { fmt.Println("torn down") },
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer lane.Close()

	err = lane.Do(context.Background(), func() error {
		fmt.Println("same thread:", threadID() == thread)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// same thread: true
	// torn down
}

func ExampleRunLane() {
	// For the main thread, lock it in an init function and call RunLane from main.
	runtime.LockOSThread()
	thread := threadID()

	err := tpool.RunLane(tpool.LaneConfig{}, func(lane *tpool.Lane) {
		if err := lane.Go(func() { fmt.Println("the caller's thread:", threadID() == thread) }); err != nil {
			log.Fatal(err)
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: the caller's thread: true
}

func ExampleLaneConfig_eventLoop() {
	clicks, woken := make(chan string), make(chan struct{}, 1)
	lane, err := tpool.NewLane(tpool.LaneConfig{
		Sleep: func() { // a toolkit's "wait for events"
			select {
			case button := <-clicks:
				fmt.Println("clicked", button)
			case <-woken:
			}
		},
		Wake: func() { // and its "post an empty event"
			select {
			case woken <- struct{}{}:
			default:
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer lane.Close()

	clicks <- "OK"
	if err := lane.Go(func() { fmt.Println("redrawn") }); err != nil {
		log.Fatal(err)
	}
	// Output:
	// clicked OK
	// redrawn
}

func ExampleLaneConfig_unbounded() {
	// A cleanup must not wait, and with no bound a submit never does.
	lane, err := tpool.NewLane(tpool.LaneConfig{QueueSize: tpool.Unbounded})
	if err != nil {
		log.Fatal(err)
	}
	defer lane.Close()

	type texture struct{ name string }
	deleted := make(chan string)
	runtime.AddCleanup(&texture{"grass"}, func(name string) {
		if err := lane.Go(func() { deleted <- name }); err != nil {
			log.Print(err)
		}
	}, "grass")

	runtime.GC()
	fmt.Println("deleted", <-deleted)
	// Output: deleted grass
}

func ExampleLocal() {
	pool, err := tpool.New(tpool.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	hashers := tpool.NewLocal(func() (hash.Hash, error) { return sha256.New(), nil }, nil)
	digest := func(_ context.Context, text string) (string, error) {
		hasher, err := hashers.Get()
		if err != nil {
			return "", err
		}
		hasher.Reset()
		hasher.Write([]byte(text))
		return fmt.Sprintf("%.4x", hasher.Sum(nil)), nil
	}
	fmt.Println(tpool.Map(context.Background(), pool, []string{"abc", ""}, digest))
	// Output: [ba7816bf e3b0c442] <nil>
}

func ExamplePool_Broadcast() {
	pool, err := tpool.New(tpool.Config{Parallelism: 3, MinThreads: 3, MaxThreads: 3})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	caches := tpool.NewLocal(func() (map[string]int, error) { return map[string]int{}, nil }, nil)
	err = pool.Broadcast(context.Background(), func() error {
		cache, err := caches.Get()
		if err != nil {
			return err
		}
		clear(cache)
		fmt.Println("cleared")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// cleared
	// cleared
	// cleared
}
