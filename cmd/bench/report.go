package main

import (
	"cmp"
	"fmt"
	"html"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

type unit struct {
	name   string
	isRate bool          // more is better
	per    time.Duration // for times
}

var (
	eventsPerSecond   = unit{name: "events/s", isRate: true}
	readsPerSecond    = unit{name: "reads/s", isRate: true}
	commandsPerSecond = unit{name: "commands/s", isRate: true}
	rowsPerSecond     = unit{name: "rows/s", isRate: true}
	percent           = unit{name: "%", isRate: true}
	milliseconds      = unit{name: "ms", per: time.Millisecond}
	microseconds      = unit{name: "µs", per: time.Microsecond}
	nanoseconds       = unit{name: "ns", per: time.Nanosecond}
	megabytes         = unit{name: "MB"}
	bytesEach         = unit{name: "bytes"}
	count             = unit{}
)

// A measurement is one value of one job.
type measurement struct {
	name  string
	unit  unit
	size  int
	side  side
	value float64

	isHeadline bool
}

func (f measurement) String() string {
	return strings.TrimSpace(formatNumber(f.value) + " " + f.unit.name)
}

// A row is a measurement of rankd's, and Valkey's for the same job if there is one.
type row struct {
	measurement
	valkey *measurement
}

// getSpeedup is the ratio by which rankd is better, or 0 if there is none.
func (r row) getSpeedup() float64 {
	switch {
	case r.valkey == nil || r.value <= 0 || r.valkey.value <= 0:
		return 0
	case r.unit.isRate:
		return r.value / r.valkey.value
	}
	return r.valkey.value / r.value
}

func (r row) formatSpeedup() string {
	switch speedup := r.getSpeedup(); {
	case speedup == 0:
		return ""
	case speedup < 1:
		return "**" + formatRatio(speedup) + ", behind**"
	}
	return formatRatio(r.getSpeedup())
}

// pairWithValkey takes the median of repeated measurements, and pairs each of rankd's with
// Valkey's on as many nodes, or failing that on one.
func pairWithValkey(measurements []measurement) (rows []row) {
	type job struct {
		name string
		size int
	}
	var (
		order  = map[job]int{}
		values = map[measurement][]float64{}
	)
	for _, f := range measurements {
		value := f.value
		f.value = 0
		if f.side.isValkey() {
			f.side.via = viaValkey // the name of the job says whether persistence is off
		}
		if values[f] == nil && f.side.via != viaValkey {
			rows = append(rows, row{measurement: f})
		}
		values[f] = append(values[f], value)
		order[job{f.name, f.size}] = cmp.Or(order[job{f.name, f.size}], len(order)+1)
	}
	for i := range rows {
		r := &rows[i]
		for _, nodes := range []int{1, r.side.nodes} {
			f := r.measurement
			f.side = side{viaValkey, nodes}
			if values[f] != nil {
				f.value = median(values[f])
				r.valkey = &f
			}
		}
		r.value = median(values[r.measurement])
	}
	slices.SortStableFunc(rows, func(a, b row) int { return order[job{a.name, a.size}] - order[job{b.name, b.size}] })
	return rows
}

// formatTables returns a Markdown table for each size.
func formatTables(rows []row) string {
	var b strings.Builder
	for i, r := range rows {
		var job, valkey string
		if i == 0 || r.size != rows[i-1].size {
			fmt.Fprintf(&b, "\n## %s items\n\n| Job | Through | rankd | Valkey | Lead |\n|---|---|--:|--:|--:|\n", formatNumber(float64(r.size)))
		}
		if isFirstOfJob(rows, i) {
			job = r.name
		}
		if r.valkey != nil {
			valkey = r.valkey.String()
			if r.valkey.side.nodes > 1 {
				valkey += " (x3)"
			}
		}
		fmt.Fprintf(&b, "| %s | %v | %v | %s | %s |\n", job, r.side, r.measurement, valkey, r.formatSpeedup())
	}
	return b.String()
}

// formatSummary returns the table of docs/performance.md: a row for each headline
// job, and for each size a column of rankd's result and one of its speedup.
func formatSummary(rows []row, sizes []int) string {
	header, alignment := "| Job |", "|---|"
	for _, size := range sizes {
		header += " " + formatNumber(float64(size)) + " items | Against Valkey |"
		alignment += "--:|--:|"
	}
	var jobs []string
	cells := map[string][]string{}
	for _, r := range rows {
		if !r.isHeadline {
			continue
		}
		if r.side.nodes > 1 {
			r.name += ", on three nodes"
		}
		if cells[r.name] == nil {
			jobs, cells[r.name] = append(jobs, r.name), make([]string, 2*len(sizes))
		}
		column, rounded := 2*slices.Index(sizes, r.size), r.measurement
		rounded.value = must(strconv.ParseFloat(strconv.FormatFloat(r.value, 'e', 1, 64), 64)) // a third digit would be noise
		cells[r.name][column], cells[r.name][column+1] = rounded.String(), r.formatSpeedup()
	}
	table := header + "\n" + alignment + "\n"
	for _, job := range jobs {
		table += "| " + job + " | " + strings.Join(cells[job], " | ") + " |\n"
	}
	return table
}

func isFirstOfJob(rows []row, i int) bool {
	return i == 0 || rows[i].name != rows[i-1].name || rows[i].size != rows[i-1].size
}

// drawPlot draws each lead as a bar on a logarithmic scale, from a line at Valkey's level.
func drawPlot(rows []row) string {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.getSpeedup() == 0 })
	low, high := -1.0, 1.0
	for _, r := range rows {
		low, high = min(low, math.Floor(math.Log10(r.getSpeedup()))), max(high, math.Ceil(math.Log10(r.getSpeedup())))
	}
	const left, width, top, step = 470, 400, 56, 18
	x := func(speedup float64) float64 { return left + width*(math.Log10(speedup)-low)/(high-low) }
	bottom := top + step*len(rows)

	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="22" font-size="15" font-weight="bold">How many times better than Valkey, by job</text>
`, left+width+60, bottom+12)
	for power := low; power <= high; power++ {
		speedup := math.Pow(10, power)
		fmt.Fprintf(&b, `<path d="M%.1f %dV%d" stroke="#ccc"/><text x="%[1]f" y="%[4]d" text-anchor="middle">%[5]gx</text>`+"\n",
			x(speedup), top-4, bottom, top-10, speedup)
	}
	for i, r := range rows {
		y, colour := top+step*i, "#2a7ab0"
		if r.getSpeedup() < 1 {
			colour = "#c8553d"
		}
		if isFirstOfJob(rows, i) {
			fmt.Fprintf(&b, `<text x="12" y="%d">%s <tspan fill="#777">%s</tspan></text>`, y+12, html.EscapeString(r.name), formatNumber(float64(r.size)))
		}
		from, to := x(min(r.getSpeedup(), 1)), x(max(r.getSpeedup(), 1))
		fmt.Fprintf(&b, `<text x="%d" y="%d" text-anchor="end">%v</text><rect x="%.1f" y="%d" width="%.1f" height="13" fill="%s"/><text x="%.1f" y="%[2]d">%[9]s</text>`+"\n",
			left-8, y+12, r.side, from, y+1, to-from, colour, to+4, formatRatio(r.getSpeedup()))
	}
	return b.String() + "</svg>\n"
}

// formatRatio rounds down, so that a small loss never prints as 1.0x.
func formatRatio(speedup float64) string {
	switch {
	case speedup < 1:
		return fmt.Sprintf("%.2fx", math.Floor(speedup*100)/100)
	case speedup < 10:
		return fmt.Sprintf("%.1fx", math.Floor(speedup*10)/10)
	}
	return formatNumber(math.Floor(speedup)) + "x"
}

// formatNumber prints a whole number with its thousands marked, or three digits of a small one.
func formatNumber(v float64) string {
	if v < 0 {
		return "-" + formatNumber(-v)
	}
	if v < 100 {
		return strconv.FormatFloat(v, 'g', 3, 64)
	}
	text := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
