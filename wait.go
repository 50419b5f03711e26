package heed

import (
	"context"
	"log/slog"
	"math"
	"time"

	"github.com/heed/heed/internal/gate"
)

// This file is the only place where heed sleeps for a limit.

const (
	// recheck is how often a long wait looks at the store, to notice a hold
	// being lifted and to put back a pause that the store has lost.
	recheck = time.Second
	// softAllowance is how long even an impatient call waits for a reply that would let it go.
	softAllowance = 5 * time.Second
)

// asking is the change that asks the gate to admit a request, or only whether it would.
type asking struct {
	request  gate.Request
	peeking  bool
	ticket   gate.Ticket
	decision gate.Decision
}

func (a *asking) apply(state *gate.State, peers int, now gate.Instant) int {
	if a.peeking {
		a.decision, _ = state.Peek(a.request.Route, now)
		return 0
	}
	a.request.Peers = peers
	if a.decision = state.Admit(&a.request, &a.ticket, now); a.decision.Go() {
		return 1
	}
	return 0
}

// await returns once the gate has said yes to a, or with the reason for giving up.
// Unless a is only peeking, the call then holds a ticket and, if it has a pool, a worker.
func (x *exchange) await(s *shared, a *asking) error {
	w := &x.waiter
	key := lineKey{x.call.Job, 0, x.settings, x.call.Workers, a.request.Repeatable, a.request.Retry, a.peeking}
	w.unweighed = !a.peeking && a.request.Cost.Least > 0
	s.join(w, key, a.request.Route, false)
	defer s.leave(w, false, false)

	for atOnce := true; ; atOnce = false {
		if err := x.awaitTurn(s, a, key); err != nil {
			return err
		}
		if err := x.ask(s, a); err != nil {
			return err
		}
		d := a.decision
		if d.Go() {
			s.leave(w, true, atOnce)
			return nil
		}
		if d.Stop != 0 {
			return x.stopped(d)
		}

		now := time.Now()
		if w.line == nil {
			s.join(w, key, a.request.Route, true)
		}
		if !x.canWait(d, s.standing(w, a.request.Route).moved, now) {
			return x.deferred(s.name, d, now.Add(d.Wait))
		}
		if !d.Soft {
			w.watcher.expect(now.Add(d.Wait))
		}
		if s.turnBack(w, d, now) {
			x.announce(s.name, d, now)
		}
		if s.standing(w, a.request.Route).awake {
			if err := x.sleep(min(d.Wait, recheck), w.wake); err != nil {
				return err
			}
		}
	}
}

// awaitTurn sleeps until the call is at the head of its line.
func (x *exchange) awaitTurn(s *shared, a *asking, key lineKey) error {
	w := &x.waiter
	a.request.Behind = 0
	for w.line != nil {
		at, now := s.standing(w, a.request.Route), time.Now()
		switch {
		case at.strays:
			s.leave(w, false, false)
			s.join(w, key, a.request.Route, false)
			continue
		case at.awake:
			a.request.Behind = at.behind
			return nil
		case !w.fits(at.until, now):
			return x.deferred(s.name, at.last, at.until)
		case !w.deadline.IsZero() && !now.Before(w.deadline):
			return x.deferred(s.name, at.last, now)
		}
		if d := s.weigh(w, &a.request); d.Stop == gate.TooCostly {
			return x.stopped(d)
		}
		w.watcher.expect(at.until)
		patience := time.Duration(math.MaxInt64)
		if !w.deadline.IsZero() {
			patience = w.deadline.Sub(now)
		}
		if err := x.sleep(patience, w.wake); err != nil {
			return err
		}
	}
	return nil
}

// ask puts a to the gate. A worker is taken first, so that nothing comes between a yes and sending.
func (x *exchange) ask(s *shared, a *asking) error {
	if err := x.interrupted(); err != nil {
		return err
	}
	if a.peeking {
		return s.update(x.req.Context(), a, nil, x.transport)
	}
	if err := x.takeWorker(); err != nil {
		return err
	}
	a.request.Patience = x.waiter.patience()
	err := s.update(x.req.Context(), a, &a.request.Member, x.transport)
	switch {
	case err != nil:
		x.giveBack()
	case !a.decision.Go():
		x.freeWorker()
	}
	return err
}

// canWait reports whether a wait fits the call's bounds. moved is when its line last did.
func (x *exchange) canWait(d gate.Decision, moved, now time.Time) bool {
	w := &x.waiter
	if d.Outage > 0 && min(d.Outage, now.Sub(x.began))+d.Wait > w.bound {
		return false // the probes of one outage count as one wait
	}
	if d.Soft {
		return min(now.Sub(moved), now.Sub(x.began)) <= max(w.bound, softAllowance) && (w.deadline.IsZero() || now.Before(w.deadline))
	}
	return w.fits(now.Add(d.Wait), now)
}

// backOff makes this call alone wait.
func (x *exchange) backOff(d gate.Decision) error {
	now := time.Now()
	if !x.waiter.fits(now.Add(d.Wait), now) {
		return x.deferred(x.scope.name, d, now.Add(d.Wait))
	}
	x.announce(x.scope.name, d, now)
	x.waiter.watcher.expect(now.Add(d.Wait))
	return x.sleep(d.Wait, nil)
}

// sleep returns after d or when woken, or with an error if the call is interrupted.
func (x *exchange) sleep(d time.Duration, wake <-chan struct{}) error {
	var elapsed <-chan time.Time
	if d < math.MaxInt64 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		elapsed = timer.C
	}
	select {
	case <-elapsed:
	case <-wake:
	case <-x.call.Stop:
	case <-x.req.Context().Done():
	}
	return x.interrupted()
}

func (x *exchange) interrupted() error {
	if ctx := x.req.Context(); ctx.Err() != nil {
		return contextError(ctx)
	}
	select {
	case <-x.call.Stop:
		return ErrStopped
	default:
		return nil
	}
}

// contextError matches both the context's error and its cause.
func contextError(ctx context.Context) error {
	if cause := context.Cause(ctx); cause != ctx.Err() { //nolint:errorlint // identity is the question
		return &causedError{ctx.Err(), cause}
	}
	return ctx.Err()
}

type causedError struct{ err, cause error }

func (e *causedError) Error() string   { return e.cause.Error() }
func (e *causedError) Unwrap() []error { return []error{e.err, e.cause} }

func (x *exchange) takeWorker() error {
	if x.call.Workers == nil {
		return nil
	}
	select {
	case x.call.Workers.busy <- struct{}{}:
	case <-x.call.Stop:
		return ErrStopped
	case <-x.req.Context().Done():
		return contextError(x.req.Context())
	}
	err := x.interrupted()
	if err != nil {
		x.freeWorker()
	}
	return err
}

func (x *exchange) freeWorker() {
	if x.call.Workers != nil {
		<-x.call.Workers.busy
	}
}

// announce reports a wait that is beginning.
func (x *exchange) announce(scope string, d gate.Decision, now time.Time) {
	if !x.heard() {
		return
	}
	e := x.waitEvent(EventWait, scope, d, now)
	if routine(d) {
		e.Level = slog.LevelDebug
	}
	x.transport.emit(x.call, e)
}

// routine reports a wait that is heed's own pacing, and too short or too vague to be worth a person's notice.
func routine(d gate.Decision) bool {
	switch d.Basis {
	case BasisRate, BasisPace, BasisQuota, BasisBudget, BasisOutage:
		return d.Soft || d.Wait < time.Second
	default:
		return d.Soft
	}
}

func (x *exchange) waitEvent(kind EventKind, scope string, d gate.Decision, now time.Time) Event {
	e := x.event(kind, slog.LevelInfo)
	e.Time, e.Scope, e.Attempt = now, scope, x.report.Attempts+1
	e.Wait, e.Basis, e.Source, e.Conflict = d.Wait, d.Basis, sourceOf(d), d.Conflict
	if x.last != nil {
		e.Status = x.last.StatusCode
	}
	return e
}

func sourceOf(d gate.Decision) Source {
	if d.Source == "" {
		return SourceHeed
	}
	return Source(d.Source)
}

// deferred reports a wait that does not fit.
func (x *exchange) deferred(scope string, d gate.Decision, until time.Time) error {
	now := time.Now()
	if d.Wait = max(until.Sub(now), 0); d.Soft {
		d.Wait = recheck // nobody knows when; this is soon enough to ask again
	}
	x.transport.emit(x.call, x.waitEvent(EventDeferred, scope, d, now))
	err := &DeferredError{Scope: scope, Until: now.Add(d.Wait), Basis: d.Basis, Source: sourceOf(d), Response: x.last, Err: x.lastErr}
	if deadline, ok := x.req.Context().Deadline(); ok {
		err.pastDeadline = err.Until.After(deadline)
	}
	return err
}

// stopped reports that the gate sees no point in waiting.
func (x *exchange) stopped(d gate.Decision) error {
	switch d.Stop {
	case gate.TooCostly:
		cost := x.asking.request.Cost
		return &CostError{Scope: x.scope.name, Quota: d.Basis, Cost: cost.Input + cost.Output, Limit: d.Limit}
	case gate.UncertainProbes:
		return x.review(UncertainProbes, "")
	default:
		return x.review(NeverReopens, "")
	}
}

func (x *exchange) review(reason ReviewReason, value string) error {
	err := &ReviewError{Scope: x.scope.name, Reason: reason, Value: value, Response: x.last}
	e := x.event(EventReview, slog.LevelWarn)
	if e.Message = string(reason); value != "" {
		e.Message += " " + quoteShort(value)
	}
	x.transport.emit(x.call, e)
	return err
}
