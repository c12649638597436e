package clock

import (
	"errors"
	"testing"

	"github.com/rankd/rankd/engine/api"
)

const (
	startTime = 1_741_608_000_000 // 2025-03-10T12:00:00Z
	hour      = 60 * minute
)

// A fakeNode has a system clock that can be stepped, and a log that takes every accepted time.
type fakeNode struct {
	*testing.T
	*Clock
	monotonic, suspended, clockError int64
	logged                           int64
	peerErrors                       []int64
}

func newFakeNode(t *testing.T) *fakeNode {
	n := &fakeNode{T: t, logged: startTime}
	n.Clock = New(Config{System: fakeSystem{n}})
	return n
}

func (n *fakeNode) restartAsMember() {
	n.Clock = New(Config{System: fakeSystem{n}, ReadPeers: func() (times []int64, hasQuorum bool) {
		for _, peerError := range n.peerErrors {
			times = append(times, n.getTrueTime()+peerError)
		}
		return times, len(times) > 0
	}})
}

func (n *fakeNode) getTrueTime() int64 { return startTime + n.monotonic + n.suspended }

type fakeSystem struct{ n *fakeNode }

func (s fakeSystem) Read() (int64, int64) { return s.n.getTrueTime() + s.n.clockError, s.n.monotonic }
func (s fakeSystem) ReadSuspended() int64 { return s.n.suspended }

// expectOffset lets elapsed pass, and requires a time that is offset from the true one.
func (n *fakeNode) expectOffset(elapsed, offset int64) {
	n.Helper()
	n.monotonic += elapsed
	now, err := n.Read(n.logged)
	if err != nil || now != n.getTrueTime()+offset {
		n.Fatalf("the time is off by %d ms with error %v, expected %d ms", now-n.getTrueTime(), err, offset)
	}
	n.logged = now
}

func (n *fakeNode) expectRefusal(code string) {
	n.Helper()
	now, err := n.Read(n.logged)
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != code || now > n.getTrueTime() {
		n.Fatalf("the time is off by %d ms with error %v, expected %s", now-n.getTrueTime(), err, code)
	}
}

func TestForwardSteps(t *testing.T) {
	for name, run := range map[string]func(*fakeNode){
		"ten minutes are followed at once": func(n *fakeNode) {
			n.clockError = 10 * minute
			n.expectOffset(0, 10*minute)
		},
		"a day is followed after 15 minutes": func(n *fakeNode) {
			n.clockError = day
			n.expectOffset(0, 0)
			n.expectOffset(14*minute, 0)
			if skew := n.Skew().Milliseconds(); skew != day {
				n.Errorf("the skew is %d ms", skew)
			}
			n.expectOffset(minute, day)
		},
		"a step that is reverted or changed restarts the delay": func(n *fakeNode) {
			for _, clockError := range []int64{hour, 0, hour, 2 * hour} {
				n.clockError = clockError
				n.expectOffset(0, 0)
				n.expectOffset(14*minute, 0)
			}
		},
		"over a day is never followed": func(n *fakeNode) {
			n.clockError = day + minute
			n.expectRefusal("clock_leap")
			n.monotonic += 2 * day
			n.expectRefusal("clock_leap")
			n.clockError = 0
			n.expectOffset(0, 0)
		},
		"suspend is elapsed time": func(n *fakeNode) {
			n.suspended = 40 * day
			n.expectOffset(0, 0)
		},
		"the return from a backward step is followed at once": func(n *fakeNode) {
			n.clockError = -5 * day
			n.expectOffset(2*day, -2*day)
			n.clockError = 0
			n.expectOffset(0, 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newFakeNode(t)
			n.expectOffset(0, 0)
			run(n)
		})
	}
}

func TestOneMembersClockDoesNotMoveLoggedTime(t *testing.T) {
	for _, clockError := range []int64{minute, hour, 20 * day, 400 * day, -7 * minute, -hour, -20 * day} {
		for _, peerErrors := range [][]int64{{0, 0}, {0}} {
			n := newFakeNode(t)
			n.peerErrors = peerErrors
			n.restartAsMember()
			n.expectOffset(0, 0)
			n.clockError = clockError
			n.expectOffset(second, 0)
			n.expectOffset(hour, 0)

			n.peerErrors = nil
			n.restartAsMember()
			n.expectRefusal("starting")
			if skew := n.Skew(); skew != 0 {
				t.Errorf("a member without peers reports a skew of %v", skew)
			}
			n.peerErrors = []int64{0, 0}
			n.expectOffset(second, 0)

			n.clockError, n.peerErrors = 0, append([]int64{clockError}, peerErrors[1:]...)
			n.expectOffset(hour, 0)
		}
	}
}

func TestTwoClocksThatDisagreeAtStart(t *testing.T) {
	for _, test := range []struct {
		idleMillis, clockError int64
		isRefused              bool
		expectedOffset         int64
	}{
		{idleMillis: 0, clockError: -7 * minute}, // the log shows which is wrong
		{idleMillis: day, clockError: minute},
		{idleMillis: day, clockError: -minute, expectedOffset: -minute},
		{idleMillis: day, clockError: -7 * minute, isRefused: true},
		{idleMillis: day, clockError: -day, isRefused: true},
		{idleMillis: 0, clockError: hour, isRefused: true},
	} {
		for _, errorsByNode := range [][2]int64{{test.clockError, 0}, {0, test.clockError}} {
			n := newFakeNode(t)
			n.monotonic, n.clockError, n.peerErrors = test.idleMillis, errorsByNode[0], errorsByNode[1:]
			n.restartAsMember()
			if test.isRefused {
				n.expectRefusal("clock_leap")
				n.peerErrors = append(n.peerErrors, 0)
			}
			n.expectOffset(0, test.expectedOffset)
		}
	}
}
