package heed

import (
	"context"
	"time"

	"github.com/heed/heed/verdict"
)

// A Call holds the settings of one request. The zero value changes nothing.
// Attach it with [WithCall].
type Call struct {
	// Job and Batch label the request in events. Jobs that share a scope take turns.
	Job, Batch string
	// Scope replaces the scope's name, as [Transport.Scope] returns it or as
	// [Scope.Name] gives it. It does not follow a redirect to another origin.
	Scope string
	// MaxWait replaces the transport's bound on each single wait. [NoWait]
	// allows none.
	MaxWait time.Duration
	// Deadline defers the request rather than wait past this time. Unlike the
	// context's deadline, it does not cut off an attempt in flight.
	Deadline time.Time
	// Stop, once closed, ends any wait with [ErrStopped] and starts no further
	// attempt. An attempt in flight is left to finish.
	Stop <-chan struct{}
	// Cost is the request's weight in tokens or points. Zero means an estimate
	// for an LLM request, and one for any other.
	Cost float64
	// Repeatable declares that applying the request twice does no harm.
	Repeatable bool
	// Patient marks work that nobody is waiting on, as a job's is. heed waits for
	// the body of its reply, however late, before it judges the reply.
	Patient bool
	// Fresh sends the request to the server even when there is a cache.
	Fresh bool
	// Hook corrects the verdict, after the transport's own hooks.
	Hook verdict.Hook

	// Key is the idempotency key that an earlier run sent, for an API declared
	// with [WithIdempotencyKeys]. When it is empty heed makes one up.
	//
	// A caller that sets BeforeSend is taken to record the key and FirstSent. For
	// it, a keyed write whose outcome is unknown can still be deferred or stopped.
	Key string
	// FirstSent, unless zero, says that an earlier run sent this write at that
	// time and never learned the outcome.
	FirstSent time.Time

	// Workers bounds how many of the calls that share it are in flight.
	Workers *Workers
	// BeforeSend runs after the gate admits an attempt and before it leaves.
	// If it fails, the attempt is not sent and the call ends with that error. If a
	// pause begins while it runs, Unapplied is called, and it runs again afterwards.
	BeforeSend func(Attempt) error
	// Unapplied runs when an attempt turns out not to have been applied, before
	// any wait, provided that no earlier one may have been either.
	Unapplied func()
	// OnEvent receives this call's events, as well as the transport's listeners.
	OnEvent func(Event)
	// Report, unless nil, is filled in before RoundTrip returns.
	Report *Report
}

// NoWait as a maximum wait defers a request instead of waiting at all.
const NoWait time.Duration = -1

// An Attempt is one sending of a request.
type Attempt struct {
	Number int    // from 1
	Method string // the request's
	Key    string // its idempotency key, the caller's or heed's; empty for none
	// Repeatable reports that it is safe to send again at any time, by its
	// method or by declaration. A Key makes it safe only while the key lasts.
	Repeatable bool
}

// A Report says how a call went.
type Report struct {
	Scope    string
	Attempts int // times sent, or tried to
	Refusals int // attempts that were limited
	Errors   int // attempts that met a server error or no reply

	// Verdict and Source describe the last attempt. No reply at all counts as
	// a [verdict.ServerError].
	Verdict verdict.Verdict
	Source  Source

	// Unsent reports that no attempt reached the origin.
	Unsent bool
	// Repeated reports that an attempt before the last may have been applied.
	Repeated bool
	// RetryAt is set when the attempts ran out on a limit or an outage, which is
	// no fault of this request's: it is worth sending again from that time.
	RetryAt time.Time
}

// A tally is a [Report] in the making. Every call keeps one, so it does not copy the verdict.
type tally struct {
	Attempts, Refusals, Errors int

	Verdict *verdict.Verdict
	Source  Source
	Unsent  bool
	RetryAt time.Time

	Repeated bool
}

func (t *tally) export(scope string) Report {
	r := Report{Scope: scope, Attempts: t.Attempts, Refusals: t.Refusals, Errors: t.Errors, Source: t.Source, Unsent: t.Unsent, Repeated: t.Repeated, RetryAt: t.RetryAt}
	if t.Verdict != nil {
		r.Verdict = *t.Verdict
	}
	return r
}

type callKey struct{}

// WithCall returns a context whose requests have the given settings.
func WithCall(ctx context.Context, call Call) context.Context {
	return context.WithValue(ctx, callKey{}, &call)
}

// CallFrom returns the settings that ctx carries, so that they can be amended.
func CallFrom(ctx context.Context) Call { return *callIn(ctx) }

var noCall Call

func callIn(ctx context.Context) *Call {
	if call, ok := ctx.Value(callKey{}).(*Call); ok {
		return call
	}
	return &noCall
}

// Workers is a limit, local to the process, on requests in flight. A call
// holds a worker from admission until its response's body is closed or read to
// the end, and never while it waits, so a paused scope ties up none.
type Workers struct{ busy chan struct{} }

// NewWorkers returns a pool of n workers, or of one if n is less.
func NewWorkers(n int) *Workers { return &Workers{busy: make(chan struct{}, max(n, 1))} }
