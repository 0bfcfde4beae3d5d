package main

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryPixelHasItsTilesColor(t *testing.T) {
	var file bytes.Buffer
	require.NoError(t, render(t.Context(), &file))
	picture, err := png.Decode(&file)
	require.NoError(t, err)
	require.Equal(t, image.Rect(0, 0, 256, 256), picture.Bounds())
	for y := range 256 {
		for x := range 256 {
			require.Equal(t, color.RGBA{uint8(x &^ 15), uint8(y &^ 15), 160, 255}, picture.At(x, y), "at %d, %d", x, y)
		}
	}
}

func TestTheContextIsOnTheLaneAlone(t *testing.T) {
	c := &canvas{size: 1}
	lane, err := newGLLane(c)
	require.NoError(t, err)
	require.NoError(t, lane.Do(t.Context(), c.check))
	require.ErrorContains(t, c.check(), "another thread")
	require.NoError(t, lane.Close())
}
