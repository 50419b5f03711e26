// Bench takes one batch through real rate limiters on loopback, with heed and
// with other Go clients. It prints the table of the docs, and draws their chart.
//
//	go -C bench run .
//	go -C bench run . -cases nginx -contestants heed -items 400
//
// docs/benchmarks.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heed/heed/internal/testenv"
)

// A comparison has a result for each case and contestant, in that order.
type comparison struct {
	cases       []benchCase
	contestants []contestant
	items       int
	results     [][]result
}

func main() {
	if share := os.Getenv(shareVariable); share != "" {
		sendShare(share)
	} else if err := compare(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare() error {
	var onlyCases, onlyContestants regexp.Regexp
	flag.TextVar(&onlyCases, "cases", regexp.MustCompile(""), "run the cases that match this `regexp`")
	flag.TextVar(&onlyContestants, "contestants", regexp.MustCompile(""), "run the contestants that match this `regexp`")
	items := flag.Int("items", 1000, "requests in a batch; fewer make a shorter and rougher run")
	chart := flag.String("chart", "", "draw the chart in this `file` (default docs/chart.svg, when no flag is given)")
	flag.Parse()
	c := comparison{
		cases:       slices.DeleteFunc(cases, func(c benchCase) bool { return !onlyCases.MatchString(c.name) }),
		contestants: slices.DeleteFunc(contestants, func(c contestant) bool { return !onlyContestants.MatchString(c.name) }),
		items:       *items,
	}
	switch {
	case flag.NArg() > 0 || len(c.cases) == 0 || len(c.contestants) == 0:
		return errors.New("choose with -cases and -contestants, from the names in docs/benchmarks.md")
	case c.items <= perPeriod:
		return fmt.Errorf("so small a batch does not meet every limit: give -items more than %d", perPeriod)
	case flag.NFlag() == 0: // only a whole run may replace the chart of the docs unasked
		*chart = filepath.Join(testenv.Root(), "docs", "chart.svg")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := c.run(ctx); err != nil {
		return err
	}
	fmt.Printf("%s.\n\n%s", c.caption(), c.table())
	if *chart == "" {
		return nil
	}
	return os.WriteFile(*chart, []byte(c.chart()), 0o644)
}

// run takes one contestant at a time, so that one that spins slows no other.
// Its batches mostly sleep, so they overlap. Their starts, which are busy, are kept apart.
func (c *comparison) run(ctx context.Context) error {
	c.results = make([][]result, len(c.cases))
	for _, who := range c.contestants {
		batches, ctx := errgroup.WithContext(ctx)
		for i, api := range c.cases {
			batches.Go(func() error {
				time.Sleep(time.Duration(i) * 300 * time.Millisecond)
				r, err := runBatch(ctx, api, who, c.items)
				if err != nil {
					return fmt.Errorf("%s with %s: %w", api.name, who.name, err)
				}
				fmt.Fprintf(os.Stderr, "%s with %s: %s\n", api.name, who.name, r)
				c.results[i] = append(c.results[i], r)
				return nil
			})
		}
		if err := batches.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) caption() string {
	return fmt.Sprintf("%d requests from %d processes of %d workers; %s, %s/%s, %d cores",
		c.items, processes, workers, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
}

func (c *comparison) table() string {
	var text strings.Builder
	text.WriteString("Cells are time as a multiple of the ideal, or items left unserved / refusals per 100 items.\n\n| Case |")
	for _, who := range c.contestants {
		fmt.Fprintf(&text, " %s |", who.name)
	}
	fmt.Fprintf(&text, "\n|---|%s\n", strings.Repeat("---|", len(c.contestants)))
	for i, api := range c.cases {
		fmt.Fprintf(&text, "| `%s` |", api.name)
		for _, r := range c.results[i] {
			fmt.Fprintf(&text, " %s |", r)
		}
		text.WriteString("\n")
	}
	return text.String()
}
