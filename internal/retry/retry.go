// Package retry decides whether a request is sent again. It is pure: a call's
// history and its latest result go in, and the next step comes out. When the
// request may leave is the gate's business.
package retry

import (
	"cmp"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/verdict"
)

// BasisError is the basis of a call's own wait after an error.
const BasisError = "error backoff"

const (
	defaultRefusals = 20
	defaultErrors   = 4
	// aloneFactor gives a locked object, or a key still in use, more tries than a server error gets.
	aloneFactor = 2
	// maxBreaks is how many times a read is sent while its reply's body keeps breaking off.
	maxBreaks = 3
	// maxRenewals bounds a request that is refused token after token, while each works for others.
	maxRenewals = 3

	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// A Policy is what the caller allows. Zero counts mean the defaults.
type Policy struct {
	MaxRefusals, MaxErrors int
	UnreadableAsAbsent     bool
	// Patient marks a job's call, which reads a partly applied write's reply itself.
	Patient bool
	// Nested marks a call made for an outer transport, which does the retrying.
	Nested bool
	// Jitter, from 0 to 1, lengthens this call's backoffs by up to half.
	Jitter float64
}

// A History is one call's attempts so far.
type History struct {
	Policy
	Safety

	Attempts, Refusals, Errors int
	// Erred says that a server has failed it, so that another attempt is a retry.
	Erred bool
	// Probing says that it should be the outage's next probe too. A server that fails
	// each request at first looks like one that is down, until one is tried a few times running.
	Probing bool
	// RetryAt is set when the attempts ran out through no fault of the request's.
	RetryAt time.Time

	spent     int   // attempts used up by errors
	breaks    int   // of its body, that gained nothing
	furthest  int64 // the most of its body that it has had
	renewals  int
	forbidden bool // it has had a 403 that may have been a limit's
	// The gate tells a bad request from a bad server by these: see [gate.Outcome].
	failures                  int
	firstFailure, lastFailure uint64
}

// A Move is what a call does next.
type Move int

// The moves.
const (
	HandOver     Move = iota // give the result to the caller
	Again                    // send it again
	Uncertain                // report a write that may have been applied
	Defer                    // tell the caller to come back at RetryAt
	Unreadable               // stop for review of a Retry-After
	NeverReopens             // stop for review of the limit
)

// A Step follows an attempt.
type Step struct {
	Move Move
	// Own is a wait for this call alone, before it goes again.
	Own gate.Decision
}

// Outcome describes an attempt for the gate.
func (h *History) Outcome(r *wire.Result) gate.Outcome {
	v := &r.Verdict
	o := gate.Outcome{
		Verdict: v, Unsent: r.Effect == wire.Unsent, Source: r.Source,
		Refusals: h.Refusals, Failures: h.failures, FirstFailure: h.firstFailure, LastFailure: h.lastFailure,
		Bare:      v.Kind == verdict.ServerError && !v.HasWait && (r.Status() == http.StatusServiceUnavailable || r.Closed),
		Faulty:    r.Status() >= http.StatusInternalServerError,
		Forbidden: forbidden(r), WasForbidden: h.forbidden,
		Uncertain: r.Effect == wire.Unknown && !h.Repeatable && h.Key == "",
	}
	if r.Fatal || r.ByProxy && (v.Kind != verdict.ServerError || v.HasWait) {
		o.Verdict = nil // it says nothing about the origin
	}
	return o
}

// forbidden reports a 403 that gives no reason and reports no quota.
func forbidden(r *wire.Result) bool {
	v := &r.Verdict
	return r.Status() == http.StatusForbidden && v.Kind == verdict.Rejected && r.Source == wire.FromOrigin &&
		v.Reason == "" && len(v.Quotas) == 0 && !v.HasWait && !v.NoRetry && !v.BadCredential && !v.Exhausted &&
		(v.Message == "" || strings.EqualFold(v.Message, http.StatusText(http.StatusForbidden)))
}

// Next adds an attempt to the history. f is what the gate made of it, and ticket its number there.
func (h *History) Next(r *wire.Result, f *gate.Finding, ticket uint64) Step {
	v := &r.Verdict
	limited := f.Limited || r.ByProxy && v.Kind == verdict.Limited
	failed := !limited && (v.Kind == verdict.ServerError || v.Alone)
	if limited && forbidden(r) {
		r.Effect, h.forbidden = wire.Refused, true
	}
	h.count(r, limited, ticket)

	switch partial := limited && v.HasData && !h.Harmless; {
	case h.Nested, partial && (h.Patient || h.Repeatable):
		return Step{}
	case partial:
		h.doubt(r)
		return Step{Move: Uncertain}
	case r.OldToken && h.CanResend(r.Ended):
		h.renewals++
		return Step{Move: Again}
	case h.doubtful && (!limited && !failed || !h.CanResend(r.Ended)):
		return Step{Move: Uncertain}
	case r.Fatal, !limited && !failed, v.NoRetry:
		return h.finish(r)
	case v.Proxy.Heed && (!v.Proxy.Made || !limited || !v.HasWait):
		return h.GiveUp(r, f) // a sidecar has done the retrying already
	case v.Unreadable != "" && !v.HasWait && !h.UnreadableAsAbsent:
		return Step{Move: Unreadable}
	case f.Stuck:
		return Step{Move: NeverReopens}
	case failed:
		return h.afterError(r, f)
	case h.Refusals >= cmp.Or(h.MaxRefusals, defaultRefusals):
		return h.GiveUp(r, f)
	case f.Own && v.HasWait && !f.Aside:
		return Step{Again, gate.Decision{Wait: f.Wait, Basis: v.Basis, Source: r.Source}}
	case f.Own:
		return Step{Again, gate.Decision{Wait: f.Wait, Basis: gate.BasisBackoff, Guess: f.Aside}}
	}
	return Step{Move: Again}
}

// MayRenew reports whether a refused token is worth another attempt with a new one.
func (h *History) MayRenew() bool { return h.renewals < maxRenewals }

func (h *History) count(r *wire.Result, limited bool, ticket uint64) {
	kind := r.Verdict.Kind
	if h.Attempts++; limited {
		h.Refusals, h.lastFailure = h.Refusals+1, ticket
	} else if kind == verdict.ServerError {
		h.Errors++
	}
	if kind == verdict.ServerError && h.failures == 0 || (limited || kind == verdict.Limited) && h.firstFailure == 0 {
		h.firstFailure = ticket
	}
	if kind == verdict.ServerError {
		h.failures, h.lastFailure = h.failures+1, ticket
	}
	h.Probing = false
	h.record(r)
}

// afterError never goes again at once, and never without end.
func (h *History) afterError(r *wire.Result, f *gate.Finding) Step {
	v := &r.Verdict
	h.Erred = h.Erred || !v.Alone
	if f.Outage && !v.Alone && !r.ByProxy {
		// A probe uses up no attempt: the outage is one wait, and has that bound. The
		// gate spaces out the probes, but not a request that it thinks is at fault.
		wait := gate.Decision{Wait: firstBackoff / 4, Basis: gate.BasisOutage, Outage: math.MaxInt64}
		if h.Probing = !f.Alone && h.failures > 1 && h.failures%defaultErrors != 0; f.Alone {
			wait.Wait = h.backOff(h.failures).Own.Wait
		}
		return Step{Again, wait}
	}
	allowed := cmp.Or(h.MaxErrors, defaultErrors)
	if v.Alone {
		allowed *= aloneFactor
	}
	switch h.spent++; {
	case h.spent >= allowed:
		return h.GiveUp(r, f)
	case !v.HasWait || v.Wait <= 0:
		return h.backOff(h.spent)
	case v.Alone || r.ByProxy:
		return Step{Again, gate.Decision{Wait: v.Wait, Basis: v.Basis, Source: r.Source}}
	}
	return Step{Move: Again} // the whole scope is waiting
}

func (h *History) backOff(n int) Step {
	wait := min(firstBackoff<<min(n-1, 16), maxBackoff)
	return Step{Again, gate.Decision{Wait: wait + time.Duration(h.Jitter*float64(wait/2)), Basis: BasisError}}
}

// BrokeOff follows a read that was answered, but whose reply's body did not all arrive.
// before and after are how many of its bytes there were to go on from.
func (h *History) BrokeOff(before, after int64) Step {
	switch {
	case after <= before:
		h.breaks++
	case after > h.furthest: // a body that keeps starting again must not go on for ever
		h.furthest, h.breaks, h.spent, h.renewals = after, 0, 0, 0
	}
	if h.breaks >= maxBreaks {
		return Step{}
	}
	return h.backOff(max(h.breaks, 1))
}

// GiveUp ends a call that has not succeeded. Unless the request seems to be at fault, it sets RetryAt.
func (h *History) GiveUp(r *wire.Result, f *gate.Finding) Step {
	blameless := f.Limited || r.Verdict.Kind == verdict.Limited || f.Outage || unavailable(r)
	refusedAlone := h.Refusals >= defaultRefusals && f.Passed
	if blameless && !f.Alone && !refusedAlone {
		h.RetryAt = r.Ended.Add(max(f.Wait, r.Verdict.Wait, time.Second))
	}
	return h.finish(r)
}

// unavailable reports a failure that looks like the server's state and not the request's fault.
func unavailable(r *wire.Result) bool {
	switch r.Status() {
	case 0, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout, 529:
		return true
	}
	return r.Verdict.HasWait
}

// finish hands over the last result, unless that would hide that a write may have been applied.
func (h *History) finish(r *wire.Result) Step {
	switch {
	case h.AfterWrite && r.Effect != wire.Answered:
	case !h.doubtful:
		return Step{}
	case !h.RetryAt.IsZero() && !h.HidesWrite(h.RetryAt):
		return Step{Move: Defer}
	}
	return Step{Move: Uncertain}
}
