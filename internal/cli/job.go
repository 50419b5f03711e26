package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/progress"
	"github.com/heed/heed/job"
)

const (
	defaultJobWait = 2 * time.Hour
	maxWorkers     = 10_000
)

// jobFlags are the flags of the commands that run a job with a ledger. A value
// set before add is that command's default.
type jobFlags struct {
	engineFlags
	job      job.Config
	deadline time.Duration
	json     bool
}

// add gives cmd the job's flags and the engine's, apart from those named in except.
func (f *jobFlags) add(cmd *cobra.Command, except ...string) {
	f.maxWait = cmp.Or(f.maxWait, defaultJobWait)
	f.engineFlags.add(cmd, except...)
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.StringVarP(&f.job.Results, "output", "o", "", "the `RESULTS` file, which names the job (default: beside the input)")
	set.IntVar(&f.job.Workers, "workers", f.job.Workers, "at most `N` requests in flight in this process; if not set, 8 for each host and more while that helps, up to 256")
	set.Var(durationFlag(&f.deadline), "deadline", "start nothing after this long, and leave the rest for the next run")
	set.IntVar(&f.job.Limit, "limit", 0, "a trial: do only the first `N` unfinished items")
	set.BoolVar(&f.job.Again, "again", false, "if the job is finished, do all of it again; if not, resume it")
	set.BoolVar(&f.job.RetryFailed, "retry-failed", false, "try the failed items again")
	set.BoolVar(&f.job.KeepGoing, "keep-going", false, "go on when every item is rejected alike, and fail each")
	set.BoolVar(&f.json, "json", false, "print the closing summary as JSON on stdout")
	addFlags(cmd, set, except)
}

// check refuses values that make no sense, and settles where the results of the given input go.
func (f *jobFlags) check(cmd *cobra.Command, input string) error {
	switch {
	case f.job.Workers < 1 && cmd.Flags().Changed("workers") || f.job.Workers > maxWorkers:
		return usagef("--workers is %d: give a count from 1 to %d", f.job.Workers, maxWorkers)
	case f.job.Limit < 1 && cmd.Flags().Changed("limit"):
		return usagef("--limit is %d: give a count of 1 or more", f.job.Limit)
	case f.deadline < 0:
		return usagef("--deadline is 0, which leaves no time: give a length such as 10m, or leave it out")
	case f.job.Results == "-", f.job.Results == "/dev/stdout", f.job.Results == "/dev/null":
		return usagef("-o must name a file, since the job's ledger lies beside it")
	case f.job.Results == "" && (input == "-" || strings.HasPrefix(input, "/dev/")):
		return usagef("input from stdin or a pipe needs -o RESULTS, the file that names the job")
	}
	if ext := strings.ToLower(filepath.Ext(f.job.Results)); ext == ".csv" || ext == ".xlsx" {
		return usagef("results are JSON Lines: give -o a name that ends in .jsonl, and afterwards 'heed export' turns them into CSV")
	}
	if f.job.Results == "" {
		f.job.Results = resultsBeside(input)
	}
	return nil
}

func resultsBeside(input string) string {
	return strings.TrimSuffix(filepath.Clean(input), ".jsonl") + ".results.jsonl"
}

// display returns the progress display that these flags ask for. Give its
// Event method to [engineSetup], so that lines do not cut through the bar.
func (a *app) display(flags *engineFlags) *progress.Display {
	return progress.New(a.stderr, progress.Options{Quiet: flags.quiet, Verbose: flags.verbose})
}

// jobConfig returns the part of a job's configuration that comes from the flags and the engine.
func (a *app) jobConfig(flags *jobFlags, eng *engine, shown *progress.Display) job.Config {
	cfg := flags.job
	cfg.Store, cfg.Fleet, cfg.StateDir, cfg.OnProgress, cfg.Stop = eng.store, eng.fleet, eng.stateDir, shown.Update, a.stopping()
	if flags.deadline > 0 {
		cfg.Deadline = time.Now().Add(flags.deadline)
	}
	return cfg
}

// stoppableStdin returns stdin as a reader that Ctrl-C ends even while nothing arrives.
func (a *app) stoppableStdin() io.Reader {
	r, w := io.Pipe()
	go func() {
		_, err := io.Copy(w, a.stdin)
		w.CloseWithError(err)
	}()
	context.AfterFunc(a.untilSignal(), func() { w.CloseWithError(heed.ErrStopped) })
	return r
}

// runJob runs a job under a display, and closes the display.
func runJob(ctx context.Context, cfg job.Config, shown *progress.Display) (progress.Summary, error) {
	defer shown.Close()
	paceCollector()
	defer outliveReader()()
	running, ended := context.WithCancel(ctx)
	defer ended()
	go func() {
		select {
		case <-cfg.Stop:
			shown.Notef("stopping: requests in flight may finish; a second Ctrl-C cuts them off, which leaves writes uncertain")
		case <-running.Done():
		}
	}()
	summary, err := job.Run(ctx, cfg)
	return progress.Summary{Summary: summary, Results: cfg.Results}, jobError(err)
}

// jobError says what a stop means before a job has begun.
func jobError(err error) error {
	if errors.Is(err, heed.ErrStopped) {
		return exitWith(exitDeferred, errors.New("interrupted; nothing was sent"))
	}
	return err
}
