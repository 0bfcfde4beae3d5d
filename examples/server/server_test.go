package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// gated holds the upload "hold" in its task until the gate opens or its context ends, and panics on "panic".
type gated struct {
	*pooled
	gate, entered, cancelled chan struct{}
}

func (g gated) compress(ctx context.Context, data []byte) ([]byte, error) {
	switch string(data) {
	case "panic":
		panic("this upload panics")
	case "hold":
		g.entered <- struct{}{}
		select {
		case <-g.gate:
		case <-ctx.Done():
			g.cancelled <- struct{}{}
		}
	}
	return g.pooled.compress(ctx, data)
}

// newOptions gives each tenant one slot and one place in its queue.
func newOptions(t *testing.T) options {
	t.Helper()
	database := filepath.Join(t.TempDir(), "uploads.db")
	return options{database: database, tenants: []string{"red", "blue"}, parallelism: 2, inFlight: 1, queueSize: 1}
}

type server struct {
	t       *testing.T
	address string
	stop    func()
	result  func() error // of serve
}

func start(t *testing.T, b backend, opts options, grace time.Duration) server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- service{b, opts.tenants}.serve(ctx, listener, grace) }()
	s := server{t, listener.Addr().String(), stop, sync.OnceValue(func() error { return <-served })}
	t.Cleanup(func() { _ = s.result() }) // the tests of shutdown check it
	return s
}

func startGated(t *testing.T, opts options, grace time.Duration) (server, gated) {
	t.Helper()
	p, err := newPooled(opts)
	require.NoError(t, err)
	g := gated{p, make(chan struct{}), make(chan struct{}, 1), make(chan struct{}, 1)}
	return start(t, g, opts, grace), g
}

type reply struct {
	status         int // 0 if there was no answer
	location, body string
}

var client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (s server) send(ctx context.Context, method, path, body string) reply {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.address+path, strings.NewReader(body))
	assert.NoError(s.t, err)
	response, err := client.Do(request)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	assert.NoError(s.t, err)
	return reply{response.StatusCode, response.Header.Get("Location"), string(text)}
}

func (s server) get(path string) reply { return s.send(s.t.Context(), http.MethodGet, path, "") }

func (s server) post(tenant, body string) reply {
	return s.send(s.t.Context(), http.MethodPost, "/uploads/"+tenant, body)
}

func (s server) compress(body string) reply {
	return s.send(s.t.Context(), http.MethodPost, "/compress", body)
}

func (s server) assertStored(created reply, want string) {
	s.t.Helper()
	assert.Equal(s.t, http.StatusCreated, created.status, created.body)
	s.assertFrame(s.get(created.location), want)
}

// assertFrame decodes with another implementation of zstd.
func (s server) assertFrame(frame reply, want string) {
	s.t.Helper()
	assert.Equal(s.t, http.StatusOK, frame.status, frame.body)
	decoder, err := zstd.NewReader(nil)
	assert.NoError(s.t, err)
	defer decoder.Close()
	got, err := decoder.DecodeAll([]byte(frame.body), nil)
	assert.NoError(s.t, err)
	assert.Equal(s.t, want, string(got))
}

func (s server) await(condition func() bool) {
	s.t.Helper()
	require.Eventually(s.t, condition, time.Minute, time.Millisecond)
}

// fillRed puts one upload in the tenant's slot and one in its queue.
func (s server) fillRed(ctx context.Context, g gated) (running, queued chan reply) {
	s.t.Helper()
	running, queued = make(chan reply, 1), make(chan reply, 1)
	go func() { running <- s.send(ctx, http.MethodPost, "/uploads/red", "hold") }()
	<-g.entered
	go func() { queued <- s.send(ctx, http.MethodPost, "/uploads/red", "queued") }()
	s.await(func() bool { return g.tenants["red"].Stats().Queued == 1 })
	return running, queued
}

func TestUploadsComeBackFromBothBackends(t *testing.T) {
	for _, withoutPool := range []bool{false, true} {
		opts := newOptions(t)
		opts.inFlight, opts.queueSize = 4, 64
		b, err := newBackend(opts, withoutPool)
		require.NoError(t, err)
		s := start(t, b, opts, time.Minute)
		var clients sync.WaitGroup
		for i := range 32 {
			clients.Go(func() {
				text := strings.Repeat(fmt.Sprintln("upload", i), i*i*32) // from empty to several pieces
				created := s.post(opts.tenants[i%2], text)
				s.assertStored(created, text)
				s.assertFrame(s.compress(text[:len(text)/32]), text[:len(text)/32])
				assert.Less(t, len(s.get(created.location).body), 200)
			})
		}
		clients.Wait()
		s.stop()
		require.NoError(t, s.result())
	}
}

func TestAFullTenantGets503AndOthersAreServed(t *testing.T) {
	s, g := startGated(t, newOptions(t), time.Minute)
	running, queued := s.fillRed(t.Context(), g)
	assert.Equal(t, http.StatusServiceUnavailable, s.post("red", "one too many").status)
	s.assertStored(s.post("blue", "unaffected"), "unaffected")
	assert.Equal(t, http.StatusOK, s.get("/healthz").status)
	assert.Empty(t, queued, "a permit is free, but not the tenant's slot")
	close(g.gate)
	s.assertStored(<-running, "hold")
	s.assertStored(<-queued, "queued")
}

func TestInteractiveRequestsPassAFullTenantAndShareOneCodec(t *testing.T) {
	s, g := startGated(t, newOptions(t), time.Minute)
	running, queued := s.fillRed(t.Context(), g)
	for range 8 {
		s.assertFrame(s.compress("urgent"), "urgent")
	}
	assert.Equal(t, 1, g.codecs.Len())
	close(g.gate)
	s.assertStored(<-running, "hold")
	s.assertStored(<-queued, "queued")
	s.stop()
	require.NoError(t, s.result())
	assert.Zero(t, g.codecs.Len())
}

func TestADisconnectCancelsTheUpload(t *testing.T) {
	s, g := startGated(t, newOptions(t), time.Minute)
	first, disconnectFirst := context.WithCancel(t.Context())
	go s.send(first, http.MethodPost, "/uploads/red", "hold")
	<-g.entered

	second, disconnectSecond := context.WithCancel(t.Context())
	go s.send(second, http.MethodPost, "/uploads/red", "queued")
	s.await(func() bool { return g.pool.Stats().Queued == 1 })
	disconnectSecond()
	s.await(func() bool { return g.pool.Stats().Cancelled == 1 })

	disconnectFirst()
	<-g.cancelled
	require.NoError(t, g.pool.Wait())
	assert.Equal(t, "/uploads/red/1", s.post("red", "the first to be stored").location)
}

func TestAPanicCostsOneRequest(t *testing.T) {
	s, _ := startGated(t, newOptions(t), time.Minute)
	assert.Equal(t, reply{status: http.StatusInternalServerError, body: "internal error\n"}, s.post("red", "panic"))
	s.assertStored(s.post("red", "afterwards"), "afterwards")
}

func TestShutdownFinishesAcceptedUploads(t *testing.T) {
	opts := newOptions(t)
	s, g := startGated(t, opts, time.Minute)
	running, queued := s.fillRed(t.Context(), g)
	s.stop()
	s.await(func() bool { return s.get("/healthz").status == 0 })
	close(g.gate)
	require.NoError(t, s.result())
	assert.Zero(t, g.pool.Stats().Threads+g.lane.Stats().Threads)

	restarted, _ := startGated(t, opts, time.Minute)
	restarted.assertStored(<-running, "hold")
	restarted.assertStored(<-queued, "queued")
}

func TestShutdownCancelsAfterTheGracePeriod(t *testing.T) {
	s, g := startGated(t, newOptions(t), 0)
	running, queued := s.fillRed(t.Context(), g)
	s.stop()
	require.ErrorIs(t, s.result(), context.DeadlineExceeded)
	assert.Equal(t, http.StatusServiceUnavailable, (<-running).status)
	assert.Equal(t, http.StatusServiceUnavailable, (<-queued).status)
}

func TestBadRequests(t *testing.T) {
	s, _ := startGated(t, newOptions(t), time.Minute)
	require.Equal(t, "/uploads/red/1", s.post("red", "private").location)
	for _, path := range []string{"/uploads/blue/1", "/uploads/red/2", "/uploads/red/one", "/uploads/green/1"} {
		assert.Equal(t, http.StatusNotFound, s.get(path).status, path)
	}
	assert.Equal(t, http.StatusRequestEntityTooLarge, s.post("red", strings.Repeat("x", maxUploadBytes+1)).status)
	assert.Equal(t, http.StatusRequestEntityTooLarge, s.compress(strings.Repeat("x", maxInteractiveBytes+1)).status)
}

func TestABadDatabaseIsReportedAtTheStart(t *testing.T) {
	opts := newOptions(t)
	opts.database = t.TempDir()
	_, err := newPooled(opts)
	require.ErrorContains(t, err, opts.database)
}
