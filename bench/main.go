// Bench takes one batch through rate-limited servers on loopback with heed and
// with other Go clients. It prints how each did, and draws the chart of the docs.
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

	"github.com/heed/heed/internal/testenv"
)

// A plan is what the flags ask for.
type plan struct {
	cases       []benchCase
	contestants []contestant
	items       int
	stagger     time.Duration
	chart       string // empty for none
}

func main() {
	do := compare
	if os.Getenv(shareVariable) != "" {
		do = sendShare
	}
	if err := do(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare() error {
	p, err := readFlags()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	results, err := p.runAll(ctx)
	if err != nil {
		return err
	}
	caption := fmt.Sprintf("%d requests from %d processes of %d workers; %s, %s/%s, %d cores",
		p.items, processes, workers, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	fmt.Printf("%s\n\n%s\n%s", caption, textTable(results), markdownTable(results))
	if p.chart == "" {
		return nil
	}
	if err := os.WriteFile(p.chart, []byte(drawChart(results, caption)), 0o644); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "drew", p.chart)
	return nil
}

func readFlags() (p plan, err error) {
	onlyCases := flag.String("cases", "", "run the cases that match this `regexp`: "+names(cases))
	onlyContestants := flag.String("contestants", "", "run the contestants that match this `regexp`: "+names(contestants))
	flag.IntVar(&p.items, "items", 1000, "requests in a batch; fewer make a shorter and rougher run")
	flag.DurationVar(&p.stagger, "stagger", 3*time.Second, "time between the starts of two batches, which overlap")
	flag.StringVar(&p.chart, "chart", "", "draw the chart in this `file` (default docs/chart.svg, when no flag is given)")
	flag.Parse()
	if flag.NArg() > 0 {
		return p, fmt.Errorf("unexpected argument %q: choose with -cases and -contestants", flag.Arg(0))
	}
	if p.items < minItems {
		return p, fmt.Errorf("so small a batch hardly meets the limits: give -items %d or more", minItems)
	}
	// Only a whole run may replace the chart of the docs unasked.
	if flag.NFlag() == 0 {
		p.chart = filepath.Join(testenv.Root(), "docs", "chart.svg")
	}
	if p.contestants, err = pick("-contestants", *onlyContestants, contestants); err != nil {
		return p, err
	}
	if p.cases, err = pick("-cases", *onlyCases, cases); err != nil {
		return p, err
	}
	if p.cases = slices.DeleteFunc(p.cases, skipped); len(p.cases) == 0 {
		return p, errors.New("every chosen case was skipped")
	}
	return p, nil
}

// skipped reports whether c cannot run here, and tells the user why.
func skipped(c benchCase) bool {
	if c.nginxStatus == 0 {
		return false
	}
	_, err := testenv.FindProgram("nginx")
	if err != nil {
		fmt.Fprintf(os.Stderr, "skipping %s: nginx is not installed, or not on the PATH\n", c)
	}
	return err != nil
}

func pick[T fmt.Stringer](flagName, pattern string, all []T) ([]T, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flagName, err)
	}
	picked := slices.DeleteFunc(slices.Clone(all), func(v T) bool { return !wanted.MatchString(v.String()) })
	if len(picked) == 0 {
		return nil, fmt.Errorf("%s %q matches none of %s", flagName, pattern, names(all))
	}
	return picked, nil
}

func names[T fmt.Stringer](all []T) string {
	var list []string
	for _, v := range all {
		list = append(list, v.String())
	}
	return strings.Join(list, ", ")
}
