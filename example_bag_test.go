package tpool_test

import (
	"bytes"
	"compress/gzip"
	"fmt"

	"github.com/tpool/tpool"
)

func ExampleBag() {
	writers := tpool.NewBag[*gzip.Writer]()
	compress := func(data []byte) ([]byte, error) {
		w, ok := writers.Take()
		if !ok {
			w = gzip.NewWriter(nil)
		}
		defer writers.Add(w)

		var out bytes.Buffer
		w.Reset(&out)
		if _, err := w.Write(data); err != nil {
			return nil, err
		}
		err := w.Close()
		return out.Bytes(), err
	}

	for _, text := range []string{"one", "two", "three"} {
		if _, err := compress([]byte(text)); err != nil {
			fmt.Println(err)
		}
	}
	fmt.Println("writers made:", writers.Len())
	// Output: writers made: 1
}
