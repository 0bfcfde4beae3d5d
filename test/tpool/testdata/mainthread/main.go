// Mainthread runs a lane on the main thread, and lists the steps that took place there.
package main

import (
	"fmt"
	"log"
	"runtime"
	"strings"

	"github.com/tpool/tpool"
	"github.com/tpool/tpool/internal/ctest"
)

var mainThread = ctest.ThreadID() // packages are initialized there

func init() { runtime.LockOSThread() }

func main() {
	var steps []string
	note := func(step string) {
		if ctest.ThreadID() == mainThread {
			steps = append(steps, step)
		}
	}
	thread := tpool.ThreadConfig{
		OnStart: func() error {
			note("OnStart")
			return nil
		},
		OnStop: func() { note("OnStop") },
	}
	err := tpool.RunLane(tpool.LaneConfig{Thread: thread}, func(lane *tpool.Lane) {
		returning := make(chan struct{})
		defer close(returning)
		if _, err := lane.GoBatch([]func(){
			func() { note("task") },
			runtime.Goexit,
			func() { note("after-Goexit") },
			func() { <-returning },
			func() { note("after-main") },
		}); err != nil {
			log.Fatal(err)
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	runtime.GC()
	note("RunLane's-caller")
	fmt.Println("on the main thread:", strings.Join(steps, " "))
}
