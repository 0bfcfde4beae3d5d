// Hello prints the SHA-256 sum of each file that it is given.
package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"os"

	"github.com/tpool/tpool"
)

func main() {
	sums, err := tpool.Map(context.Background(), tpool.Default(), os.Args[1:],
		func(_ context.Context, path string) (sum [sha256.Size]byte, err error) {
			var data []byte
			tpool.Blocking(func() { data, err = os.ReadFile(path) }) // the permit serves others meanwhile
			return sha256.Sum256(data), err
		})
	if err != nil {
		log.Fatal(err)
	}
	for i, sum := range sums {
		fmt.Printf("%x  %s\n", sum, os.Args[1+i])
	}
}
