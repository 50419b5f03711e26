package journal

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/verdict"
)

// TimeLayout writes an entry's time, which is in UTC.
const TimeLayout = "2006-01-02T15:04:05.000Z07:00"

// String describes the entry in one line that is safe on a terminal.
func (e *Entry) String() string {
	parts := []string{e.Time.Format(TimeLayout), fmt.Sprintf("%-9s", e.Label())}
	add := func(present bool, part string) {
		if present {
			parts = append(parts, part)
		}
	}
	add(e.Scope != "", e.Scope)
	add(e.Summary() != "", e.Summary())
	add(e.Operation != "", e.Operation)
	add(e.Job != "", "job="+display.Quote(e.Job))
	add(e.Batch != "", "batch="+display.Quote(e.Batch))
	add(e.Attempt != 0, fmt.Sprint("attempt=", e.Attempt))
	add(e.Count > 1, fmt.Sprint("count=", e.Count))
	add(e.Message != "", e.Message)
	add(e.Conflict, "[the hints disagreed; the longest was taken]")
	add(e.NoRetryAfter, "[no Retry-After: worth raising with the API's owner]")
	return display.Safe(strings.Join(parts, "  "))
}

// Label is the entry's kind, with responses told apart as ok, limited, rejected and error.
func (e *Entry) Label() string {
	switch {
	case e.Kind != heed.EventResponse:
		return string(e.Kind)
	case e.Verdict == verdict.ServerError:
		return "error"
	default:
		return cmp.Or(string(e.Verdict), "error")
	}
}

// Summary gives a response's status, or a wait's length and basis, and who is behind it.
func (e *Entry) Summary() string {
	switch {
	case e.Kind == heed.EventResponse && e.Status == 0:
		return display.Status(0)
	case e.Kind == heed.EventResponse:
		return display.Reason(display.Status(e.Status), e.Source)
	case e.ExitCode != nil:
		return fmt.Sprint("exit ", *e.ExitCode)
	case e.Basis == "":
		return ""
	case e.Level >= slog.LevelInfo && e.Wait() >= time.Minute:
		return fmt.Sprintf("%s, until %s (%s)", display.Duration(e.Wait()), display.Time(e.Time.Add(e.Wait())), display.Reason(e.Basis, e.Source))
	default:
		return fmt.Sprintf("%s (%s)", display.Duration(e.Wait()), display.Reason(e.Basis, e.Source))
	}
}
