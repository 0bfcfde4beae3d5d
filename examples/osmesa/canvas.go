package main

/*
#cgo pkg-config: osmesa
#include <GL/osmesa.h>
#include <stdlib.h>
*/
import "C"

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"unsafe"
)

// A canvas is a square OpenGL surface. Its methods work only on the thread that called open,
// because OpenGL finds its context in thread-local storage.
type canvas struct {
	size    int
	context C.OSMesaContext
	frame   unsafe.Pointer // C memory, as Mesa keeps it
}

func (c *canvas) open() error {
	const bytesPerPixel = 4
	c.frame = C.calloc(C.size_t(c.size*c.size), bytesPerPixel)
	c.context = C.OSMesaCreateContext(C.OSMESA_RGBA, nil)
	size := C.GLsizei(c.size)
	if c.frame == nil || c.context == nil || C.OSMesaMakeCurrent(c.context, c.frame, C.GL_UNSIGNED_BYTE, size, size) == 0 {
		c.close()
		return fmt.Errorf("osmesa: no context for %d by %[1]d pixels", c.size)
	}
	C.glOrtho(0, C.GLdouble(size), 0, C.GLdouble(size), -1, 1)
	return nil
}

func (c *canvas) close() {
	C.OSMesaDestroyContext(c.context)
	C.free(c.frame)
}

func (c *canvas) fill(r image.Rectangle, paint color.RGBA) error {
	C.glColor4ub(C.GLubyte(paint.R), C.GLubyte(paint.G), C.GLubyte(paint.B), C.GLubyte(paint.A))
	C.glRecti(C.GLint(r.Min.X), C.GLint(r.Min.Y), C.GLint(r.Max.X), C.GLint(r.Max.Y))
	return c.check()
}

func (c *canvas) read(into *image.RGBA) error {
	size := C.GLsizei(c.size)
	C.glReadPixels(0, 0, size, size, C.GL_RGBA, C.GL_UNSIGNED_BYTE, unsafe.Pointer(&into.Pix[0]))
	return c.check()
}

func (c *canvas) check() error {
	if C.OSMesaGetCurrentContext() != c.context {
		return errors.New("osmesa: the context belongs to another thread")
	}
	if code := C.glGetError(); code != C.GL_NO_ERROR {
		return fmt.Errorf("osmesa: OpenGL error %#x", code)
	}
	return nil
}
