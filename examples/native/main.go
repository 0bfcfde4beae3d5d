// Native shows the two ways for a Go program to run C code on a pool.
package main

/*
#include <stdlib.h>

static long sum(const int *values, size_t count) {
	long total = 0;
	for (size_t i = 0; i < count; i++) total += values[i];
	return total;
}

typedef struct { long n, square; } job_t;

// Not static, because Go takes its address.
void square(void *arg) {
	job_t *job = arg;
	job->square = job->n * job->n;
}
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"log"
	"unsafe"

	"github.com/tpool/tpool"
)

// sumWithDo lends Go memory to C for the length of one call.
func sumWithDo(ctx context.Context, pool *tpool.Pool, values []C.int) (total C.long, err error) {
	err = pool.Do(ctx, func() error {
		total = C.sum(unsafe.SliceData(values), C.size_t(len(values)))
		return nil
	})
	return total, err
}

// squareNatively needs C memory, because the queue keeps the pointer after GoNative returns.
func squareNatively(pool *tpool.Pool, n C.long) (C.long, error) {
	job := (*C.job_t)(C.malloc(C.sizeof_job_t))
	defer C.free(unsafe.Pointer(job))
	job.n = n
	if err := pool.GoNative(C.square, unsafe.Pointer(job)); err != nil {
		return 0, err
	}
	err := pool.Wait()
	return job.square, err
}

func main() {
	pool, err := tpool.New(tpool.Config{})
	if err != nil {
		log.Fatal(err)
	}
	total, sumErr := sumWithDo(context.Background(), pool, []C.int{1, 2, 3, 4})
	square, squareErr := squareNatively(pool, total)
	if err := errors.Join(sumErr, squareErr, pool.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(total, square)
}
