// Package alert runs the user's command for each alert.
package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/journal"
)

const (
	timeout = 30 * time.Second
	// maxRunning keeps an outage of many scopes from starting as many processes.
	maxRunning = 4
)

// A Runner runs a command for each alert, in the background.
type Runner struct {
	command []string
	output  io.Writer
	turns   chan struct{}
	running sync.WaitGroup
}

// NewRunner returns a runner for a program and its arguments. What the program
// prints, and word of its failure, go to output.
func NewRunner(command []string, output io.Writer) *Runner {
	return &Runner{command: command, output: output, turns: make(chan struct{}, maxRunning)}
}

// Observe starts the command if e is an alert. The transport raises one an
// episode, however many processes see it.
func (r *Runner) Observe(e heed.Event) {
	if e.Kind != heed.EventAlert {
		return
	}
	entry := journal.NewEntry(e, os.Getpid())
	r.running.Go(func() { r.Send(&entry) })
}

// Send runs the command for an entry, and waits for it.
func (r *Runner) Send(entry *journal.Entry) {
	if err := r.run(entry); err != nil {
		fmt.Fprintf(r.output, "heed: the alert command failed: %v: check alert_command in heed.toml\n", err)
	}
}

// run passes the alert as data, never as part of the command line.
func (r *Runner) run(entry *journal.Entry) error {
	line, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	r.turns <- struct{}{}
	defer func() { <-r.turns }()

	cmd := exec.CommandContext(ctx, r.command[0], r.command[1:]...)
	cmd.Stdin = bytes.NewReader(append(line, '\n'))
	cmd.Stdout, cmd.Stderr = r.output, r.output
	cmd.WaitDelay = time.Second // for a child that it left holding the pipes
	cmd.Env = append(os.Environ(),
		"HEED_ALERT_KIND="+string(entry.Kind),
		"HEED_ALERT_SCOPE="+display.Safe(entry.Scope),
		"HEED_ALERT_ORIGIN="+display.Safe(entry.Origin),
		"HEED_ALERT_JOB="+display.Safe(entry.Job),
		"HEED_ALERT_MESSAGE="+display.Safe(entry.Message))
	return cmd.Run()
}

// Close waits for the commands that are running.
func (r *Runner) Close() error {
	r.running.Wait()
	return nil
}
