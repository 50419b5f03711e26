package heed

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/watch"
	"github.com/heed/heed/verdict"
)

// An announcer is the observer that turns a call's steps into events. A nil one says nothing.
type announcer struct {
	watch.Nobody
	*terms
	name, operation  string // the scope's, and the request's
	attempts, status int    // so far, and of the latest reply
	pace             float64
	heldSince        time.Time // when the waiting for the next attempt began
	heldFor          string
}

// announcer returns nil if nobody listens.
func (x *terms) announcer(scope string) *announcer {
	if x.call.OnEvent == nil && len(x.transport.settings.listeners) == 0 {
		return nil
	}
	return &announcer{terms: x, name: scope, operation: x.method() + " " + secret.Path(cmp.Or(x.req.URL.EscapedPath(), "/"))}
}

func (t *Transport) emit(call *Call, e Event) {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	for _, listen := range t.settings.listeners {
		listen(e)
	}
	if call.OnEvent != nil {
		call.OnEvent(e)
	}
}

func (n *announcer) event(kind EventKind, level slog.Level) Event {
	return Event{
		Kind: kind, Level: level, Scope: n.name, Origin: n.origin, Operation: n.operation,
		Job: n.call.Job, Batch: n.call.Batch, Attempt: n.attempts, Pace: n.pace, ctx: n.req.Context(),
	}
}

// say announces something that takes a sentence.
func (n *announcer) say(kind EventKind, level slog.Level, source Source, message string) {
	if n == nil {
		return
	}
	e := n.event(kind, level)
	e.Source, e.Message = source, message
	n.transport.emit(n.call, e)
}

func (n *announcer) wait(kind EventKind, level slog.Level, w *watch.Wait) {
	if n == nil {
		return
	}
	e := n.event(kind, level)
	e.Time, e.Scope, e.Attempt, e.Status = w.Until.Add(-w.Wait), w.Scope, e.Attempt+1, n.status
	e.Wait, e.Basis, e.Source, e.Conflict = w.Wait, w.Basis, sourceOf(w.Source), w.Conflict
	if kind == EventDeferred {
		n.endHold(&e, time.Now())
	}
	n.transport.emit(n.call, e)
}

// endHold puts on e how long the call has waited since its last attempt.
func (n *announcer) endHold(e *Event, at time.Time) {
	if n.heldFor != "" {
		e.Held, e.HeldFor, n.heldFor = at.Sub(n.heldSince), n.heldFor, ""
	}
}

func (n *announcer) Waiting(w watch.Wait) error {
	if n.heldFor == "" {
		n.heldSince = time.Now()
	}
	// The short waits with which a scope opens up do not hide the pause before them.
	if n.heldFor == "" || !w.Soft && w.Basis != BasisRamp {
		n.heldFor = w.Basis
	}
	if !w.News {
		return nil
	}
	// heed's own pacing is not worth a person's notice while it is short or vague.
	level := slog.LevelInfo
	pacing := w.Basis == BasisRate || w.Basis == BasisPace || w.Basis == BasisQuota || w.Basis == BasisBudget || w.Basis == BasisOutage
	if w.Soft || w.Wait < time.Second && (pacing || w.Own && w.Basis == BasisBackoff) {
		level = slog.LevelDebug
	}
	n.wait(EventWait, level, &w)
	return nil
}

func (n *announcer) Settled(o *watch.Outcome) {
	if o.Result == nil {
		return
	}
	v, f := &o.Verdict, &o.Finding
	n.attempts, n.status, n.pace = n.attempts+1, cmp.Or(o.Status(), n.status), f.Pace
	e := n.event(EventResponse, slog.LevelDebug)
	e.Time, e.Took, e.Status, e.Verdict, e.Source, e.Conflict = o.Ended, o.Ended.Sub(o.Sent), o.Status(), v.Kind, Source(o.Source), v.Conflict
	if n.endHold(&e, o.Sent); f.Limited {
		e.Verdict = verdict.Limited
	}
	if v.HasWait {
		e.Wait, e.Basis = v.Wait, v.Basis
	}
	if v.Kind != verdict.OK {
		e.Header = o.Header()
	}
	if refusal, tunnel := errors.AsType[*ProxyError](o.Err); tunnel {
		e.Status = refusal.StatusCode
	} else if o.Err != nil {
		e.Message = o.Err.Error()
	}
	n.transport.emit(n.call, e)

	switch {
	case f.Alert:
		alert := n.event(EventAlert, slog.LevelError)
		alert.Source, alert.Status, alert.Header, alert.Message = e.Source, e.Status, e.Header, fmt.Sprintf("requests keep failing (%v)", o.Cause())
		if f.Stuck {
			alert.Message = "the limit never reopens: ten announced waits have each ended in another refusal"
		}
		n.transport.emit(n.call, alert)
	case f.Recovered:
		n.say(EventRecovered, slog.LevelInfo, "", "the server is answering again")
	}
	if f.Episode && f.Limited {
		n.adviseOnSharing()
	}
}

// slowBody tells of a write's reply that is taking long.
func (n *announcer) slowBody(since time.Duration) {
	if n != nil {
		n.say(EventAdvice, slog.LevelWarn, SourceHeed, fmt.Sprintf("the reply to %s is still arriving after %v", cmp.Or(n.call.Batch, "a write"), since.Round(time.Second)))
	}
}

// storeNews announces why the store has gone, or for nil that it is back.
func (t *Transport) storeNews(err error) {
	e := Event{Kind: EventStore, Level: slog.LevelInfo, Message: "the store is back, and waits are shared again"}
	if err != nil {
		e.Level, e.Message = slog.LevelWarn, fmt.Sprintf(
			"the store cannot be reached (%v): going on cautiously with the waits already known, until it is back", secret.Error(err))
	}
	t.emit(&noCall, e)
}
