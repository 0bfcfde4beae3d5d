package tpool

/*
#cgo CFLAGS: -I${SRCDIR}/csrc
#include <stdlib.h>
#include "bag.h"

// Handles cross as integers and results by value, so that no Go variable escapes.

static int bag_add(tpool_bag_t *bag, uintptr_t handle) { return tpool_bag_add(bag, (void *)handle); }

static uintptr_t bag_take(tpool_bag_t *bag) {
	void *item;
	return tpool_bag_take(bag, &item) ? (uintptr_t)item : 0;
}

static uintptr_t bag_peek(tpool_bag_t *bag) {
	void *item;
	return tpool_bag_peek(bag, &item) ? (uintptr_t)item : 0;
}

typedef struct {
	void **items;
	size_t count;
	int error;
} bag_list_t;

static bag_list_t bag_list(tpool_bag_t *bag, bool drain) {
	bag_list_t list = {0};
	list.error = (drain ? tp_bag_drain : tpool_bag_snapshot)(bag, &list.items, &list.count);
	return list;
}
*/
import "C"

import (
	"fmt"
	"slices"
	"syscall"
	"unsafe"

	_ "github.com/tpool/tpool/csrc" // the C core
)

// bagCore is a C bag of handles, in which 0 means no item.
type bagCore struct{ c *C.tpool_bag_t }

// bagCheck panics on a C error. Like append, a Bag has no way to report that memory ran out.
func bagCheck(op string, code C.int) {
	switch errno := syscall.Errno(code); errno {
	case 0:
	case syscall.EINVAL:
		panic(fmt.Errorf("tpool: %s: the Bag was not made by NewBag", op))
	default:
		panic(fmt.Errorf("tpool: %s: %w", op, errno))
	}
}

func bagCreate() bagCore {
	c := C.tpool_bag_create()
	if c == nil {
		bagCheck("NewBag", C.int(syscall.ENOMEM))
	}
	return bagCore{c}
}

func (b bagCore) destroy() { C.tpool_bag_destroy(b.c, nil, nil) }

func (b bagCore) add(h handle) {
	raceHide()
	code := C.bag_add(b.c, C.uintptr_t(h))
	raceUnhide()
	bagCheck("Bag.Add", code)
}

func (b bagCore) take() handle {
	raceHide()
	defer raceUnhide()
	return handle(C.bag_take(b.c))
}

func (b bagCore) peek() handle {
	raceHide()
	defer raceUnhide()
	return handle(C.bag_peek(b.c))
}

func (b bagCore) count() int {
	raceHide()
	defer raceUnhide()
	return int(C.tpool_bag_count(b.c))
}

func (b bagCore) snapshot() []handle { return b.list("Bag.Snapshot", false) }
func (b bagCore) drain() []handle    { return b.list("Bag.Clear", true) }

func (b bagCore) list(op string, drain C.bool) []handle {
	raceHide()
	list := C.bag_list(b.c, drain)
	handles := slices.Clone(unsafe.Slice((*handle)(unsafe.Pointer(list.items)), list.count))
	C.free(unsafe.Pointer(list.items))
	raceUnhide()
	bagCheck(op, list.error)
	return handles
}
