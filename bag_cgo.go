package tpool

/*
#include <stdlib.h>
#include "host/seam.h"
*/
import "C"

import (
	"slices"
	"syscall"
	"unsafe"
)

// The bag's crossings to C. The caller keeps the Bag alive.

type cBag struct{ c *C.tpool_bag_t }

func cNewBag() (cBag, syscall.Errno) {
	c, err := C.tpool_bag_create()
	return cBag{c}, errnoIf(c == nil, err)
}

func (b cBag) destroy()   { C.tpool_bag_destroy(b.c, nil, nil) }
func (b cBag) count() int { beginCrossing(); defer endCrossing(); return int(C.tpool_bag_count(b.c)) }

func (b cBag) add(h handle) syscall.Errno {
	beginCrossing()
	defer endCrossing()
	return syscall.Errno(C.tp_host_bag_add(b.c, C.uintptr_t(h)))
}

func (b cBag) get(take bool) handle {
	beginCrossing()
	defer endCrossing()
	return handle(C.tp_host_bag_get(b.c, C.bool(take)))
}

func (b cBag) getAll(take bool) ([]handle, syscall.Errno) {
	beginCrossing()
	defer endCrossing()
	all := C.tp_host_bag_get_all(b.c, C.bool(take))
	defer C.free(unsafe.Pointer(all.items))
	return slices.Clone(unsafe.Slice((*handle)(unsafe.Pointer(all.items)), all.count)), syscall.Errno(all.result)
}
