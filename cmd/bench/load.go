package main

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// A load sends its requests in a cycle, over several connections.
type load struct {
	requests        []request
	connectionCount int
	interval        time.Duration // if set, each connection starts a request this often
	once            bool          // stop at the end of the requests

	// Results.
	sent       int
	elapsed    time.Duration
	maxLatency time.Duration // the longest wait, if interval is set

	processorTime time.Duration // of the servers, set by measureRate; it includes any load that ran beside this one
}

// getRate returns the requests a second of the last run.
func (l *load) getRate() float64 { return float64(l.sent) / l.elapsed.Seconds() }

// runWithLoad keeps l going for as long as f runs, and lets the last requests finish.
func (t *trial) runWithLoad(l *load, f func()) {
	t.runLoad(l, func(<-chan struct{}) { f() })
}

// measureRate runs l for d and returns its requests a second.
func (t *trial) measureRate(l *load, d time.Duration) float64 {
	before := t.getProcessorTime()
	t.runLoad(l, func(ended <-chan struct{}) {
		select {
		case <-time.After(d):
		case <-ended:
		}
	})
	l.processorTime = t.getProcessorTime() - before
	return l.getRate()
}

// runLoad runs l until wait returns; ended closes if l ends first.
func (t *trial) runLoad(l *load, wait func(ended <-chan struct{})) {
	var (
		next       atomic.Int64
		stop       atomic.Bool
		workers    []func()
		maxLatency = make([]time.Duration, l.connectionCount)
		limit      = math.MaxInt
	)
	if l.once {
		limit = len(l.requests)
	}
	for w := range l.connectionCount {
		c := t.dial(l.requests[0])
		defer c.close()
		c.extendDeadline(t.phaseLength + t.electionPeriod)
		workers = append(workers, func() {
			due := time.Now().Add(l.interval * time.Duration(w) / time.Duration(l.connectionCount))
			for {
				i := int(next.Add(1) - 1)
				if i >= limit {
					return
				}
				if r := l.requests[i%len(l.requests)]; l.interval == 0 {
					c.send(r)
				} else {
					time.Sleep(time.Until(due))
					due = due.Add(l.interval)
					maxLatency[w] = max(maxLatency[w], measureDuration(func() { c.send(r) }))
				}
				if stop.Load() || t.ctx.Err() != nil {
					return
				}
			}
		})
	}
	ended := make(chan struct{})
	runConcurrently(func() {
		defer close(ended)
		l.elapsed = measureDuration(func() { runConcurrently(workers...) })
	}, func() {
		defer stop.Store(true)
		wait(ended)
	})
	check(t.ctx.Err())
	l.sent, l.maxLatency = min(int(next.Load()), limit), slices.Max(maxLatency)
}

// sendAll sends each request once, in order.
func (t *trial) sendAll(requests ...request) {
	c := t.dial(requests[0])
	defer c.close()
	for _, r := range requests {
		check(t.ctx.Err())
		c.extendDeadline(0)
		c.send(r)
	}
}

// measureLatency returns the median time of the requests, sent in turn on one connection.
// The first, which may build an order, is not counted.
func (t *trial) measureLatency(requests ...request) time.Duration {
	c := t.dial(requests[0])
	defer c.close()
	c.send(requests[0])
	var times []time.Duration
	for start := time.Now(); len(times) < 5 || time.Since(start) < t.phaseLength/8; {
		r := requests[len(times)%len(requests)]
		times = append(times, measureDuration(func() { c.send(r) }))
	}
	return median(times)
}

func measureDuration(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func median[T time.Duration | float64](values []T) T {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
