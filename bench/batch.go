package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	processes = 4
	workers   = 8 // in each process
	patience  = 4 // the multiple of the ideal time at which a batch is cut off
)

// A result is how one contestant did in one case.
type result struct {
	time     float64 // as a multiple of the ideal; infinite if any item was not served
	refusals float64 // per 100 items, rounded up to a tenth so that a few never pass for none
	unserved int
}

// runBatch gives the contestant a new server and an empty store, so nothing learned carries over.
func runBatch(ctx context.Context, c benchCase, who contestant, items int) (result, error) {
	dir, err := os.MkdirTemp("", "heed-bench-")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)
	url, stop, err := c.serve(dir)
	if err != nil {
		return result{}, err
	}
	defer stop()

	start, ideal := time.Now(), c.limit.ideal(items)
	ctx, cancel := context.WithTimeout(ctx, patience*ideal)
	defer cancel()
	var senders errgroup.Group
	logs := make([]string, processes)
	for i := range processes {
		share := fmt.Sprintf(shareFormat, who.name, c.limit.burst, url, i*items/processes+1, (i+1)*items/processes)
		cmd := exec.CommandContext(ctx, must(os.Executable()))
		cmd.Env = append(os.Environ(), shareVariable+"="+share, "HEED_HOME="+filepath.Join(dir, "home"))
		cmd.Stderr = os.Stderr
		senders.Go(func() error {
			log, err := cmd.Output()
			logs[i] = string(log)
			return err
		})
	}
	if err := senders.Wait(); err != nil && !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return result{}, err
	}
	return score(strings.Join(logs, ""), items, time.Since(start).Seconds()/ideal.Seconds()), nil
}

// score reads the senders' log.
func score(log string, items int, multiple float64) result {
	served, refused := map[string]bool{}, 0
	for line := range strings.Lines(log) {
		if strings.HasPrefix(line, "200 ") {
			served[line] = true
		} else {
			refused++
		}
	}
	if len(served) < items {
		multiple = math.Inf(1) // giving up early is not being fast
	}
	return result{multiple, math.Ceil(1000*float64(refused)/float64(items)) / 10, items - len(served)}
}

func (r result) timeText() string {
	if r.unserved > 0 {
		return fmt.Sprintf("%d unserved", r.unserved)
	}
	return fmt.Sprintf("%.2f", r.time)
}

func (r result) String() string { return fmt.Sprint(r.timeText(), " / ", r.refusals) }
