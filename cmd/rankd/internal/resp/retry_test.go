package resp

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/enginetest/poll"
)

func newGoRedisClient(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// failRequest makes the log fail the request with this index among those that contain "members".
func (l *faultyLog) failRequest(index int, fail func() (before, after error)) {
	l.Lock()
	defer l.Unlock()
	count := 0
	l.intercept = func(entry []byte) (before, after error) {
		if bytes.Contains(entry, []byte("members")) {
			count++
			if count == index+1 {
				return fail()
			}
		}
		return nil, nil
	}
}

// Each member is incremented once, so its score is the number of times that its command was applied.
func TestGoRedisNeverResendsAnAppliedCommand(t *testing.T) {
	noLeader, timedOut := engine.ErrUnavailable.New("no_leader", "no leader"), engine.ErrUnknown.New("timed_out", "timed out")
	failures := map[string]func() (before, after error){
		"refused":                func() (error, error) { return noLeader, nil },
		"applied with no result": func() (error, error) { return nil, timedOut },
		"refused after a wait": func() (error, error) {
			time.Sleep(failFastPeriod + time.Millisecond)
			return noLeader, nil
		},
	}
	log, _, addr := startWithFaultyLog(t)
	ctx, client := t.Context(), newGoRedisClient(t, addr)
	for name, fail := range failures {
		for _, index := range []int{0, 2} {
			log.failRequest(index, fail)
			key := fmt.Sprint("members ", name, index)
			pipeline := newGoRedisClient(t, addr).Pipeline()
			for i := range 5000 {
				pipeline.ZIncrBy(ctx, key, 1, fmt.Sprint(i))
			}
			results, err := pipeline.Exec(ctx)
			if err == nil {
				t.Errorf("%s: Exec reported no error", key)
			}
			scores := map[any]float64{}
			for _, member := range client.ZRangeWithScores(ctx, key, 0, -1).Val() {
				scores[member.Member] = member.Score
			}
			for i, result := range results {
				expected := 1.0
				if redis.HasErrorPrefix(result.Err(), "TRYAGAIN") {
					expected = 0
				}
				if got := scores[fmt.Sprint(i)]; got != expected {
					t.Fatalf("%s: command %d was applied %v times, with the error %v", key, i, got, result.Err())
				}
			}
			if name == "refused after a wait" && !strings.Contains(fmt.Sprint(results), errPipelineInterrupted.Error()) {
				t.Errorf("%s: no later command failed fast", key)
			}
		}
	}
}

func TestGoRedisRetriesOnlyALoneCommandThatWasRefused(t *testing.T) {
	log, _, addr := startWithFaultyLog(t)
	ctx, client := t.Context(), newGoRedisClient(t, addr)
	log.failRequest(0, func() (error, error) { return engine.ErrUnavailable.New("no_leader", "no leader"), nil })
	if count, err := client.Incr(ctx, "members").Result(); count != 1 {
		t.Errorf("after a refusal INCR returned %d, %v", count, err)
	}
	log.failRequest(0, func() (error, error) { return nil, engine.ErrUnknown.New("timed_out", "timed out") })
	err := client.Incr(ctx, "members").Err()
	if count := client.Get(ctx, "members").Val(); count != "2" || !redis.HasErrorPrefix(err, "UNKNOWN") {
		t.Errorf("after an unknown outcome the count is %s, and INCR returned %v", count, err)
	}
}

func TestGoRedisIsAnsweredBeforeItsTimeout(t *testing.T) {
	t.Parallel()
	log, _, addr := startWithFaultyLog(t)
	ctx, client := t.Context(), newGoRedisClient(t, addr)
	resume := make(chan struct{})
	log.failRequest(0, func() (error, error) {
		<-resume
		return nil, nil
	})
	err := client.Incr(ctx, "members").Err()
	close(resume)
	if count := client.Incr(ctx, "members").Val(); count != 2 || !redis.HasErrorPrefix(err, "UNKNOWN") {
		t.Errorf("a stalled INCR returned %v, and the next returned %d", err, count)
	}
}

func TestShutdownFinishesAPipelineInFlight(t *testing.T) {
	log, server, addr := startWithFaultyLog(t)
	stopped := make(chan error)
	log.failRequest(0, func() (error, error) {
		go func() { stopped <- server.Shutdown(t.Context()) }()
		poll.Until(t, "Shutdown to start", server.closing.Load)
		return nil, nil
	})
	ctx, pipeline := t.Context(), newGoRedisClient(t, addr).Pipeline()
	var last *redis.IntCmd
	for range 1500 { // more than one request, and less than socket buffers hold
		last = pipeline.Incr(ctx, "members")
	}
	if _, err := pipeline.Exec(ctx); err != nil || last.Val() != 1500 {
		t.Errorf("the last INCR returned %d: %v", last.Val(), err)
	}
	must(t, <-stopped)
}
