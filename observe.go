package heed

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/verdict"
)

// observing is the change that tells the gate how an attempt went.
type observing attempt

func (o *observing) apply(state *gate.State, _ int, now gate.Instant) int {
	ticket := &o.x.asking.ticket
	if o.found = state.Observe(ticket, &o.outcome, now); ticket.Slot {
		return 0
	}
	return -1
}

// releasing is the change that gives back a concurrency slot.
type releasing gate.Ticket

func (r *releasing) apply(state *gate.State, _ int, _ gate.Instant) int {
	state.Release((*gate.Ticket)(r))
	return -1
}

// withdrawing is the change that takes back an admission, if there was one.
type withdrawing asking

func (w *withdrawing) apply(state *gate.State, _ int, now gate.Instant) int {
	if !w.decision.Go() {
		return 0
	}
	ticket := w.ticket
	ticket.Slot = false
	state.Observe(&ticket, &gate.Outcome{Unsent: true}, now)
	return -1
}

// tell applies a change, and reports whether what it writes may be read. If the
// store is broken, the change counts in this process and the next admission says so.
func (x *exchange) tell(s *shared, c change) bool {
	ctx := x.req.Context()
	return s.update(ctx, c, &x.asking.request.Member, x.transport) == nil || ctx.Err() == nil
}

func (x *exchange) releaseSlot() {
	if x.asking.ticket.Slot {
		x.tell(x.scope, (*releasing)(&x.asking.ticket))
	}
}

// giveBack returns the ticket and the worker of an attempt that will not be sent after all.
func (x *exchange) giveBack() {
	x.tell(x.scope, (*withdrawing)(&x.asking))
	x.freeWorker()
}

func (x *exchange) observe(a *attempt) {
	v := &a.verdict
	a.outcome = gate.Outcome{
		Verdict: v, Unsent: a.unsent, Source: string(a.source), Failures: x.failures, FirstFailure: x.firstFailure, LastFailure: x.lastFailure,
		Bare:      v.Kind == verdict.ServerError && !v.HasWait && a.resp != nil && a.resp.StatusCode == http.StatusServiceUnavailable,
		Uncertain: !x.asking.request.Repeatable && !a.unapplied() && !a.answered(),
	}
	if a.byProxy && (v.Kind == verdict.Limited || v.HasWait) {
		x.pauseProxy(a)
	}
	if a.fatal || a.byProxy && (v.Kind != verdict.ServerError || v.HasWait) {
		a.outcome.Verdict = nil // it says nothing about the origin
	}
	if x.tell(x.scope, (*observing)(a)) {
		a.finding = a.found
	}

	if v.Kind == verdict.ServerError && x.failures == 0 || v.Kind == verdict.Limited && x.firstFailure == 0 {
		x.firstFailure = x.asking.ticket.Number()
	}
	if v.Kind == verdict.ServerError {
		x.failures, x.lastFailure = x.failures+1, x.asking.ticket.Number()
	}
	if x.pace = a.finding.Pace; x.heard() {
		x.emitResponse(a)
		x.emitFinding(a)
	}
}

// heard reports whether anyone is listening to this call's events.
func (x *exchange) heard() bool {
	return x.call.OnEvent != nil || len(x.transport.settings.listeners) > 0
}

func (x *exchange) event(kind EventKind, level slog.Level) Event {
	if x.operation == "" {
		x.operation = cmp.Or(x.req.Method, http.MethodGet) + " " + secret.Path(cmp.Or(x.req.URL.EscapedPath(), "/"))
	}
	return Event{
		Kind: kind, Level: level, Scope: x.scope.name, Origin: x.origin, Operation: x.operation,
		Job: x.call.Job, Batch: x.call.Batch, Attempt: x.report.Attempts, Pace: x.pace,
	}
}

func (x *exchange) emitResponse(a *attempt) {
	v := &a.verdict
	e := x.event(EventResponse, slog.LevelDebug)
	e.Time, e.Took, e.Verdict, e.Source, e.Conflict = a.ended, a.ended.Sub(a.sent), v.Kind, a.source, v.Conflict
	if a.finding.Limited {
		e.Verdict = verdict.Limited
	}
	if v.HasWait {
		e.Wait, e.Basis = v.Wait, v.Basis
	}
	refusal, tunnel := a.err.(*ProxyError) //nolint:errorlint // readError has unwrapped it
	switch {
	case tunnel:
		e.Status, e.Header = refusal.StatusCode, secret.Headers(refusal.Header)
	case a.resp == nil:
		e.Message = secret.Error(a.err).Error()
	case v.Kind != verdict.OK:
		e.Status, e.Header = a.resp.StatusCode, secret.Headers(a.resp.Header)
	default:
		e.Status = a.resp.StatusCode
	}
	x.transport.emit(x.call, e)
}

func (x *exchange) emitFinding(a *attempt) {
	f := &a.finding
	switch {
	case f.Alert:
		e := x.event(EventAlert, slog.LevelError)
		e.Source, e.Message = a.source, fmt.Sprintf("requests keep failing (%v)", a.cause())
		if f.Stuck {
			e.Message = "the limit never reopens: ten announced waits have each ended in another refusal"
		}
		if a.resp != nil {
			e.Status, e.Header = a.resp.StatusCode, secret.Headers(a.resp.Header)
		}
		x.transport.emit(x.call, e)
	case f.Recovered:
		e := x.event(EventRecovered, slog.LevelInfo)
		e.Message = "the server is answering again"
		x.transport.emit(x.call, e)
	}
	if f.Episode && f.Limited {
		x.adviseOnSharing()
	}
}

func (t *Transport) emit(call *Call, e Event) {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	for _, listen := range t.settings.listeners {
		listen(e)
	}
	if call != nil && call.OnEvent != nil {
		call.OnEvent(e)
	}
}

// quoteShort quotes a server's text for a message.
func quoteShort(text string) string {
	const most = 80
	if len(text) > most {
		text = text[:most] + "..."
	}
	return strconv.Quote(text)
}
