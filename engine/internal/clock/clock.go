// Package clock decides what time it is. Following a wrong clock forward would
// close charts and expire data permanently, so the system clock is checked
// against elapsed time, against the logged time and, in a cluster, against the
// other voters' clocks.
//
// Times are Unix milliseconds.
package clock

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/state"
)

const (
	second = 1000
	minute = 60 * second
	day    = 24 * 60 * minute

	maxImmediateStep = 10 * minute // a forward step up to this is followed at once
	maxDelayedStep   = day         // one up to this is followed after stepDelay; writes are refused after a longer one
	stepDelay        = 15 * minute
	maxBackwardStep  = 30 * day  // writes are refused after a longer one
	maxRestartStep   = 365 * day // in either direction, from the logged time
	maxPeerSkew      = 5 * second
	// maxUndecidedSkew is how far ahead an event may be stamped. Following a clock that is slower would refuse current events.
	maxUndecidedSkew = 5 * minute

	// MaxIdleMillis is how far the logged time may fall behind before the leader
	// logs an entry. Otherwise a long idle period would look like a step at the next start.
	MaxIdleMillis = 30 * day

	maxJitter        = second // a smaller change of the wall clock needs no new decision
	decisionLifetime = 100    // while the decision depends on time or on peers
)

// System is the operating system's clocks.
type System interface {
	// Read returns the wall clock, and a monotonic clock with any origin.
	Read() (wall, monotonic int64)
	// ReadSuspended returns the total time in suspend that the monotonic clock has not counted.
	ReadSuspended() int64
}

type osClock struct{ origin time.Time }

func (c osClock) Read() (wall, monotonic int64) {
	t := time.Now()
	return t.UnixMilli(), t.Sub(c.origin).Milliseconds()
}

func (osClock) ReadSuspended() int64 { return readSuspended().Milliseconds() }

// Config selects a clock. The zero value is the system's, on a standalone node.
type Config struct {
	IsTest   bool             // the logged time is the only time
	Injected func() time.Time // followed forward without any check
	Accept   bool             // the first reading is trusted, however far it is from the logged time
	System   System
	// ReadPeers, unless nil, is replica.PeerClocks.ReadPeerClocks.
	ReadPeers func() (unixMillis []int64, hasQuorum bool)
}

// A Clock returns times that never decrease. It is safe for concurrent use.
type Clock struct {
	config   Config
	latest   atomic.Int64 // the greatest time returned
	decision atomic.Pointer[decision]

	// An offset is a wall time minus the elapsed time, which includes suspend.
	mu         sync.Mutex
	isTrusted  bool  // a reading has been accepted since the process started
	offset     int64 // of the last accepted reading
	maxOffset  int64 // of any accepted reading; a return to it is not a step
	stepOffset int64 // of the forward step that is being delayed
	stepSince  int64 // the elapsed time at which it was first seen, or noStep
}

const noStep = math.MinInt64

// A decision holds while the wall clock keeps pace with the monotonic one.
type decision struct {
	systemOffset int64 // wall minus monotonic
	expiry       int64 // on the monotonic clock
	skew         int64 // the system's wall clock minus the time to use
	hasReference bool  // false while a starting member has no time to compare its own with
	err          error
}

// New returns a clock.
func New(config Config) *Clock {
	if config.System == nil {
		config.System = osClock{time.Now()}
	}
	return &Clock{config: config, stepSince: noStep}
}

// IsTest reports whether the logged time is the only time.
func (c *Clock) IsTest() bool { return c.config.IsTest }

// IsSystem reports whether the time comes from the system clock.
func (c *Clock) IsSystem() bool { return !c.config.IsTest && c.config.Injected == nil }

// ReadSystem returns the system's wall clock, uncorrected.
func (c *Clock) ReadSystem() int64 {
	wall, _ := c.config.System.Read()
	return wall
}

// Skew returns how far the system clock was ahead of the time in use, at the last Read.
func (c *Clock) Skew() time.Duration {
	if d := c.decision.Load(); d != nil && d.hasReference {
		return time.Duration(d.skew) * time.Millisecond
	}
	return 0
}

// Read returns the time, which is at least logged, or 0 under a test clock. An
// error is the reason why nothing may be written; the time is still fit for reads.
func (c *Clock) Read(logged int64) (now int64, err error) {
	switch {
	case c.config.IsTest:
		return 0, nil
	case c.config.Injected != nil:
		now = c.config.Injected().UnixMilli()
	default:
		wall, monotonic := c.config.System.Read()
		d := c.decision.Load()
		if d == nil || monotonic >= d.expiry || abs(wall-monotonic-d.systemOffset) > maxJitter {
			d, wall = c.decide(logged)
		}
		now, err = wall-d.skew, d.err
	}
	if !state.IsValidTime(now) {
		if err == nil {
			err = api.ErrUnavailable.New("clock_out_of_range", "the clock says %s, outside the years 1980 to 2199; correct it", state.FormatTime(now))
		}
		now = api.MinTime
	}
	now = max(now, logged)
	for {
		latest := c.latest.Load()
		if now <= latest || c.latest.CompareAndSwap(latest, now) {
			return max(now, latest), err
		}
	}
}

func (c *Clock) decide(logged int64) (_ *decision, wall int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wall, monotonic := c.config.System.Read()
	elapsed := monotonic + c.config.System.ReadSuspended()
	now := logged
	reading, err := c.consultPeers(wall, elapsed, logged)
	hasReference := err == nil
	switch {
	case !hasReference:
	case c.isTrusted:
		now, err = c.checkStep(reading, elapsed, logged)
	default:
		now, err = c.checkRestart(reading, logged)
		if err == nil && state.IsValidTime(reading) {
			c.isTrusted, c.offset, c.maxOffset = true, reading-elapsed, reading-elapsed
		}
	}
	d := &decision{systemOffset: wall - monotonic, expiry: math.MaxInt64, skew: wall - now, hasReference: hasReference, err: err}
	if !c.isTrusted {
		d.expiry = monotonic
	} else if d.skew != 0 || c.config.ReadPeers != nil {
		d.expiry = monotonic + decisionLifetime
	}
	c.decision.Store(d)
	return d, wall
}

// consultPeers returns the median of the voters' clocks, or own if that is close
// to it. An error means that a starting member cannot tell the time yet.
func (c *Clock) consultPeers(own, elapsed, logged int64) (reading int64, err error) {
	if c.config.ReadPeers == nil {
		return own, nil
	}
	peers, hasQuorum := c.config.ReadPeers()
	readings := slices.Sorted(slices.Values(append(slices.Clip(peers), own)))
	// An even count has two medians. If they differ, one of them is a wrong clock.
	earlier, later := readings[(len(readings)-1)/2], readings[len(readings)/2]
	switch expected := c.offset + elapsed; {
	case !c.isTrusted && !hasQuorum:
		return 0, api.ErrUnavailable.New("starting", "this node has not yet compared its clock with a majority of the cluster")
	case earlier < logged-maxUndecidedSkew, c.isTrusted && abs(later-expected) < abs(earlier-expected):
		reading = later
	case c.isTrusted, later-earlier <= maxUndecidedSkew:
		reading = earlier
	case c.config.Accept:
		reading = own
	default:
		return 0, api.ErrUnavailable.New("clock_leap", "the voters' clocks say %s and %s, and neither has a majority; correct the wrong one, or start another voter",
			state.FormatTime(earlier), state.FormatTime(later))
	}
	if abs(own-reading) <= maxPeerSkew {
		return own, nil
	}
	return reading, nil
}

// checkRestart validates the first reading, for which no elapsed time is known.
func (c *Clock) checkRestart(reading, logged int64) (int64, error) {
	if logged != 0 && !c.config.Accept && abs(reading-logged) >= maxRestartStep {
		return logged, newStepError(logged, reading)
	}
	return reading, nil
}

// checkStep validates a reading against the time that has elapsed since the last accepted one.
func (c *Clock) checkStep(reading, elapsed, logged int64) (int64, error) {
	offset, expected := reading-elapsed, c.offset+elapsed
	// The leader has accepted the logged time, so a step up to it needs no delay.
	forwardStep := min(offset-c.maxOffset, reading-logged)
	switch {
	case forwardStep > maxDelayedStep, min(expected, logged)-reading >= maxBackwardStep:
		c.stepSince = noStep
		return expected, newStepError(expected, reading)
	case forwardStep > maxImmediateStep:
		if c.stepSince == noStep || abs(offset-c.stepOffset) > minute {
			c.stepOffset, c.stepSince = offset, elapsed
		}
		if elapsed-c.stepSince < stepDelay {
			return expected, nil
		}
	}
	c.offset, c.maxOffset, c.stepSince = offset, max(c.maxOffset, offset), noStep
	return reading, nil
}

func newStepError(from, to int64) error {
	return api.ErrUnavailable.New("clock_leap", "the clock has stepped from about %s to %s; correct it, or restart with --accept-clock if it is right",
		state.FormatTime(from), state.FormatTime(to))
}

func abs(n int64) int64 { return max(n, -n) }
