package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"

	"example.com/thirdparty"

	"github.com/tpool/tpool"
)

func main() {
	for range 30 {
		pool, err := tpool.New(tpool.Config{Parallelism: 2, QueueSize: 16})
		if err != nil {
			log.Fatal(err)
		}
		finish := thirdparty.Start(pool)
		if err := errors.Join(pool.Do(context.Background(), func() error { return nil }), pool.Close()); err != nil {
			log.Fatal(err)
		}
		runtime.GC() // from here on only C needs the pool
		finish()
	}
	fmt.Println("ok")
}
