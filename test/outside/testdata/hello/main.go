package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/tpool/tpool"
)

func main() {
	pool, err := tpool.New(tpool.Config{})
	if err != nil {
		log.Fatal(err)
	}
	squares, err := tpool.Map(context.Background(), pool, []int{1, 2, 3}, func(_ context.Context, n int) (int, error) {
		return n * n, nil
	})
	if err := errors.Join(err, pool.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(squares)
}
