// Command bench times rankd through each of its interfaces, beside Valkey where
// Valkey can do the job, and checks the answers. Run it with `make bench`;
// docs/performance.md gives the method.
//
// A scenario is one workload that yields a few measurements. A side is the system under
// test: an interface of rankd, or Valkey, on one node or three. A trial is one
// scenario on one side at one size, with servers and a directory of its own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const minSize = 1000

type config struct {
	rankd, dir, plot            string
	sizes                       []int
	seed                        uint64
	runs, chartWeeks            int
	summary                     bool
	phaseLength, electionPeriod time.Duration
	scenarios, sides            *regexp.Regexp
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string, stderr io.Writer) (*config, error) {
	c := &config{sizes: []int{minSize, 1_000_000, 10_000_000}, chartWeeks: 520, scenarios: regexp.MustCompile(""), sides: regexp.MustCompile("")}
	var names []string
	for _, s := range listScenarios() {
		names = append(names, s.name)
	}
	f := flag.NewFlagSet("bench", flag.ContinueOnError)
	f.SetOutput(stderr)
	f.StringVar(&c.rankd, "rankd", "./rankd", "the rankd binary")
	f.StringVar(&c.dir, "dir", os.TempDir(), "where to put data; its disk is the one measured")
	f.StringVar(&c.plot, "plot", "bench.svg", "the SVG file to write, or empty for none")
	f.Uint64Var(&c.seed, "seed", 1, "seed of the first run's workload")
	f.IntVar(&c.runs, "runs", 1, "runs to take the median of, each with the next seed")
	f.BoolVar(&c.summary, "summary", false, "measure and print only the table of docs/performance.md")
	f.DurationVar(&c.phaseLength, "for", 2*time.Second, "length of each timed phase")
	f.DurationVar(&c.electionPeriod, "elections", 5*time.Second, "how long to watch a loaded cluster for needless elections")
	f.Func("sizes", "item `counts` (default 1000,1e6,1e7)", func(list string) error {
		c.sizes = nil
		for text := range strings.SplitSeq(list, ",") {
			size, err := strconv.ParseFloat(text, 64)
			if err != nil || !(size >= minSize && size < firstItem) {
				return fmt.Errorf("%q is not a number from %d to %d", text, minSize, firstItem-1)
			}
			c.sizes = append(c.sizes, int(size))
		}
		return nil
	})
	pattern := func(name, usage string, re **regexp.Regexp) {
		f.Func(name, usage, func(text string) (err error) {
			*re, err = regexp.Compile(text)
			return err
		})
	}
	pattern("run", "only scenarios that match this `regexp`: "+strings.Join(names, ", "), &c.scenarios)
	pattern("via", "only sides that match this `regexp`, as in 'HTTP$|Valkey$' or x3", &c.sides)
	switch err := f.Parse(args); {
	case err != nil:
		return nil, err
	case f.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; choose scenarios with -run", f.Arg(0))
	case c.runs < 1 || c.phaseLength <= 0 || c.electionPeriod <= 0:
		return nil, errors.New("-runs, -for and -elections must be above zero")
	}
	return c, nil
}

// run continues after a failed trial, omits its measurements, and fails at the end.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	c, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	trials := c.listTrials(ctx)
	if len(trials) == 0 {
		return errors.New("-run and -via match nothing; -help lists the scenarios")
	}
	var (
		measurements []measurement
		failed       []error
	)
	for _, t := range trials {
		start := time.Now()
		err := t.run()
		if ctx.Err() != nil {
			failed = append(failed, errors.New("interrupted"))
			break
		}
		if err != nil {
			failed = append(failed, fmt.Errorf("failed: %v", t))
			fmt.Fprintf(stderr, "%v: FAILED: %v\n", t, err)
			continue
		}
		fmt.Fprintf(stderr, "%v: %.1fs\n", t, time.Since(start).Seconds())
		measurements = append(measurements, t.measurements...)
	}
	rows := pairWithValkey(measurements)
	if c.summary {
		fmt.Fprint(stdout, formatSummary(rows, c.sizes))
	} else {
		fmt.Fprint(stdout, formatTables(rows))
	}
	if c.plot != "" {
		failed = append(failed, os.WriteFile(c.plot, []byte(drawPlot(rows)), 0o644))
	}
	return errors.Join(failed...)
}

func (c *config) listTrials(ctx context.Context) (trials []*trial) {
	for _, size := range c.sizes {
		for _, s := range listScenarios() {
			for run := range uint64(c.runs) {
				for _, side := range s.sides {
					if c.scenarios.MatchString(s.name) && c.sides.MatchString(side.String()) && (!c.summary || slices.Contains(s.summarySides, side)) {
						trials = append(trials, &trial{config: c, ctx: ctx, scenario: s, side: side, size: size, seed: c.seed + run})
					}
				}
			}
		}
	}
	return trials
}
