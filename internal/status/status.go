// Package status says what needs a person, what heed is waiting for, and who is using each scope.
package status

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/journal"
	"github.com/heed/heed/job"
)

// A Snapshot is the scopes and the jobs in a store at one time.
type Snapshot struct {
	Time   time.Time     `json:"time"`
	Store  string        `json:"store"`
	Folder string        `json:"folder"`
	Scopes []heed.Status `json:"scopes"`
	Jobs   []job.Status  `json:"jobs"`
	// Runs are from this machine's journal, the latest first: see [Snapshot.AddRuns].
	Runs []*journal.Entry `json:"runs"`

	// Filtered says that Scopes holds only those that the user named.
	Filtered bool `json:"-"`
	// OneJob says that Jobs and Runs do.
	OneJob bool `json:"-"`
	// All asks for nothing to be folded.
	All bool `json:"-"`
}

// Sort puts the scopes that are closed first, then those in use.
func (s *Snapshot) Sort() {
	calm := func(s heed.Status) int {
		if closed(s) {
			return 0
		}
		return 2 - min(len(s.Users), 1)
	}
	slices.SortStableFunc(s.Scopes, func(a, b heed.Status) int { return calm(a) - calm(b) })
}

func closed(s heed.Status) bool {
	return !s.PausedUntil.IsZero() || !s.HeldUntil.IsZero() || !s.OutageSince.IsZero()
}

// String writes the snapshot for a terminal.
func (s *Snapshot) String() string {
	var text strings.Builder
	p := page{&text, s.Time}
	if !s.Filtered && !s.OneJob {
		s.overview(p)
	}
	if s.OneJob {
		s.history(p)
	}
	if s.Filtered {
		if len(s.Scopes) == 0 {
			p.heading("No scope matches that name. 'heed status --all' lists them all.")
		}
		for _, scope := range s.Scopes {
			p.scope(scope)
		}
	}
	p.heading("Store:  " + s.Store)
	p.line("Folder: %s", s.Folder)
	return strings.TrimPrefix(text.String(), "\n")
}

// A page takes lines of text, and makes each safe for a terminal.
type page struct {
	w   io.Writer
	now time.Time
}

func (p page) line(format string, args ...any) {
	fmt.Fprintln(p.w, display.Safe(fmt.Sprintf(format, args...)))
}

func (p page) heading(text string) { fmt.Fprintf(p.w, "\n%s\n", display.Safe(text)) }

func (p page) field(name, format string, args ...any) {
	p.line("  %-8s %s", name, fmt.Sprintf(format, args...))
}

// when writes a time, and how far it is from now.
func (p page) when(t time.Time) string {
	if t.After(p.now) {
		left := t.Sub(p.now) + time.Second - 1
		return fmt.Sprintf("%s, in %s", display.Time(t), display.Duration(left.Truncate(time.Second)))
	}
	return fmt.Sprintf("%s, %s ago", t.UTC().Format(time.RFC3339), display.Duration(p.now.Sub(t).Truncate(time.Second)))
}
