package main

import (
	"encoding/xml"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rankd/rankd/cmd/internal/need"
)

func TestTableAndPlot(t *testing.T) {
	at := func(name string, u unit, s side, values ...float64) (measurements []measurement) {
		for _, v := range values {
			measurements = append(measurements, measurement{name, u, 1000, s, v, name != "Elections"})
		}
		return measurements
	}
	var measurements []measurement
	for _, chunk := range [][]measurement{
		at("Writes", eventsPerSecond, side{viaValkey, 1}, 1000),
		at("A < B", milliseconds, side{viaValkey, 1}, 9.99),
		at("Writes", eventsPerSecond, side{viaValkey, 3}, 500),
		at("Writes", eventsPerSecond, side{viaHTTP, 1}, 1e6, 25_000, 20_000),
		at("A < B", milliseconds, side{viaHTTP, 3}, 10),
		at("Writes", eventsPerSecond, side{viaHTTP, 3}, 750),
		at("Elections", count, side{viaHTTP, 3}, 0),
	} {
		measurements = append(measurements, chunk...)
	}
	rows := pairWithValkey(measurements)
	const expected = `
## 1,000 items

| Job | Through | rankd | Valkey | Lead |
|---|---|--:|--:|--:|
| Writes | HTTP | 25,000 events/s | 1,000 events/s | 25x |
|  | HTTP x3 | 750 events/s | 500 events/s (x3) | 1.5x |
| A < B | HTTP x3 | 10 ms | 9.99 ms | **0.99x, behind** |
| Elections | HTTP x3 | 0 |  |  |
`
	if got := formatTables(rows); got != expected {
		t.Errorf("got\n%s\nexpected\n%s", got, expected)
	}
	const expectedSummary = `| Job | 1,000 items | Against Valkey | 2,000 items | Against Valkey |
|---|--:|--:|--:|--:|
| Writes | 25,000 events/s | 25x | 120,000 events/s |  |
| A < B, on three nodes | 10 ms | **0.99x, behind** |  |  |
`
	larger := row{measurement: measurement{"Writes", eventsPerSecond, 2000, side{viaHTTP, 1}, 123_456, true}}
	if got := formatSummary([]row{rows[0], rows[2], rows[3], larger}, []int{1000, 2000}); got != expectedSummary {
		t.Errorf("got\n%s\nexpected\n%s", got, expectedSummary)
	}
	var svg struct {
		Rects []struct{} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(drawPlot(rows)), &svg); err != nil || len(svg.Rects) != 4 {
		t.Errorf("the plot has %d rectangles, expected a background and 3 bars: %v", len(svg.Rects), err)
	}
}

func TestBadFlags(t *testing.T) {
	for args, expected := range map[string]string{
		"-sizes 1000,ten": `"ten" is not a number`,
		"-sizes NaN":      `"NaN" is not a number`,
		"-run nothing":    "match nothing",
		"-for 0s":         "above zero",
		"ingest":          "choose scenarios with -run",
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected %q", args, err, expected)
		}
	}
}

func TestAWrongAnswerFailsTheTrial(t *testing.T) {
	tr := &trial{config: &config{dir: t.TempDir()}, side: side{viaMemory, 1}, ctx: t.Context(), size: minSize}
	tr.scenario.measure = func(tr *trial) {
		b, events := tr.newFilledBoard()
		b.checkTop()
		b.expected[events[0].item] += 100
		b.checkTop()
		check(errors.New("nothing noticed"))
	}
	if err := tr.run(); err == nil || !strings.Contains(err.Error(), "wrong answer for the top ten") {
		t.Errorf("got %v", err)
	}
}

// Every scenario runs briefly, so that none breaks unnoticed. Those that
// wait on a cluster or a checkpoint are left to `make soak`.
func TestScenarios(t *testing.T) {
	if testing.Short() {
		t.Skip("starts many servers")
	}
	need.Programs(t, "valkey-server", "valkey-benchmark", "ps")
	rankd, err := exec.Command("go", "tool", "-n", "rankd").Output() // the binary that cmd/rankd's tests run
	if err != nil {
		t.Fatalf("build rankd: %v", err)
	}
	c, err := parseFlags([]string{"-rankd", strings.TrimSpace(string(rankd)), "-dir", t.TempDir(), "-sizes", "1000", "-for", "20ms", "-elections", "1s"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	c.chartWeeks = 5
	for _, tr := range c.listTrials(t.Context()) {
		if slow := tr.nodes > 1 || tr.scenario.name == "tails"; slow && os.Getenv("RANKD_SOAK") == "" {
			continue
		}
		t.Run(tr.scenario.name+"/"+tr.side.String(), func(t *testing.T) {
			t.Parallel()
			if err := tr.run(); err != nil || len(tr.measurements) == 0 {
				t.Errorf("%d measurements: %v", len(tr.measurements), err)
			}
		})
	}
}
