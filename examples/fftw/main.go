// Fftw has many goroutines call FFTW, first with FFTW's own threads and then with the shared pool in
// their place. It needs Debian's libfftw3-dev.
package main

// #cgo CFLAGS: -I${SRCDIR}/../../csrc
// #cgo pkg-config: fftw3
// #cgo LDFLAGS: -lfftw3_threads
// #include "transform.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/cmplx"
	"sync"
	"time"
	"unsafe"

	"github.com/tpool/tpool"
)

const side = 256

// An image is a square of samples and its spectrum, in memory that has the alignment FFTW planned for.
type image struct{ in, out *C.fftw_complex }

func samples(square *C.fftw_complex) []complex128 {
	return unsafe.Slice((*complex128)(unsafe.Pointer(square)), side*side)
}

// newImage makes a wave with that many periods along each row.
func newImage(periods int) image {
	im := image{C.fftw_alloc_complex(side * side), C.fftw_alloc_complex(side * side)}
	for i := range samples(im.in) {
		samples(im.in)[i] = cmplx.Rect(1, 2*math.Pi*float64(periods*i%side)/side)
	}
	return im
}

// A workload is an image for each caller, and one plan for them all.
type workload struct {
	plan   C.fftw_plan
	images []image
}

// newWorkload has FFTW split each transform for that many threads.
func newWorkload(callers, threads int) (*workload, error) {
	w := &workload{plan: C.plan_square(side, C.int(threads))}
	if w.plan == nil {
		return nil, errors.New("FFTW made no plan")
	}
	for i := range callers {
		w.images = append(w.images, newImage(i))
	}
	return w, nil
}

func (w *workload) close() {
	C.fftw_destroy_plan(w.plan)
	for _, im := range w.images {
		C.fftw_free(unsafe.Pointer(im.in))
		C.fftw_free(unsafe.Pointer(im.out))
	}
}

// transform uses Do so that the serial parts of FFTW need a permit too, and a caller that waits holds no thread.
func (w *workload) transform(im image, pooled bool) error {
	call := func() error {
		C.transform(w.plan, im.in, im.out)
		return nil
	}
	if pooled {
		return tpool.Default().Do(context.Background(), call)
	}
	return call()
}

// run has a goroutine for each image transform it that many times.
func (w *workload) run(rounds int, pooled bool) error {
	C.use_pool(C.bool(pooled))
	errs := make([]error, len(w.images))
	var callers sync.WaitGroup
	for i, im := range w.images {
		callers.Go(func() {
			for round := 0; round < rounds && errs[i] == nil; round++ {
				errs[i] = w.transform(im, pooled)
			}
		})
	}
	callers.Wait()
	return errors.Join(errs...)
}

// counts is exact, but only after a pooled run: FFTW's own threads cannot be made to count themselves.
func counts() (loops, peak int) { return int(C.loops_on_pool()), int(C.peak_in_fftw()) }

func compare(rounds int) error {
	permits := tpool.Default().Stats().Limit
	callers := min(8*permits, 64)
	w, err := newWorkload(callers, permits)
	if err != nil {
		return err
	}
	defer w.close()

	fmt.Printf("%d callers, %d permits\n", callers, permits)
	for _, way := range []struct {
		name   string
		pooled bool
	}{{"FFTW's threads", false}, {"tpool", true}} {
		stop, start := watchThreads(), time.Now()
		err := w.run(rounds, way.pooled)
		elapsed, runnable := time.Since(start), stop()
		if err != nil {
			return err
		}
		fmt.Printf("%-15s %5d ms, threads that want a CPU: %s\n", way.name, elapsed.Milliseconds(), runnable)
	}
	loops, peak := counts()
	fmt.Printf("tpool ran %d loops, with at most %d threads computing in FFTW at once\n", loops, peak)
	return nil
}

func main() {
	if err := compare(100); err != nil {
		log.Fatal(err)
	}
}
