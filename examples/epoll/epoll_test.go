//go:build linux

// Package epoll tests the server in c/ as its client. A FIFO stands for a file that is slow to read.
package epoll

import (
	"fmt"
	"hash/fnv"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool/examples/internal/cexample"
)

type server struct {
	t            *testing.T
	process      *os.Process
	dir, address string
}

// start serves a directory with the FIFO "slow" and the file "quick". The server must exit cleanly.
func start(t *testing.T, program string, flags ...string) server {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "slow"), 0o600))
	cmd := exec.CommandContext(t.Context(), program, append(flags, dir)...)
	cmd.Stderr, cmd.WaitDelay = os.Stderr, time.Minute
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it reports the cancellation
		assert.True(t, cmd.ProcessState.Success(), cmd.ProcessState)
	})
	var port string
	_, err = fmt.Fscanln(stdout, &port)
	require.NoError(t, err)
	s := server{t, cmd.Process, dir, "127.0.0.1:" + port}
	s.write("quick", "quick")
	return s
}

func (s server) write(name, text string) {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s server) send(request string) net.Conn {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.address)
	require.NoError(s.t, err)
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, request)
	require.NoError(s.t, err)
	return conn
}

func (s server) receive(conn net.Conn) string {
	s.t.Helper()
	answer, err := io.ReadAll(conn)
	require.NoError(s.t, err)
	require.NoError(s.t, conn.Close())
	return string(answer)
}

func (s server) awaitStatus(want string) {
	s.t.Helper()
	require.Eventually(s.t, func() bool { return s.receive(s.send("\n")) == want+"\n" }, time.Minute, time.Millisecond)
}

func checksum(text string) string {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return fmt.Sprintf("%016x %d\n", hash.Sum64(), len(text))
}

func TestServer(t *testing.T) {
	program := cexample.Build(t, "epoll")

	t.Run("hashes many files at once", func(t *testing.T) {
		s := start(t, program, "-q", "2")
		answers := map[net.Conn]string{}
		for i := range 100 {
			name := strconv.Itoa(i)
			text := strings.Repeat(name, i*i*20)
			s.write(name, text)
			answers[s.send(name+"\r\n")] = checksum(text)
		}
		for conn, want := range answers {
			assert.Equal(t, want, s.receive(conn))
		}
	})

	t.Run("lends the only permit during a read", func(t *testing.T) {
		s := start(t, program, "-p", "1")
		slow := s.send("slow\n")
		writer, err := os.OpenFile(filepath.Join(s.dir, "slow"), os.O_WRONLY, 0) // returns once the task has opened it
		require.NoError(t, err)
		s.awaitStatus("1 unanswered, 0 queued, 1 blocked")
		assert.Equal(t, checksum("quick"), s.receive(s.send("quick\n")))
		require.NoError(t, writer.Close())
		assert.Equal(t, checksum(""), s.receive(slow))
	})

	t.Run("keeps requests while the queue is full, and through SIGTERM", func(t *testing.T) {
		s := start(t, program, "-p", "1", "-t", "1", "-q", "1")
		slow := s.send("slow\n")
		s.awaitStatus("1 unanswered, 0 queued, 1 blocked")
		silent := s.send("no end of line")
		var quick []net.Conn
		for range 20 {
			quick = append(quick, s.send("quick\n"))
		}
		require.NoError(t, s.send("quick\n").Close()) // a client that leaves
		s.awaitStatus("22 unanswered, 1 queued, 1 blocked")

		require.NoError(t, s.process.Signal(syscall.SIGTERM))
		s.write("slow", "at last")
		assert.Equal(t, checksum("at last"), s.receive(slow))
		for _, conn := range quick {
			assert.Equal(t, checksum("quick"), s.receive(conn))
		}
		assert.Empty(t, s.receive(silent))
	})

	t.Run("names what is wrong with a request", func(t *testing.T) {
		s := start(t, program)
		for request, cause := range map[string]string{
			"missing\n":              "No such file",
			".\n":                    "Is a directory",
			"./quick\n":              "Invalid argument",
			strings.Repeat("x", 256): "too long",
		} {
			assert.Regexp(t, "^error: .*"+cause, s.receive(s.send(request)))
		}
	})
}
