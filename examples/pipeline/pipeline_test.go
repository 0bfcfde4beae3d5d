package main

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGunzipRestoresTheInput(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{0, 1, blockSize - 1, blockSize, 10*blockSize + 1} {
		data := make([]byte, size)
		for i := range data {
			data[i] = byte(i/blockSize + random.IntN(4))
		}
		var compressed bytes.Buffer
		require.NoError(t, compress(t.Context(), &compressed, iotest.HalfReader(bytes.NewReader(data)), 1))
		gunzip := exec.CommandContext(t.Context(), "gunzip")
		gunzip.Stdin = &compressed
		restored, err := gunzip.Output()
		require.NoError(t, err, size)
		assert.True(t, bytes.Equal(data, restored), size)
	}
}

func TestEachStagesErrorEndsIt(t *testing.T) {
	errBoom := errors.New("boom")
	assert.ErrorIs(t, compress(t.Context(), io.Discard, iotest.ErrReader(errBoom), 1), errBoom)
	assert.ErrorContains(t, compress(t.Context(), io.Discard, strings.NewReader("x"), 10), "level: 10")
	reader, writer := io.Pipe()
	reader.CloseWithError(errBoom)
	assert.ErrorIs(t, compress(t.Context(), writer, rand.NewChaCha8([32]byte{}), 1), errBoom)
}
