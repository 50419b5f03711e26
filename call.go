package heed

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/heed/heed/internal/admit"
	"github.com/heed/heed/internal/watch"
	"github.com/heed/heed/internal/wire"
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
	// Priority above zero goes ahead of a backlog in its scope, in any process, and below zero
	// gives way. Each of the three levels gets eight turns for one of the next, so none is starved.
	Priority int
	// Patient marks work that nobody is waiting on, as a job's is. It sits out an outage, and
	// opens a cold scope slowly. heed waits for up to 1 MiB of its reply's body, however late, before it
	// judges the reply. A read's body is cut off two seconds after Deadline.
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
	// Receive, unless nil, reads the reply before RoundTrip returns it. A silence in
	// the body is bounded like one before it. If the body breaks off, a read is sent again,
	// three times in all, so Receive must start afresh each time.
	Receive func(*http.Response)
	// Download, unless nil, is what Receive has kept of a GET's body. Each attempt
	// asks only for the rest, and the call goes on for as long as more arrives.
	Download Download
	// OnEvent receives this call's events, as well as the transport's listeners.
	OnEvent func(Event)
	// Report, unless nil, is filled in before RoundTrip returns. After redirects it describes the last hop.
	Report *Report
}

// A Download is a body that may arrive in parts.
type Download interface {
	// Kept returns how many bytes there are to go on from, and the ETag or Last-Modified
	// that they came with. These are sent as Range and If-Range, unless there are no bytes.
	Kept() (bytes int64, validator string)
	// Unfinished reports that the reply which Receive last read has left more to be fetched.
	Unfinished() bool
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

	// OnlyAsks reports a request that changes nothing: a read, a call to an LLM or a GraphQL query.
	OnlyAsks bool
	// Harmless reports that, or that it was declared repeatable.
	Harmless bool
	// Effect is what all the attempts together did.
	Effect Effect
	// Unsent reports that no attempt reached the origin.
	Unsent bool
	// Repeated reports that an attempt before the last may have been applied.
	Repeated bool
	// RetryAt is set when the attempts ran out on a limit or an outage, which is
	// no fault of this request's: it is worth sending again from that time.
	RetryAt time.Time
}

// An Effect is what sending a request did.
type Effect = wire.Effect

// The effects.
const (
	Unsent   = wire.Unsent   // it never reached the origin
	Refused  = wire.Refused  // it did, and the reply shows that nothing was done
	Answered = wire.Answered // the reply is the server's last word on it
	Unknown  = wire.Unknown  // it may or may not have been applied
)

// callbacks is the observer that runs a call's BeforeSend and Unapplied.
type callbacks struct {
	watch.Nobody
	call    *Call
	leaving bool // the latest attempt has got as far as Sending
}

func (c *callbacks) Sending(a watch.Attempt) (err error) {
	if c.call.BeforeSend != nil {
		err = c.call.BeforeSend(Attempt(a))
	}
	c.leaving = err == nil
	return err
}

func (c *callbacks) Settled(o *watch.Outcome) {
	if c.leaving && o.SoFar.Unapplied() && c.call.Unapplied != nil {
		c.call.Unapplied()
	}
	c.leaving = false
}

type callKey struct{}

// WithCall returns a context whose requests have the given settings, in place of any that ctx has.
//
// Safeguards are not lost that way. Unless call sets its own, it keeps the
// outer BeforeSend, Unapplied, Key and FirstSent. In a job's handler it keeps the
// job's labels, bounds and report too, and the job records each write's intent whatever call says.
func WithCall(ctx context.Context, call Call) context.Context {
	outer, inJob := callIn(ctx), watch.Job(ctx) != nil
	if call.Key == "" && call.FirstSent.IsZero() && call.BeforeSend == nil && outer.BeforeSend != nil || inJob {
		call.Key, call.FirstSent = cmp.Or(outer.Key, call.Key), cmp.Or(outer.FirstSent, call.FirstSent)
	}
	if call.BeforeSend == nil {
		call.BeforeSend = outer.BeforeSend
	}
	if call.Unapplied == nil {
		call.Unapplied = outer.Unapplied
	}
	if inJob {
		call.Job, call.Batch = cmp.Or(call.Job, outer.Job), cmp.Or(call.Batch, outer.Batch)
		call.MaxWait, call.Deadline, call.Stop = cmp.Or(call.MaxWait, outer.MaxWait), cmp.Or(call.Deadline, outer.Deadline), cmp.Or(call.Stop, outer.Stop)
		call.Workers, call.Report, call.Patient = cmp.Or(call.Workers, outer.Workers), cmp.Or(call.Report, outer.Report), true
		if call.Hook == nil {
			call.Hook = outer.Hook
		}
		if call.OnEvent == nil {
			call.OnEvent = outer.OnEvent
		}
	}
	return withCall(ctx, &call)
}

func withCall(ctx context.Context, call *Call) context.Context {
	return context.WithValue(ctx, callKey{}, call)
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
type Workers struct{ pool admit.Workers }

// NewWorkers returns a pool of n workers, or of one if n is less.
func NewWorkers(n int) *Workers { return new(Workers).Resize(n) }

// Resize changes the number of workers, and returns w.
func (w *Workers) Resize(n int) *Workers {
	w.pool.Resize(max(n, 1))
	return w
}

// Share returns a pool of n workers, each of which counts as one of w's too.
func (w *Workers) Share(n int) *Workers {
	return (&Workers{admit.Workers{Within: &w.pool}}).Resize(n)
}
