package heed

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/heed/heed/verdict"
)

// A Source is who answered a request or asked for a wait.
type Source string

// The sources.
const (
	SourceOrigin  Source = "origin"
	SourceProxy   Source = "proxy"
	SourceHeed    Source = "heed"
	SourceUnknown Source = "unknown" // plain HTTP through a proxy: either may have answered
)

func sourceOf(name string) Source { return cmp.Or(Source(name), SourceHeed) }

func (s Source) who() string {
	switch s {
	case SourceOrigin:
		return "the server"
	case SourceProxy:
		return "the proxy"
	case SourceHeed:
		return "heed"
	default:
		return "the server or the proxy"
	}
}

// The bases of waits that heed works out itself. A wait that a server announced
// has the name of the header or field as its basis.
const (
	BasisBackoff     = "backoff"         // refused with no hint
	BasisError       = "error backoff"   // this request met a server error
	BasisOutage      = "outage"          // one probe at a time
	BasisBudget      = "retry budget"    // too many retries in this scope
	BasisQuota       = "quota"           // an advertised quota is used up
	BasisRate        = "configured rate" // see [WithRate]
	BasisConcurrency = "concurrency"     // see [WithConcurrency]
	BasisPace        = "learned pace"    // a limit that is not advertised
	BasisRamp        = "ramp"            // opening up after a cold start or a pause
	BasisTurn        = "turn"            // another job goes first
	BasisHold        = "paused by hand"  // see [Transport.Pause]
)

// An EventKind is what an [Event] reports.
type EventKind string

// The kinds of event.
const (
	EventResponse  EventKind = "response"  // an attempt ended, with a reply or (Status 0) without
	EventWait      EventKind = "wait"      // a wait begins
	EventDeferred  EventKind = "deferred"  // a wait did not fit, and the call ended
	EventUncertain EventKind = "uncertain" // a write's outcome is unknown
	EventReview    EventKind = "review"    // the call stopped for a person to look
	EventAlert     EventKind = "alert"     // persistent errors, or a limit that never reopens; once an episode, across processes
	EventRecovered EventKind = "recovered" // that episode is over
	EventStore     EventKind = "store"     // the shared store went away (a warning) or came back
	EventAdvice    EventKind = "advice"    // a setting that would help
)

// An Event is one thing that happened to a request. It holds no credential,
// query value, path token or body.
//
// Requests queued behind one wait share one [EventWait].
type Event struct {
	Time time.Time
	Kind EventKind
	// Level is Debug for responses and routine pacing, Info for notable waits,
	// Warn for what may need attention, and Error for alerts only.
	Level slog.Level

	Scope      string // may end in "#" and a one-way fingerprint of the credential
	Origin     string // scheme and host
	Operation  string // method and path, with whatever might be a token masked
	Job, Batch string
	Attempt    int // the one that ended, or that the wait precedes

	Wait     time.Duration // from Time
	Basis    string        // a header's name, or one of the Basis constants
	Source   Source
	Conflict bool // the server's hints disagreed, and the longest was taken

	Status  int
	Verdict verdict.Kind
	Header  http.Header   // request ids and limit headers only; nil for a success
	Took    time.Duration // from sending to the response's header
	Pace    float64       // the learned or configured limit in requests a second, or zero

	Message string // a sentence for a person, where the fields do not say it all

	// Held is how long this call waited just before a response's attempt or a
	// deferral, behind a shared wait too. HeldFor is the basis of its last wait.
	Held    time.Duration
	HeldFor string

	ctx context.Context
}

// Context returns the context of the event's request, which may have ended.
// An event of no request, such as [EventStore], has the background context.
func (e Event) Context() context.Context {
	if e.ctx == nil {
		return context.Background()
	}
	return e.ctx
}

func (e Event) log(logger *slog.Logger) {
	ctx := e.Context()
	if !logger.Enabled(ctx, e.Level) {
		return
	}
	var attrs []slog.Attr
	add := func(present bool, attr slog.Attr) {
		if present {
			attrs = append(attrs, attr)
		}
	}
	add(e.Scope != "", slog.String("scope", e.Scope))
	add(e.Operation != "", slog.String("operation", e.Operation))
	add(e.Job != "", slog.String("job", e.Job))
	add(e.Batch != "", slog.String("batch", e.Batch))
	add(e.Attempt != 0, slog.Int("attempt", e.Attempt))
	add(e.Basis != "", slog.Duration("wait", e.Wait))
	add(e.Basis != "", slog.String("basis", e.Basis))
	add(e.Source != "", slog.String("source", string(e.Source)))
	add(e.Conflict, slog.Bool("conflict", true))
	add(e.Status != 0, slog.Int("status", e.Status))
	add(e.Verdict != "", slog.String("verdict", string(e.Verdict)))
	add(e.Message != "", slog.String("detail", e.Message))
	logger.LogAttrs(ctx, e.Level, "heed: "+string(e.Kind), attrs...)
}
