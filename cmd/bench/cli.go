package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rankd/rankd/engine"
)

// measureImport imports a CSV file with a row for each item, spread over the past 30
// days and out of time order. Then it times the other commands on the result.
func measureImport(t *trial) {
	b, events := t.newBoard("b", newStandardDefinition()), t.generateSkewed(t.size)
	path := filepath.Join(t.dataDir, "events.csv")
	file := must(os.Create(path))
	defer file.Close()
	w := bufio.NewWriter(file)
	fmt.Fprintln(w, "item,type,at")
	for _, e := range events {
		at := t.now.Add(-time.Duration(t.rand.Int64N(int64(30 * day))))
		fmt.Fprintf(w, "%s,%s,%s\n", formatItem(e.item), types[e.kind], at.Format(time.RFC3339))
	}
	check(w.Flush())
	b.expected.add(events, len(events))

	t.report("Import of a CSV file", rowsPerSecond, float64(t.size)/measureDuration(func() { t.runCLI("import", b.name, path) }).Seconds())
	t.markHeadline()

	var page engine.Page
	check(json.Unmarshal(t.runCLI("top", b.name, "--window", "all", "--json"), &page))
	expectEqual("the top ten", toScoredItems(page.Entries), b.expected.getTopTen())
	t.reportTime("Top ten, plain", microseconds, t.measureLatency(request{call: func() { t.runCLI("top", b.name, "--window", "all") }}))

	b.fill(t.generateOnePerItem()) // so that the export has a row for each item
	var out []byte
	elapsed := measureDuration(func() { out = t.runCLI("export", "top", b.name, "--window", "all") })
	expectEqual("the rows exported", bytes.Count(out, []byte("\n"))-1, t.size)
	t.report("Export of a ranking", rowsPerSecond, float64(t.size)/elapsed.Seconds())
	t.markHeadline()
	t.reportTime("Backup", milliseconds, measureDuration(func() { t.runCLI("backup", filepath.Join(t.dataDir, "backup")) }))
}
