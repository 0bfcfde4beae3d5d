// Package native holds the benchmarks' C code, since a test file cannot use cgo.
package native

/*
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

enum { SLOTS = 1024 };

static struct {
	_Alignas(128) atomic_long runs;
} slots[SLOTS];

void bench_count(void *slot) { ++*(atomic_long *)slot; }

static void *first_slot(void) { return slots; }
enum { SLOT_SIZE = sizeof *slots };

static long take_total(void) {
	long total = 0;
	for (int i = 0; i < SLOTS; i++) total += atomic_exchange(&slots[i].runs, 0);
	return total;
}

static void spin(int64_t rounds) {
	for (uint64_t state = 1; rounds--; state = state * state + 1) __asm__ volatile("" : "+r"(state));
}

static void sleep_ns(int64_t ns) {
	struct timespec left = {ns / 1000000000, ns % 1000000000};
	while (nanosleep(&left, &left) != 0) continue;
}
*/
import "C"

import (
	"time"
	"unsafe"
)

var slots = C.first_slot()

// Task returns a C function that counts its runs, and an argument on another cache line than task i-1's.
func Task(i int) (fn, arg unsafe.Pointer) {
	return C.bench_count, unsafe.Add(slots, i%C.SLOTS*C.SLOT_SIZE)
}

// TakeRuns returns how many tasks have run since it was last called.
func TakeRuns() int { return int(C.take_total()) }

// Spin computes in C, for four cycles or so a round.
func Spin(rounds int) { C.spin(C.int64_t(rounds)) }

// Sleep blocks the calling thread in C.
func Sleep(d time.Duration) { C.sleep_ns(C.int64_t(d)) }
