package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

// patience is the multiple of the ideal time at which a batch is cut off.
const patience = 4

// A result is how one contestant did in one case.
type result struct {
	benchCase  benchCase
	contestant string
	cutOff     bool
	score
}

type score struct {
	time     float64 // as a multiple of the ideal
	refusals float64 // per 100 items
	lost     int     // items never served
}

func (t tally) score(items int, took, ideal time.Duration) score {
	s := score{time: took.Seconds() / ideal.Seconds(), refusals: 100 * float64(t.refused) / float64(items)}
	for item := range items {
		if t.served[itemPath(item)] == 0 {
			s.lost++
		}
	}
	return s
}

// runAll returns a row of results for each case. Batches mostly sleep, so they
// overlap. Their starts, which are busy, are kept apart.
func (p plan) runAll(ctx context.Context) ([][]result, error) {
	group, ctx := errgroup.WithContext(ctx)
	results := make([][]result, len(p.cases))
	for i, c := range p.cases {
		results[i] = make([]result, len(p.contestants))
		for j, who := range p.contestants {
			group.Go(func() (err error) {
				select {
				case <-time.After(time.Duration(i*len(p.contestants)+j) * p.stagger):
				case <-ctx.Done():
					return context.Cause(ctx)
				}
				if results[i][j], err = runBatch(ctx, c, who, p.items); err != nil {
					return fmt.Errorf("%s with %s: %w", c, who, err)
				}
				fmt.Fprintf(os.Stderr, "%s with %s: %s\n", c, who, results[i][j].cell())
				return nil
			})
		}
	}
	return results, group.Wait()
}

// runBatch gives the contestant a new server and an empty store, so nothing learned carries over.
func runBatch(ctx context.Context, c benchCase, who contestant, items int) (result, error) {
	dir, err := os.MkdirTemp("", "heed-bench-")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)
	url, finish, err := c.serve(dir)
	if err != nil {
		return result{}, err
	}
	shares := make([]share, processes)
	for i := range shares {
		shares[i] = share{Contestant: who.name, URL: url, From: i * items / processes, To: (i + 1) * items / processes, Limit: c.limit}
	}
	ideal := c.ideal(items)
	took, sendErr := timeShares(ctx, shares, filepath.Join(dir, "home"), patience*ideal)
	seen, err := finish()
	cutOff := errors.Is(sendErr, errCutOff)
	if !cutOff {
		err = errors.Join(sendErr, err)
	}
	return result{c, who.name, cutOff, seen.score(items, took, ideal)}, err
}

var errCutOff = errors.New("cut off")

// timeShares starts a process for each share at the same moment, and returns when the last has ended.
func timeShares(ctx context.Context, shares []share, home string, allowed time.Duration) (time.Duration, error) {
	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	var senders []*sender
	for _, s := range shares {
		started, err := startSender(ctx, s, home)
		if err != nil {
			kill(err)
			break
		}
		senders = append(senders, started)
	}
	start := time.Now()
	defer time.AfterFunc(allowed, func() { kill(errCutOff) }).Stop()
	for _, s := range senders {
		if _, err := fmt.Fprintln(s.start); err != nil {
			kill(err)
		}
	}
	for _, s := range senders {
		if err := s.cmd.Wait(); err != nil {
			kill(err)
		}
	}
	return min(time.Since(start), allowed), context.Cause(ctx)
}
