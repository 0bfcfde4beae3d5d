// Importonly reports what importing the package has done to the process.
package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"

	_ "github.com/tpool/tpool"
)

func main() {
	names, err := filepath.Glob("/proc/self/task/*/comm")
	if err != nil {
		log.Fatal(err)
	}
	threads := 0
	for _, path := range names {
		name, err := os.ReadFile(path)
		if err != nil {
			log.Fatal(err)
		}
		if strings.HasPrefix(string(name), "tpool") {
			threads++
		}
	}
	fmt.Printf("threads: %d, goroutines: %d, locked: %v\n",
		threads, runtime.NumGoroutine(), bytes.Contains(debug.Stack(), []byte("locked to thread")))
}
