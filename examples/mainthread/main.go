// Mainthread makes the process's main thread a lane, as windowing libraries demand.
package main

// #include <pthread.h>
import "C"

import (
	"context"
	"fmt"
	"log"
	"runtime"

	"github.com/tpool/tpool"
)

func init() { runtime.LockOSThread() } // so that main starts on the main thread

func main() {
	if err := tpool.RunLane(tpool.LaneConfig{}, app); err != nil {
		log.Fatal(err)
	}
}

func app(mainThread *tpool.Lane) {
	fmt.Println("app is on the main thread:", onMainThread())
	err := mainThread.Do(context.Background(), func() error {
		fmt.Println("its task is on the main thread:", onMainThread())
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}

var firstThread = C.pthread_self() // packages are initialized on the main thread

func onMainThread() bool { return C.pthread_self() == firstThread }
