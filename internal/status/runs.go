package status

import (
	"cmp"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/journal"
	"github.com/heed/heed/job"
)

const (
	// recentRuns is how many of a job's runs are shown.
	recentRuns = 20
	// lastRunKept is how long a job's last run stays in the overview: as long as the store lists the job.
	lastRunKept = 7 * 24 * time.Hour
	// exitUsage is the status of a run that was refused before it began, and so left no word in the store.
	exitUsage = 2
)

// AddRuns takes each job's last run from the journal's, which are oldest
// first. Given a name, it keeps only that job, and takes its recent runs.
func (s *Snapshot) AddRuns(runs []*journal.Entry, name string) {
	room, from := 1, s.Time.Add(-lastRunKept)
	if s.OneJob = name != ""; s.OneJob {
		room, from = recentRuns, time.Time{}
		exact := func(job string) bool { return job == name || job == filepath.Base(name) }
		matches := exact
		if !slices.ContainsFunc(s.Jobs, func(j job.Status) bool { return exact(j.Name) }) && !slices.ContainsFunc(runs, func(e *journal.Entry) bool { return exact(e.Job) }) {
			// An input's name finds the results that are called after it.
			matches = func(job string) bool { return strings.Contains(job, strings.TrimSuffix(filepath.Base(name), ".jsonl")) }
		}
		s.Jobs = slices.DeleteFunc(s.Jobs, func(j job.Status) bool { return !matches(j.Name) })
		runs = slices.DeleteFunc(slices.Clone(runs), func(e *journal.Entry) bool { return !matches(e.Job) })
	}
	s.Runs = []*journal.Entry{}
	taken := map[string]int{}
	for _, run := range slices.Backward(runs) {
		if taken[jobOf(run)]++; run.Time.After(from) && (taken[jobOf(run)] <= room || s.All && s.OneJob) {
			s.Runs = append(s.Runs, run)
		}
	}
}

// jobOf tells apart jobs of one name in different folders.
func jobOf(run *journal.Entry) string { return cmp.Or(run.Results, run.Job) }

func isRunOf(run *journal.Entry, j job.Status) bool {
	return run.Job == j.Name && run.Results == j.Results
}

// unstarted returns the last runs that were refused with nobody watching, unless the job has started since.
func (s *Snapshot) unstarted() []*journal.Entry {
	return slices.DeleteFunc(slices.Clone(s.Runs), func(run *journal.Entry) bool {
		return *run.ExitCode != exitUsage || run.Level < slog.LevelError || slices.ContainsFunc(s.Jobs, func(j job.Status) bool {
			// A push that was refused early is known only by its engine.
			return j.StartedAt.After(run.Time) && (isRunOf(run, j) || strings.HasPrefix(j.Name, run.Job+" "))
		})
	})
}

func (p page) unstarted(run *journal.Entry) {
	p.heading("Job " + run.Job)
	p.field("state", "could not start (exit %d) at %s", exitUsage, p.when(run.Time))
	p.field("why", "%s", run.Message)
	if run.Results != "" {
		p.field("results", "%s", run.Results)
	}
}

// history writes the jobs that the user named, and their runs.
func (s *Snapshot) history(p page) {
	if len(s.Jobs)+len(s.Runs) == 0 {
		p.heading("No job matches that name. 'heed status --all' lists them all.")
	}
	for _, j := range s.Jobs {
		p.job(j)
	}
	runs, last := slices.Clone(s.Runs), ""
	slices.SortStableFunc(runs, func(a, b *journal.Entry) int { return strings.Compare(jobOf(a), jobOf(b)) })
	for _, run := range runs {
		if jobOf(run) != last {
			last = jobOf(run)
			p.heading("Runs of " + last + ", the latest first")
		}
		took := display.Duration(time.Duration(run.TookMS) * time.Millisecond)
		p.line("  %s  exit %-2d  %-7s  %s", run.Time.Format(time.RFC3339), *run.ExitCode, took, run.Message)
	}
}
