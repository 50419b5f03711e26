package heed

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/heed/heed/internal/admit"
	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/retry"
	"github.com/heed/heed/internal/watch"
)

// This file turns the end of a call into the caller's error and report.

// ended returns the error for a move that ends the call.
func (x *exchange) ended(move retry.Move) error {
	switch move {
	case retry.Defer:
		until := x.history.RetryAt
		return x.deferred(&watch.Wait{Decision: gate.Decision{Wait: time.Until(until), Basis: BasisOutage}, Scope: x.scope.Name, Until: until})
	case retry.Unreadable:
		return x.review(UnreadableWait, x.latest.Verdict.Unreadable)
	case retry.NeverReopens:
		return x.review(NeverReopens, "")
	}
	return x.uncertain(x.latest.Cause())
}

// explain returns the public form of what ended a wait.
func (x *exchange) explain(err error) error {
	switch denial, denied := err.(*admit.Denial); { //nolint:errorlint // it is never wrapped
	case !denied:
		return withCause(x.req.Context(), err)
	case denial.Stop == gate.TooCostly:
		return &CostError{Scope: x.scope.Name, Quota: denial.Basis, Cost: x.claim.Cost.Input + x.claim.Cost.Output, Limit: denial.Limit}
	case denial.Stop == gate.UncertainProbes:
		return x.review(UncertainProbes, "")
	case denial.Stop == gate.NeverReopens:
		return x.review(NeverReopens, "")
	default:
		return x.deferred((*watch.Wait)(denial))
	}
}

// conclude keeps an error from passing off a write in doubt as unsent.
func (x *exchange) conclude(err error) error {
	err = x.explain(err)
	again := time.Now()
	if deferred, ok := errors.AsType[*DeferredError](err); ok {
		again = deferred.Until
	} else if errors.As(err, new(*CostError)) {
		again = again.Add(x.history.KeyLifetime) // never
	}
	if x.outer == nil && x.history.HidesWrite(again) && !errors.As(err, new(*UncertainError)) {
		return x.uncertain(err)
	}
	return err
}

func (x *exchange) deferred(w *watch.Wait) error {
	x.events.wait(EventDeferred, slog.LevelInfo, w)
	err := &DeferredError{Scope: w.Scope, Until: w.Until, Basis: w.Basis, Source: sourceOf(w.Source), Response: x.last}
	if x.latest != nil {
		err.Err = x.latest.Err
	}
	if x.lacking != nil {
		err.Err = x.lacking
	}
	if deadline, ok := x.req.Context().Deadline(); ok {
		err.pastDeadline = err.Until.After(deadline)
	}
	return err
}

func (x *exchange) review(reason ReviewReason, value string) error {
	message := string(reason)
	if value != "" {
		message += fmt.Sprintf(" %.80q", value)
	}
	x.events.say(EventReview, slog.LevelWarn, "", message)
	return &ReviewError{Scope: x.scope.Name, Reason: reason, Value: value, Response: x.last}
}

func (x *exchange) uncertain(cause error) error {
	if x.history.AfterWrite {
		cause = fmt.Errorf("it was redirected, and the request that followed failed: %w", cause)
	}
	x.events.say(EventUncertain, slog.LevelWarn, x.report().Source, cause.Error())
	return &UncertainError{Scope: x.scope.Name, Response: x.last, Err: cause}
}

func (x *exchange) report() Report {
	h := &x.history
	r := Report{
		Scope: x.scope.Name, Attempts: h.Attempts, Refusals: h.Refusals, Errors: h.Errors,
		OnlyAsks: x.onlyAsks, Harmless: h.Harmless, Effect: h.Effect(), Unsent: !h.Reached, Repeated: h.Repeated, RetryAt: h.RetryAt,
	}
	if x.latest != nil {
		r.Verdict, r.Source = x.latest.Verdict, Source(x.latest.Source)
	}
	return r
}

// withCause makes ctx's own error match the context's cause too.
func withCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); err != nil && err == ctx.Err() && cause != err { //nolint:errorlint // identity is the question
		return &causedError{err, cause}
	}
	return err
}

type causedError struct{ err, cause error }

func (e *causedError) Error() string   { return e.cause.Error() }
func (e *causedError) Timeout() bool   { return timedOut(e.err) }
func (e *causedError) Unwrap() []error { return []error{e.err, e.cause} }
