package board

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/api"
)

// version1Digests are what the released version 1 gave for replayVersion1, by seed. They must never change.
var version1Digests = []string{
	"b06b35bb855c2e6b", "34e064b387da57bc", "fe732b18d6332801", "408e783d2585c0c2", "9d9026f27867f3c7", "71cf1bd013867e39",
	"a57638fef3739bc4", "71e22384206cd02e", "2128cf0c1c38b71d", "72fd2c43416b3bcf", "d2034fad9f2461c3", "7993d6f9df369d30",
	"00b8c88c5e283626", "af2f709a9843896c", "73197372e88f9f23", "eedc8807672de549", "0793359726b5c551", "bc1ecc61fc597c4a",
	"75caba07912751a7", "dba45890ab76f7b3", "c7b730d65c5ae3dd", "5e75560881b3b872", "0187726b5094db20", "12271c952a7c4ab0",
}

// A version 1 log must give the same results and the same chunks as it did in
// the release, or an upgraded member would differ from the others.
func TestVersion1RulesMatchTheRelease(t *testing.T) {
	for seed, expected := range version1Digests {
		if seed >= 6 && os.Getenv("RANKD_SOAK") == "" {
			break
		}
		if actual := replayVersion1(t, uint64(seed)); actual != expected {
			t.Errorf("seed %d: the results and chunks hash to %s, expected %s", seed, actual, expected)
		}
	}
}

// replayVersion1 applies a seeded history, and hashes every result and checkpoint.
func replayVersion1(t *testing.T, seed uint64) string {
	random, digest := rand.New(rand.NewPCG(seed, 1)), sha256.New()
	choose := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	h := newVersion1Harness(t, time.Date(2025, 3, 1, 23, 0, 0, 0, time.UTC))
	newItem := func() string { return fmt.Sprint(random.IntN([]int{5, 60, 6000}[seed%3])) }
	var sent []string
	for step := range 400 {
		var result any
		var err error
		switch action := random.IntN(30); {
		case step == 0 || action == 0:
			err = h.put(fmt.Sprintf(`{"timezone":"UTC","retain":%q,"week_start":%q,"close_after":%q,"remember_ids":%q,"chart_size":3,"events":{"view":%s,"like":%s%s},"windows":["3d"%s%s%s%s]}`,
				choose("forever", "8d", "12d"), choose("monday", "monday", "friday"), choose("1h", "50h"), choose("10m", "30h"),
				choose(`{}`, `{"cooldown":"10m"}`, `{"cooldown":"30h"}`), choose(`{"once":true}`, `{"once":true,"weight":-2}`, `{}`), choose(``, `,"sale":{"weight":0.3}`),
				choose(``, `,"day"`, `,"day","week"`), choose(``, `,"all"`, `,"all"`), choose(``, `,"300h","60m"`), choose(``, `,"last9","hot3m"`, `,"hot6h"`)), random.IntN(4) > 0)
		case action < 8:
			h.now = h.now.Add([]time.Duration{time.Second, 4 * time.Minute, time.Hour, 9 * time.Hour, 70 * time.Hour}[random.IntN(5)])
		case action < 10:
			_, err = h.apply(EncodePatches(nil, []api.Patch{{Item: newItem(), Hidden: new(random.IntN(3) == 0), Meta: fmt.Appendf(nil, `{"n":"%0*d"}`, random.IntN(900), step)}}))
		case action == 10:
			_, err = h.apply(EncodeDeleteItem(nil, newItem()))
		case action == 11:
			result, err = h.apply(EncodeDeleteActor(nil, Key{}, fmt.Sprint(random.IntN(5)), false))
		case action == 12:
			_, err = h.apply(EncodeReopen(nil, "day", h.now.AddDate(0, 0, -random.IntN(9)-1).Format(time.DateOnly), h.now.Format(time.DateOnly)))
		case action == 13:
			h.tick()
		case action == 14:
			h.restart()
			for _, key := range slices.Sorted(maps.Keys(h.chunks)) {
				fmt.Fprintf(digest, "%q %x\n", key, h.chunks[key])
			}
		default:
			var batch strings.Builder
			for range 1 + random.IntN([]int{6, 30, 700}[seed%3]) {
				at := h.now.Add([]time.Duration{0, 3 * time.Minute, -20 * time.Minute, -30 * time.Hour, -400 * time.Hour}[random.IntN(5)])
				fields := fmt.Sprintf(`"item":%s,"type":%q,"actor":%d,"at":%d%s`, newItem(), choose("view", "view", "like", "sale"), random.IntN(5), at.UnixMilli(),
					choose(``, ``, `,"count":7`, `,"tags":["a"]`, fmt.Sprintf(`,"id":%d`, random.IntN(3000))))
				sent = append(sent, fields)
				if random.IntN(4) == 0 {
					fields = sent[len(sent)-1-random.IntN(min(len(sent), 300))] + `,"undo":true`
				}
				batch.WriteString("{" + fields + "}")
			}
			result, err = h.apply(EncodeEventsJSON(nil, Key{}, api.RecordOptions{SkipInvalid: true}, []byte(batch.String())))
		}
		outcome, _ := result.(api.Outcome)
		ignored := outcome.Ignored
		fmt.Fprintln(digest, err == nil, outcome.Counted, outcome.Undone, outcome.BeyondRetain, outcome.InFinalCharts, len(outcome.Rejected),
			ignored.Duplicate, ignored.Deleted, ignored.Cooldown, ignored.Once, ignored.NothingToUndo)
	}
	return fmt.Sprintf("%.8x", digest.Sum(nil))
}
