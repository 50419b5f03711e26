package display

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/heed/heed"
)

// Event describes e in one line that is safe on a terminal.
func Event(e heed.Event) string {
	var line string
	switch e.Kind {
	case heed.EventWait:
		reason := Reason(e.Basis, e.Source)
		if e.Basis == heed.BasisBackoff && e.Status >= http.StatusBadRequest {
			reason = fmt.Sprintf("backoff after %s", Status(e.Status))
		}
		line = fmt.Sprintf("waiting %s for %s (%s)", Duration(e.Wait), e.Scope, reason)
	case heed.EventDeferred:
		line = fmt.Sprintf("deferred: %s is closed until %s (%s)", e.Scope, Time(e.Time.Add(e.Wait)), Reason(e.Basis, e.Source))
	case heed.EventResponse:
		line = fmt.Sprintf("%s to %s: %s after %s (attempt %d)", e.Operation, e.Scope, Status(e.Status), Duration(e.Took), e.Attempt)
	default:
		line = strings.Join(strings.Fields(string(e.Kind)+": "+e.Scope+" "+e.Operation), " ")
	}
	if e.Kind == heed.EventWait && e.Batch != "" {
		line += "; batch: " + e.Batch
	}
	if e.Conflict {
		line += "; the server's hints disagreed, and the longest was taken"
	}
	if e.Message != "" {
		line = strings.TrimSuffix(line, ":") + ": " + e.Message
	}
	return Safe(line)
}

// Reason says on what basis a wait was set, and by whom.
func Reason(basis string, source heed.Source) string {
	switch source {
	case heed.SourceOrigin:
		return basis + ", from the server"
	case heed.SourceProxy:
		return basis + ", from the proxy"
	case heed.SourceUnknown:
		return basis + ", from the server or the proxy"
	default:
		return basis
	}
}

// Status writes an HTTP status with its name. Zero is no reply at all.
func Status(code int) string {
	if code == 0 {
		return "no reply"
	}
	return strings.TrimSpace(fmt.Sprintf("%d %s", code, http.StatusText(code)))
}

// AbsurdWait is longer than any monthly quota would ask for.
const AbsurdWait = 32 * day

// WayOut names the command that ends a wait which is a person's to end, or returns "".
func WayOut(scope, basis string, wait time.Duration) string {
	word := "SCOPE"
	if scope != "" {
		word = Quote(scope)
	}
	switch {
	case basis == heed.BasisHold:
		return "to lift the hold, run: heed resume " + word
	case wait > AbsurdWait:
		return "if so long a wait is a mistake, drop it with: heed forget " + word
	}
	return ""
}
