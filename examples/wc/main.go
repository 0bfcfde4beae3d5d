// Wc counts the lines, words and bytes of files and directory trees, with one task per file.
//
//	wc [-workers N] [-total] PATH...
//
// A word is a run of bytes between ASCII white space. Inside a tree only regular files count.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tpool/tpool"
)

type counts struct{ lines, words, bytes int64 }

var isSpace = [256]byte{' ': 1, '\t': 1, '\n': 1, '\v': 1, '\f': 1, '\r': 1}

func countFile(path string) (counts, error) {
	file, err := os.Open(path)
	if err != nil {
		return counts{}, err
	}
	defer file.Close()

	var c counts
	var buffer [32 << 10]byte
	afterSpace := byte(1)
	for err == nil {
		var n int
		n, err = file.Read(buffer[:])
		c.bytes += int64(n)
		for _, b := range buffer[:n] {
			if b == '\n' {
				c.lines++
			}
			c.words += int64(afterSpace &^ isSpace[b])
			afterSpace = isSpace[b]
		}
	}
	if errors.Is(err, io.EOF) {
		return c, nil
	}
	return c, err
}

// walk visits path, or if it is a directory the regular files below it, in order of name. A path
// that cannot be listed is visited too, so that reading it reports why.
func walk(path string, visit func(path string)) {
	entries, err := os.ReadDir(path)
	if err != nil {
		visit(path)
		return
	}
	for _, entry := range entries {
		child := strings.TrimSuffix(path, "/") + "/" + entry.Name()
		if entry.IsDir() {
			walk(child, visit)
		} else if entry.Type().IsRegular() {
			visit(child)
		}
	}
}

type row struct {
	counts
	name string
}

// countAll returns a row for each file that could be read, and an error for each other.
func countAll(pool *tpool.Pool, roots []string) (rows []row, failures []error) {
	var futures []*tpool.Future[row]
	for _, root := range roots {
		walk(root, func(path string) {
			futures = append(futures, tpool.Submit(context.Background(), pool, func(context.Context) (row, error) {
				c, err := countFile(path)
				return row{c, path}, err
			}))
		})
	}
	for _, future := range futures {
		if r, err := future.Wait(); err != nil {
			failures = append(failures, err)
		} else {
			rows = append(rows, r)
		}
	}
	return rows, failures
}

func sum(rows []row) row {
	total := row{name: "total"}
	for _, r := range rows {
		total.lines += r.lines
		total.words += r.words
		total.bytes += r.bytes
	}
	return total
}

func printSummary(w io.Writer, rows []row, took time.Duration, workers int) error {
	total := sum(rows)
	_, err := fmt.Fprintf(w, "%d files: %d lines, %d words and %d bytes, in %v on %d CPUs\n",
		len(rows), total.lines, total.words, total.bytes, took.Round(time.Millisecond), workers)
	return err
}

func printWithTotal(w io.Writer, rows []row) error {
	total := sum(rows)
	width := len(strconv.FormatInt(total.bytes, 10))
	out := bufio.NewWriter(w)
	for _, r := range append(rows, total) {
		fmt.Fprintf(out, "%*d %*d %*d %s\n", width, r.lines, width, r.words, width, r.bytes, r.name)
	}
	return out.Flush()
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("wc: ")
	workers := flag.Int("workers", 0, "files counted at once; 0 means one per CPU")
	onlyTotal := flag.Bool("total", false, "print only the total, and how long it took")
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("usage: wc [-workers N] [-total] PATH...")
	}

	pool, err := tpool.New(tpool.Config{Parallelism: *workers})
	if err != nil {
		log.Fatalf("-workers %d: %v", *workers, err)
	}
	start := time.Now()
	rows, failures := countAll(pool, flag.Args())
	for _, err := range failures {
		log.Print(err)
	}
	if *onlyTotal {
		err = printSummary(os.Stdout, rows, time.Since(start), pool.Stats().Limit)
	} else {
		err = printWithTotal(os.Stdout, rows)
	}
	if err := errors.Join(err, pool.Close()); err != nil {
		log.Fatal(err)
	}
	if len(failures) > 0 {
		os.Exit(1)
	}
}
