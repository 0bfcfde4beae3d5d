package observe_test

import (
	"encoding/json"
	"expvar"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
	"github.com/tpool/tpool/observe"
)

func Example() {
	pool, err := tpool.New(tpool.Config{})
	if err != nil {
		log.Fatal(err)
	}
	expvar.Publish("tpool", observe.Var(pool))
	http.Handle("/debug/tpool", observe.DumpHandler(pool))
}

func newPool(t *testing.T, config tpool.Config) *tpool.Pool {
	t.Helper()
	pool, err := tpool.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pool.Close()) })
	return pool
}

func TestVarFollowsTheStats(t *testing.T) {
	pool := newPool(t, tpool.Config{Parallelism: 1, MaxThreads: 1})
	published := observe.Var(pool)
	for round := range 2 {
		for range 1000 {
			require.NoError(t, pool.Go(func() {}))
		}
		require.NoError(t, pool.Wait())
		var got tpool.Stats
		require.NoError(t, json.Unmarshal([]byte(published.String()), &got))
		assert.EqualValues(t, 1000*(round+1), got.Completed)
		assert.NotZero(t, got.QueueWait.Count())
		want := pool.Stats()
		want.Busy = got.Busy // it runs until the worker has looked for more
		assert.Equal(t, want, got)
	}
}

func TestDumpHandlerExplainsAStuckPool(t *testing.T) {
	for cause, wait := range map[string]func(func()){
		"every permit is held by a sleeping task": func(sleep func()) { sleep() },
		"the thread cap is reached":               tpool.Blocking,
	} {
		t.Run(cause, func(t *testing.T) {
			pool := newPool(t, tpool.Config{Parallelism: 1, MaxThreads: 1})
			gate := make(chan struct{})
			defer close(gate)
			for range 2 {
				require.NoError(t, pool.Go(func() { wait(func() { <-gate }) }))
			}
			require.EventuallyWithT(t, func(t *assert.CollectT) {
				response := httptest.NewRecorder()
				observe.DumpHandler(pool).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
				assert.Equal(t, "text/plain; charset=utf-8", response.Header().Get("Content-Type"))
				assert.Contains(t, response.Body.String(), "1 tasks queued")
				assert.Contains(t, response.Body.String(), "STUCK? "+cause)
			}, time.Minute, time.Millisecond)
		})
	}
}
