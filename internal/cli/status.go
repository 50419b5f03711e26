package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/journal"
	"github.com/heed/heed/internal/status"
	"github.com/heed/heed/job"
)

// storeTimeout bounds a look at the store by a command that a person is waiting on.
const storeTimeout = 10 * time.Second

func (a *app) statusCommand() *cobra.Command {
	var asJSON, watch, all bool
	var jobName string
	cmd := &cobra.Command{
		Use:   "status [SCOPE]",
		Short: "Show what needs a person, what is waiting, and who is using each quota",
		Long: `Show first what needs a person, then what is running or waiting, and fold the
rest. A job has its counts and when it can go on; a scope has its wait, its
quota, its rate and the processes using it. It sends no requests.

` + scopeNameHelp,
		Example: `  heed status
  heed status --job results.jsonl
  heed status --watch api.example.com
  heed status --json`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object; with --watch, one a line")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show it afresh every second, until Ctrl-C")
	cmd.Flags().BoolVarP(&all, "all", "a", false, "fold nothing")
	cmd.Flags().StringVar(&jobName, "job", "", "only the job with this `NAME`, or a part of it, and its recent runs")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		eng, err := a.openEngine(&engineFlags{}, engineSetup{})
		if err != nil {
			return err
		}
		defer eng.Close()
		show := func() error {
			snapshot, err := eng.snapshot(cmd.Context(), args)
			if err != nil {
				return err
			}
			runs, err := journal.ReadRuns(journalDir(eng.stateDir))
			if err != nil {
				return err
			}
			snapshot.All = all
			snapshot.AddRuns(runs, jobName)
			return writeSnapshot(a.stdout, snapshot, asJSON, watch)
		}
		if watch {
			return a.repeat(time.Second, show)
		}
		return show()
	}
	return cmd
}

// snapshot reads the store. Given a name, it keeps only the scopes that match.
func (e *engine) snapshot(ctx context.Context, name []string) (*status.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	scopes, scopesErr := e.transport.Status(ctx)
	jobs, jobsErr := job.List(ctx, e.store)
	if err := cmp.Or(scopesErr, jobsErr); err != nil {
		return nil, withHint(err, "check that the store at %s can be reached; HEED_STORE and HEED_HOME choose it", e.storeName)
	}
	snapshot := &status.Snapshot{
		Time: time.Now().UTC(), Store: e.storeName, Folder: e.stateDir,
		Scopes: append([]heed.Status{}, scopes...), Jobs: append([]job.Status{}, jobs...), // so that a script finds [] and not null
	}
	snapshot.Sort()
	if len(name) > 0 {
		wanted := parseScopeName(name[0], e.config)
		snapshot.Scopes, snapshot.Filtered = wanted.pick(snapshot.Scopes), true
	}
	return snapshot, nil
}

func writeSnapshot(w io.Writer, snapshot *status.Snapshot, asJSON, watch bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(snapshot)
	}
	const clearScreen = "\x1b[H\x1b[2J"
	text := snapshot.String()
	if watch {
		text = "Time:   " + snapshot.Time.Format(time.RFC3339) + "\n" + text + "\n"
		if display.IsTerminal(w) {
			text = clearScreen + text
		}
	}
	_, err := io.WriteString(w, text)
	return err
}

// repeat calls step at once and then at intervals, until it fails or the user stops it.
func (a *app) repeat(interval time.Duration, step func() error) error {
	stop := a.stopping()
	for {
		if err := step(); err != nil {
			return err
		}
		select {
		case <-stop:
			return nil
		case <-time.After(interval):
		}
	}
}
