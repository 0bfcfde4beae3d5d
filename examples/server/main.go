// Server is an HTTP service on loopback that compresses uploads with libzstd and keeps them in
// SQLite. It needs Debian's libzstd-dev and libsqlite3-dev.
//
//	POST /compress           interactive: a small body as a zstd frame, ahead of every upload
//	POST /uploads/TENANT     bulk: 201 with a Location, or 503 if the tenant's queue is full
//	GET  /uploads/TENANT/ID  the upload as a zstd frame
//	GET  /healthz
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

type options struct {
	database                         string
	tenants                          []string
	parallelism, inFlight, queueSize int
}

// serve answers requests until ctx ends. Those in progress then have the grace period to finish.
func (s service) serve(ctx context.Context, listener net.Listener, grace time.Duration) error {
	server := &http.Server{Handler: s.routes(), ReadTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	return errors.Join(err, server.Shutdown(ctx), s.backend.shutdown(ctx))
}

func newBackend(opts options, withoutPool bool) (backend, error) {
	if withoutPool {
		return newPlain(opts)
	}
	return newPooled(opts)
}

func run() error {
	var opts options
	flag.StringVar(&opts.database, "db", "uploads.db", "the SQLite file")
	flag.IntVar(&opts.parallelism, "parallelism", 0, "uploads compressed at once; 0 means one per CPU")
	flag.IntVar(&opts.inFlight, "in-flight", 4, "uploads in progress per tenant, and interactive requests in all")
	flag.IntVar(&opts.queueSize, "queue", 64, "uploads waiting per tenant, and interactive requests in all")
	tenants := flag.String("tenants", "red,blue", "the tenants, separated by commas")
	port := flag.Int("port", 0, "the loopback port; 0 picks a free one")
	grace := flag.Duration("grace", 10*time.Second, "how long uploads may go on after SIGINT or SIGTERM")
	withoutPool := flag.Bool("plain", false, "use goroutines and cgo alone, for comparison")
	flag.Parse()
	opts.tenants = strings.Split(*tenants, ",")

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err != nil {
		return err
	}
	b, err := newBackend(opts, *withoutPool)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	fmt.Printf("http://%s\n", listener.Addr())
	return service{b, opts.tenants}.serve(ctx, listener, *grace)
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
