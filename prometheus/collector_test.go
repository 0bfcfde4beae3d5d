package prometheus_test

import (
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
	tpoolprom "github.com/tpool/tpool/prometheus"
)

func ExampleNewCollector() {
	pool, err := tpool.New(tpool.Config{})
	if err != nil {
		log.Fatal(err)
	}
	prometheus.MustRegister(tpoolprom.NewCollector("uploads", pool))
}

// fixed is an executor with given figures.
type fixed struct {
	tpool.Executor
	stats tpool.Stats
}

func (f fixed) Stats() tpool.Stats { return f.stats }

func scrape(t *testing.T, collectors ...prometheus.Collector) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	require.Equal(t, http.StatusOK, response.Code, response.Body)
	return response.Body.String()
}

func TestEachFigureHasItsMetric(t *testing.T) {
	stats := tpool.Stats{
		Threads: 1, Running: 2, Blocked: 3, Returning: 4, Queued: 5,
		Completed: 6, Cancelled: 7, Steals: 8, Transfers: 9, Overdrafts: 10, ThreadCapHits: 11,
		Limit: 13, Busy: 14500 * time.Millisecond, Asleep: 15 * time.Second, Waiting: 16, Refused: 17, Panicked: 18,
	}
	stats.QueueWait.Buckets[0], stats.QueueWait.Buckets[2], stats.QueueWait.Buckets[23] = 1, 2, 4
	stats.QueueWait.Sum = 40500 * time.Millisecond
	stats.ReclaimWait.Buckets[1] = 12
	collector := tpoolprom.NewCollector("x", fixed{stats: stats})

	text := scrape(t, collector)
	for _, line := range []string{
		`threads{executor="x"} 1`,
		`running_tasks{executor="x"} 2`,
		`blocked_tasks{executor="x"} 3`,
		`returning_tasks{executor="x"} 4`,
		`queued_tasks{executor="x"} 5`,
		`completed_tasks_total{executor="x"} 6`,
		`cancelled_tasks_total{executor="x"} 7`,
		`steals_total{executor="x"} 8`,
		`transfers_total{executor="x"} 9`,
		`overdrafts_total{executor="x"} 10`,
		`thread_cap_hits_total{executor="x"} 11`,
		`limit{executor="x"} 13`,
		`busy_seconds_total{executor="x"} 14.5`,
		`asleep_seconds_total{executor="x"} 15`,
		`waiting_submitters{executor="x"} 16`,
		`refused_tasks_total{executor="x"} 17`,
		`panics_total{executor="x"} 18`,
		`queue_wait_seconds_bucket{executor="x",le="2e-06"} 1`,
		`queue_wait_seconds_bucket{executor="x",le="4e-06"} 3`,
		`queue_wait_seconds_bucket{executor="x",le="4.194304"} 3`,
		`queue_wait_seconds_bucket{executor="x",le="+Inf"} 7`,
		`queue_wait_seconds_sum{executor="x"} 40.5`,
		`reclaim_wait_seconds_count{executor="x"} 12`,
	} {
		assert.Contains(t, text, "\ntpool_"+line+"\n")
	}
	problems, err := testutil.CollectAndLint(collector)
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestAPoolAndItsViewShareARegistry(t *testing.T) {
	pool, err := tpool.New(tpool.Config{})
	require.NoError(t, err)
	view, err := pool.LimitRunning(1)
	require.NoError(t, err)
	collectors := []prometheus.Collector{tpoolprom.NewCollector("pool", pool), tpoolprom.NewCollector("a \"view\"\n", view)}
	require.NoError(t, pool.Go(func() {}))
	require.NoError(t, view.Go(func() {}))
	require.NoError(t, pool.Close())

	text := scrape(t, collectors...)
	assert.Contains(t, text, `tpool_completed_tasks_total{executor="pool"} 2`)
	assert.Contains(t, text, `tpool_completed_tasks_total{executor="a \"view\"\n"} 1`)
}

func TestABadNameIsAnError(t *testing.T) {
	require.ErrorContains(t, prometheus.NewRegistry().Register(tpoolprom.NewCollector("\xff", fixed{})), "UTF-8")
}
