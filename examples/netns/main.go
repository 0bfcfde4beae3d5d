//go:build linux

// Netns makes many network namespaces, each with a lane that lives in it. Every lane listens on the
// same loopback port and greets itself there. It needs CAP_SYS_ADMIN and CAP_NET_ADMIN, which
// `unshare -Ur` grants.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tpool/tpool"
)

const address = "127.0.0.1:8080"

// enterNewNamespace moves the calling thread alone. The namespace ends with the thread and its sockets.
func enterNewNamespace() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("making a network namespace: %w", err)
	}
	return raiseLoopback()
}

func raiseLoopback() error {
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	request.SetUint16(unix.IFF_UP)
	return errors.Join(os.NewSyscallError("raising lo", unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)), unix.Close(fd))
}

// A host is a namespace with a server that tells each client the namespace's name.
type host struct {
	lane     *tpool.Lane
	listener net.Listener
	name     string
}

func newHost(ctx context.Context) (*host, error) {
	lane, err := tpool.NewLane(tpool.LaneConfig{Thread: tpool.ThreadConfig{OnStart: enterNewNamespace}})
	if err != nil {
		return nil, err
	}
	h := &host{lane: lane}
	if err := lane.Do(ctx, h.listen); err != nil {
		return nil, errors.Join(err, lane.Close())
	}
	go h.serve() // a socket stays in the namespace that it was made in, whichever thread uses it
	return h, nil
}

func (h *host) listen() (err error) {
	if h.name, err = os.Readlink("/proc/thread-self/ns/net"); err == nil {
		h.listener, err = net.Listen("tcp4", address)
	}
	return err
}

func (h *host) serve() {
	for {
		conn, err := h.listener.Accept()
		if err != nil {
			return
		}
		_, err = io.WriteString(conn, h.name)
		if err := errors.Join(err, conn.Close()); err != nil {
			log.Print(err)
		}
	}
}

// ask returns the answer of whatever listens on the address inside the host's namespace.
func (h *host) ask(ctx context.Context) (string, error) {
	var conn net.Conn
	err := h.lane.Do(ctx, func() (err error) {
		conn, err = net.Dial("tcp4", address)
		return err
	})
	if err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), errors.Join(err, conn.Close())
}

func (h *host) close() error { return errors.Join(h.listener.Close(), h.lane.Close()) }

// survey starts count hosts and then, while all are listening, asks each.
func survey(ctx context.Context, count uint, report func(h *host, answer string)) (err error) {
	var hosts []*host
	defer func() {
		for _, h := range hosts {
			err = errors.Join(err, h.close())
		}
	}()
	for range count {
		h, err := newHost(ctx)
		if err != nil {
			return err
		}
		hosts = append(hosts, h)
	}
	for _, h := range hosts {
		answer, err := h.ask(ctx)
		if err != nil {
			return err
		}
		report(h, answer)
	}
	return nil
}

func main() {
	count := flag.Uint("n", 32, "how many namespaces")
	flag.Parse()
	err := survey(context.Background(), *count, func(h *host, answer string) {
		fmt.Printf("in %s, %s answers %s\n", h.name, address, answer)
	})
	if err != nil {
		log.Fatal(err)
	}
}
