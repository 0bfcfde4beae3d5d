// Osmesa has many goroutines draw with OpenGL through one lane, and writes the picture to standard
// output as a PNG. It needs Debian's libosmesa6-dev.
package main

import (
	"context"
	"errors"
	"image"
	"image/color"
	"image/png"
	"io"
	"log"
	"os"
	"sync"

	"github.com/tpool/tpool"
)

const (
	tilesPerSide = 16
	tileSize     = 16
	size         = tilesPerSide * tileSize
)

func newGLLane(c *canvas) (*tpool.Lane, error) {
	return tpool.NewLane(tpool.LaneConfig{
		Thread: tpool.ThreadConfig{Name: "opengl", OnStart: c.open, OnStop: c.close},
	})
}

func render(ctx context.Context, out io.Writer) error {
	c := &canvas{size: size}
	lane, err := newGLLane(c)
	if err != nil {
		return err
	}

	var painters sync.WaitGroup
	errs := make([]error, tilesPerSide*tilesPerSide)
	for i := range errs {
		painters.Go(func() {
			x, y := i%tilesPerSide*tileSize, i/tilesPerSide*tileSize
			tile, paint := image.Rect(x, y, x+tileSize, y+tileSize), color.RGBA{uint8(x), uint8(y), 160, 255}
			errs[i] = lane.Do(ctx, func() error { return c.fill(tile, paint) })
		})
	}
	painters.Wait()

	picture := image.NewRGBA(image.Rect(0, 0, size, size))
	err = lane.Do(ctx, func() error { return c.read(picture) })
	if err := errors.Join(append(errs, err, lane.Close())...); err != nil {
		return err
	}
	return png.Encode(out, picture)
}

func main() {
	if err := render(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
