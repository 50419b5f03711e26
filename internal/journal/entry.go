// Package journal keeps the recent events of all of a user's heed processes,
// in files of bounded size.
package journal

import (
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/verdict"
)

const formatVersion = 1

// The kinds of entry for what people do by hand. A hold is a wait like any other.
const (
	Resumed   heed.EventKind = "resumed"
	Forgotten heed.EventKind = "forgotten"
)

// An Entry is one line of the journal: a [heed.Event], or several alike from
// the same second. Then Time is the first's, and Attempt and WaitMS the largest.
type Entry struct {
	Version int            `json:"v"`
	Time    time.Time      `json:"time"`
	Kind    heed.EventKind `json:"kind"`
	Level   slog.Level     `json:"level"`
	Count   int            `json:"count"`
	PID     int            `json:"pid"`

	Scope     string `json:"scope,omitempty"`
	Origin    string `json:"origin,omitempty"`
	Operation string `json:"operation,omitempty"`
	Job       string `json:"job,omitempty"`
	Batch     string `json:"batch,omitempty"`
	Attempt   int    `json:"attempt,omitempty"`

	WaitMS   int64       `json:"wait_ms,omitempty"`
	Basis    string      `json:"basis,omitempty"`
	Source   heed.Source `json:"source,omitempty"`
	Conflict bool        `json:"conflict,omitempty"`

	Status  int          `json:"status,omitempty"`
	Verdict verdict.Kind `json:"verdict,omitempty"`
	Header  http.Header  `json:"headers,omitempty"`
	TookMS  int64        `json:"took_ms,omitempty"`
	Pace    float64      `json:"pace,omitempty"`

	// NoRetryAfter marks a 429 that did not say when to come back.
	NoRetryAfter bool   `json:"no_retry_after,omitempty"`
	Message      string `json:"message,omitempty"`

	// Of a [Run]:
	Results  string `json:"results,omitempty"`
	ExitCode *int   `json:"exit_code,omitempty"`
}

// maxText bounds each text in an entry, and so the length of a line.
const maxText = 1000

// NewEntry returns the entry for one event of the process pid.
func NewEntry(e heed.Event, pid int) Entry {
	clip := func(text string) string { return text[:min(len(text), maxText)] }
	return Entry{
		Version: formatVersion, Time: e.Time.UTC().Truncate(time.Microsecond), Kind: e.Kind, Level: e.Level, Count: 1, PID: pid,
		Scope: clip(e.Scope), Origin: clip(e.Origin), Operation: clip(e.Operation), Job: clip(e.Job), Batch: clip(e.Batch), Attempt: e.Attempt,
		WaitMS: display.Milliseconds(e.Wait), Basis: clip(e.Basis), Source: e.Source, Conflict: e.Conflict,
		Status: e.Status, Verdict: e.Verdict, Header: e.Header.Clone(), TookMS: display.Milliseconds(e.Took), Pace: e.Pace,
		NoRetryAfter: lacksRetryAfter(&e), Message: clip(e.Message),
	}
}

func lacksRetryAfter(e *heed.Event) bool {
	if e.Kind != heed.EventResponse || e.Status != http.StatusTooManyRequests || e.Verdict != verdict.Limited || e.Source == heed.SourceHeed {
		return false
	}
	for name := range e.Header {
		if strings.Contains(name, "Retry-After") { // as Retry-After-Ms does
			return false
		}
	}
	return true
}

// Wait returns the length of the entry's wait.
func (e *Entry) Wait() time.Duration { return time.Duration(e.WaitMS) * time.Millisecond }

// Routine reports an entry that a healthy job makes all the time: an answer
// that is neither a refusal nor a server error, or a short wait to keep pace.
func (e *Entry) Routine() bool {
	if e.Level > slog.LevelDebug {
		return false
	}
	switch e.Basis {
	case heed.BasisRate, heed.BasisConcurrency, heed.BasisPace, heed.BasisRamp, heed.BasisTurn, heed.BasisQuota:
		return e.Kind == heed.EventWait
	}
	return e.Kind == heed.EventResponse && (e.Verdict == verdict.OK || e.Verdict == verdict.Rejected)
}

// absorb counts another event like the entry's own.
func (e *Entry) absorb(other *heed.Event) {
	e.Count++
	e.Attempt = max(e.Attempt, other.Attempt)
	e.WaitMS = max(e.WaitMS, display.Milliseconds(other.Wait))
	e.Conflict = e.Conflict || other.Conflict
	e.Pace = other.Pace
	if e.Batch != other.Batch {
		e.Batch = ""
	}
}
