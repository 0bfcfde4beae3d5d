// Pipeline is a parallel gzip. It reads standard input in blocks, compresses them on the shared pool, and
// writes them in order, in constant memory.
//
//	pipeline [-level N] <FILE >FILE.gz
//
// Each block becomes a gzip member of its own, and gunzip restores the members of a file one after another.
package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"io"
	"iter"
	"log"
	"os"

	"github.com/tpool/tpool"
)

const blockSize = 1 << 20

// blocks yields one even for an empty input, as an empty file is no gzip file.
func blocks(in io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for first := true; ; first = false {
			block := bytes.NewBuffer(make([]byte, 0, blockSize+bytes.MinRead))
			n, err := block.ReadFrom(io.LimitReader(in, blockSize))
			if (n == 0 && err == nil && !first) || !yield(block.Bytes(), err) || n < blockSize {
				return
			}
		}
	}
}

func compress(ctx context.Context, out io.Writer, in io.Reader, level int) error {
	compressors := tpool.NewBag[*gzip.Writer]() // each has most of a megabyte of tables
	compressBlock := func(_ context.Context, block []byte) (member []byte, err error) {
		compressor, reused := compressors.Take()
		if !reused {
			if compressor, err = gzip.NewWriterLevel(nil, level); err != nil {
				return nil, err
			}
		}
		defer compressors.Add(compressor)
		var buffer bytes.Buffer
		compressor.Reset(&buffer)
		_, err = compressor.Write(block)
		err = errors.Join(err, compressor.Close())
		return buffer.Bytes(), err
	}

	for member, err := range tpool.Pipe(ctx, tpool.Default(), blocks(in), 0, compressBlock) {
		if err != nil {
			return err
		}
		if _, err := out.Write(member); err != nil {
			return err // leaving the loop cancels the rest
		}
	}
	return nil
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("pipeline: ")
	level := flag.Int("level", 6, "from 1, the fastest, to 9, the smallest")
	flag.Parse()
	if flag.NArg() != 0 {
		log.Fatal("usage: pipeline [-level N] <FILE >FILE.gz")
	}
	if err := compress(context.Background(), os.Stdout, os.Stdin, *level); err != nil {
		log.Fatal(err)
	}
}
