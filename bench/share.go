package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
)

// shareVariable holds a share, as JSON. It makes this program one process of a contestant.
const shareVariable = "HEED_BENCH_SHARE"

// A share is one process's part of a batch: the items from From up to To.
type share struct {
	Contestant string
	URL        string
	From, To   int
	Limit      trueLimit
}

func itemPath(item int) string { return "/items/" + strconv.Itoa(item) }

// A sender is the process that sends a share. It writes a byte when it is
// ready and starts when it reads one, so that loading a program is not timed.
type sender struct {
	cmd   *exec.Cmd
	start io.Writer
}

// startSender returns a sender that is ready. It is killed when ctx ends.
func startSender(ctx context.Context, s share, home string) (*sender, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), shareVariable+"="+string(encoded), "HEED_HOME="+home)
	cmd.Stderr = os.Stderr
	start, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	ready, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return nil, fmt.Errorf("a process ended before it was ready: %w", cmd.Wait())
	}
	return &sender{cmd, start}, nil
}

// sendShare is the main function of a sender.
func sendShare() error {
	var s share
	if err := json.Unmarshal([]byte(os.Getenv(shareVariable)), &s); err != nil {
		return fmt.Errorf("%s: %w", shareVariable, err)
	}
	i := slices.IndexFunc(contestants, func(c contestant) bool { return c.name == s.Contestant })
	if i < 0 {
		return fmt.Errorf("%s: no contestant is called %q", shareVariable, s.Contestant)
	}
	get := contestants[i].setUp(s.Limit)
	fmt.Println()
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("waiting for the start: %w", err)
	}
	s.send(get)
	return nil
}

// send goes on after a failure, which the server's tally shows as a lost item.
func (s share) send(get getter) {
	urls := make(chan string)
	var wg sync.WaitGroup
	var firstFailure sync.Once
	for range workers {
		wg.Go(func() {
			for url := range urls {
				if err := get(url); err != nil {
					firstFailure.Do(func() { fmt.Fprintf(os.Stderr, "%s gave up on an item: %v\n", s.Contestant, err) })
				}
			}
		})
	}
	for item := s.From; item < s.To; item++ {
		urls <- s.URL + itemPath(item)
	}
	close(urls)
	wg.Wait()
}
