package httpd

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
)

// Metrics gathers the histograms and counters of /metrics. It is made before the
// database, so that the database can be opened with [Metrics.Observer].
type Metrics struct {
	registry           *prometheus.Registry
	requests           *prometheus.HistogramVec
	problems           *prometheus.CounterVec
	syncs, checkpoints prometheus.Histogram
	lastBackup         prometheus.Gauge
}

// NewMetrics returns empty metrics. They are in no global registry.
func NewMetrics() *Metrics {
	newDurationOptions := func(name, help string) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: []float64{
			0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30,
		}}
	}
	m := &Metrics{
		registry: prometheus.NewRegistry(),
		requests: prometheus.NewHistogramVec(
			newDurationOptions("rankd_http_request_duration_seconds", "Time from a request's headers to its response being ready."), []string{"route"}),
		problems: prometheus.NewCounterVec(
			prometheus.CounterOpts{Name: "rankd_http_problems_total", Help: "Requests that were refused or failed."}, []string{"status"}),
		syncs:       prometheus.NewHistogram(newDurationOptions("rankd_sync_duration_seconds", "Time to make one log entry durable.")),
		checkpoints: prometheus.NewHistogram(newDurationOptions("rankd_checkpoint_duration_seconds", "Time to write one checkpoint.")),
		lastBackup: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "rankd_last_backup_timestamp_seconds", Help: "When this process last sent a whole backup; 0 if it has not.",
		}),
	}
	// increase() misses the first error of a series that appears at 1.
	for _, status := range []string{"500", "503", "504", "507"} {
		m.problems.WithLabelValues(status)
	}
	m.registry.MustRegister(m.requests, m.problems, m.lastBackup, m.syncs, m.checkpoints,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Observer returns the value for [engine.Options.Observe].
func (m *Metrics) Observer() engine.Observer {
	return engine.Observer{
		Sync:       func(d time.Duration) { m.syncs.Observe(d.Seconds()) },
		Checkpoint: func(d time.Duration) { m.checkpoints.Observe(d.Seconds()) },
	}
}

// newLatencyObserver looks a route's histogram up once, on first use, so that unused routes add no series.
func (m *Metrics) newLatencyObserver(route string) func() prometheus.Observer {
	return sync.OnceValue(func() prometheus.Observer { return m.requests.WithLabelValues(route) })
}

func (m *Metrics) countProblem(status int) { m.problems.WithLabelValues(strconv.Itoa(status)).Inc() }

func (c *call) getMetrics() error {
	current := prometheus.NewRegistry()
	current.MustRegister(prometheus.CollectorFunc(c.collect))
	families, err := prometheus.Gatherers{c.metrics.registry, current}.Gather()
	if err != nil {
		return err
	}
	var text bytes.Buffer
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return err
		}
	}
	c.res.ContentType, c.res.Body = "text/plain; version=0.0.4; charset=utf-8", text.Bytes()
	return nil
}

// collect reports what the database counts for itself.
func (c *call) collect(out chan<- prometheus.Metric) {
	addGauge := func(name, help string, value int64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, float64(value))
	}
	addVector := func(name, help string, kind prometheus.ValueType, label string, values map[string]int) {
		desc := prometheus.NewDesc(name, help, []string{label}, nil)
		for labelValue, value := range values {
			out <- prometheus.MustNewConstMetric(desc, kind, float64(value), labelValue)
		}
	}
	oneIf := map[bool]int64{true: 1}
	stats, status := c.db.Stats(), c.db.Status()

	addVector("rankd_events_total", "Events applied on this node since it started.", prometheus.CounterValue, "outcome", countByOutcome(stats.Events))
	c.collectBoards(out, stats.ByBoard)
	addVector("rankd_table_rows", "Rows held, summed over the boards.", prometheus.GaugeValue, "table", map[string]int{
		"boards": stats.Boards, "items": stats.Items, "ids": stats.IDs, "cooldowns": stats.Cooldowns, "onces": stats.Onces,
		"tags": stats.Tags, "charts": stats.Charts, "orders": stats.Orders, "keys": stats.Keys, "answers": stats.Answers,
	})
	addGauge("rankd_memory_bytes", "The live heap at the last collection.", stats.Memory)
	addGauge("rankd_max_memory_bytes", "The live heap above which growing writes are refused.", stats.MaxMemory)
	addGauge("rankd_checkpoint_bytes", "The size of the checkpoint's file.", stats.CheckpointBytes)
	addGauge("rankd_log_bytes", "Bytes logged since the last checkpoint began.", stats.LogBytes)
	addGauge("rankd_http_buffered_bytes", "Bytes held for large bodies and responses.", c.budget.Used()+c.anonymous.budget.Used())
	addGauge("rankd_http_streams", "Open event streams.", int64(c.streams.count()))
	addGauge("rankd_cache_bytes", "Bytes of rank indexes, range sums and pages.", stats.CacheBytes)
	addGauge("rankd_max_cache_bytes", "The size above which the cache evicts.", stats.CacheLimit)
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc("rankd_cache_evictions_total", "Entries evicted from the cache.", nil, nil),
		prometheus.CounterValue, float64(stats.CacheEvictions))

	roles := map[string]int{string(api.Standalone): 0, string(api.Leader): 0, string(api.Follower): 0, string(api.Candidate): 0, string(api.Replica): 0}
	roles[string(status.Role)] = 1
	addVector("rankd_role", "1 for this node's role.", prometheus.GaugeValue, "role", roles)
	addGauge("rankd_ready", "1 if /readyz succeeds.", oneIf[status.Ready])
	addGauge("rankd_refusing_writes", "1 while memory, disk or the clock has writes refused.", oneIf[status.Refusing != ""])
	addGauge("rankd_clock_skew_seconds", "How far the system clock is ahead while it is not followed.", int64(status.ClockSkew))
	addGauge("rankd_format_version", "The format version of the stored data.", int64(status.FormatVersion))
	addGauge("rankd_applied_index", "The last log entry applied on this node.", int64(status.Applied))
	addGauge("rankd_raft_term", "The current Raft term; 0 on a standalone node.", int64(status.Term))
	addGauge("rankd_raft_lag_entries", "Entries known to be committed and not yet applied on this node.", int64(status.Lag))
}

// maxMetricBoards bounds the number of series that have a board label.
const maxMetricBoards = 100

// collectBoards reports, of the boards that the caller's token matches, those with the most counted events.
func (c *call) collectBoards(out chan<- prometheus.Metric, boards []engine.BoardStats) {
	boards = slices.DeleteFunc(boards, func(board engine.BoardStats) bool { return !c.token.Allows(api.ScopeMetrics, board.Name) })
	slices.SortStableFunc(boards, func(a, b engine.BoardStats) int { return cmp.Compare(b.Events.Counted, a.Events.Counted) })
	items := prometheus.NewDesc("rankd_board_items", "Items of a board.", []string{"board"}, nil)
	events := prometheus.NewDesc("rankd_board_events_total", "Events applied to a board since this node started.", []string{"board", "outcome"}, nil)
	for _, board := range boards[:min(len(boards), maxMetricBoards)] {
		out <- prometheus.MustNewConstMetric(items, prometheus.GaugeValue, float64(board.Items), board.Name)
		for outcome, count := range countByOutcome(board.Events) {
			out <- prometheus.MustNewConstMetric(events, prometheus.CounterValue, float64(count), board.Name, outcome)
		}
	}
}

func countByOutcome(events api.Outcome) map[string]int {
	ignored := events.Ignored
	return map[string]int{
		"counted": events.Counted, "undone": events.Undone, "duplicate": ignored.Duplicate, "deleted": ignored.Deleted, "cooldown": ignored.Cooldown,
		"once": ignored.Once, "nothing_to_undo": ignored.NothingToUndo, "unique": ignored.Unique, "banned": ignored.Banned,
	}
}
