// The Go side of a C program.
package main

import "C"

import (
	"context"
	"errors"
	"log"
	"runtime"
	"unsafe"

	"github.com/tpool/tpool"
)

var pool *tpool.Pool

//export app_open
func app_open() unsafe.Pointer {
	var err error
	if pool, err = tpool.New(tpool.Config{Parallelism: 2, QueueSize: 16}); err != nil {
		log.Fatal(err)
	}
	return pool.Native()
}

//export app_close
func app_close() {
	if err := errors.Join(pool.Do(context.Background(), func() error { return nil }), pool.Close()); err != nil {
		log.Fatal(err)
	}
	pool = nil
	runtime.GC() // from here on only C needs the pool
}

func main() {}
