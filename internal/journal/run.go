package journal

import (
	"log/slog"
	"os"
	"time"

	"github.com/heed/heed"
)

// Run is the kind of entry for the end of a job's run.
const Run heed.EventKind = "run"

// An Ending says how a run ended.
type Ending struct {
	Job, Results string
	Took         time.Duration
	ExitCode     int
	Message      string
	// Alert says that somebody should be told.
	Alert bool
}

// Entry returns the journal's entry for a run of this process that ends now.
func (e Ending) Entry() *Entry {
	event := heed.Event{Time: time.Now(), Kind: Run, Level: slog.LevelInfo, Job: e.Job, Took: e.Took, Message: e.Message}
	if e.Alert {
		event.Level = slog.LevelError
	}
	entry := NewEntry(event, os.Getpid())
	entry.Results, entry.ExitCode = e.Results, &e.ExitCode
	return &entry
}

// WriteRun adds a run's entry to the journal in dir.
func WriteRun(dir string, run *Entry) error {
	return appendLines(dir, runStream, encode([]*Entry{run}))
}

// ReadRuns returns the runs in the journal in dir, oldest first.
func ReadRuns(dir string) ([]*Entry, error) {
	reader := Reader{dir: dir, streams: []string{runStream}}
	return reader.Read(func(e *Entry) bool { return e.ExitCode != nil })
}
