package heed

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/heed/heed/internal/admit"
	"github.com/heed/heed/internal/retry"
	"github.com/heed/heed/internal/watch"
	"github.com/heed/heed/internal/wire"
)

// An exchange is one call: a request, and all the attempts at it.
// Nothing that outlives the call refers to it, so it needs no place on the heap.
type exchange struct {
	*terms
	outer    *wire.Attempt // when heed is stacked on heed
	onlyAsks bool

	history   retry.History // whether it goes again
	observers watch.All     // who is told
	events    *announcer    // nil if nobody listens
	keyHeader string        // where heed puts the idempotency key, if the caller has not
	signing

	body     io.ReadCloser  // for the next attempt
	prepared *http.Request  // a request that was not sent after all, and whose body cannot be had again
	latest   *wire.Attempt  // nil before the first
	last     *http.Response // the last reply that was not handed over
}

// run is heed's one retry loop.
func (x *exchange) run() (*http.Response, error) {
	for {
		permit, err := x.scope.Acquire(x.req.Context(), &x.claim, x.observers) // when?
		if err != nil {
			return nil, err
		}
		attempt, err := x.send(permit)
		if err != nil {
			return nil, err
		} else if attempt == nil {
			continue // a pause began while it was being made ready, or it has no token yet
		}
		step := x.settle(attempt, permit) // again?
		if step.Move == retry.HandOver {
			return attempt.HandOver(permit)
		}
		if kept := attempt.Keep(); kept != nil {
			x.last = kept
		}
		if permit.Release(); step.Move != retry.Again {
			return nil, x.ended(step.Move)
		}
		x.claim.Own, x.claim.Retry, x.claim.First = new(step.Own), x.history.Erred, x.history.Probing
	}
}

var (
	errKeyExpired = errors.New("its idempotency key may have expired")
	errNoKey      = errors.New("an earlier run sent it, and no idempotency key or header is known for it now")
)

// send makes one attempt, or returns the permit. What comes between admission and
// sending can take a while, on a slow disk or for a new token, so the permit may go stale.
func (x *exchange) send(permit *admit.Permit) (*wire.Attempt, error) {
	req, stale, err := x.makeReady(permit)
	if err != nil || stale {
		permit.Return()
		x.observers.Settled(&watch.Outcome{SoFar: x.history.Effect()})
		if errors.Is(err, errNoTokenYet) {
			return nil, nil
		}
		// WithPrepare may have read the body, so the next attempt needs another.
		if stale && x.settings.prepare != nil {
			if x.body, x.prepared = req.Body, req; x.rewind() {
				x.prepared = nil
			}
		}
		return nil, err
	}
	if x.outer != nil {
		x.outer.RestartTimer()
	}
	x.body, x.prepared = nil, nil // the base transport closes it
	x.latest = x.sender.Send(req, permit.Spare())
	x.latest.Fatal = x.latest.Fatal || x.isHopeless(x.latest)
	return x.latest, nil
}

func (x *exchange) makeReady(permit *admit.Permit) (req *http.Request, stale bool, err error) {
	h := &x.history
	if !h.Applied.IsZero() && !h.CanResend(time.Now()) {
		if h.Key == "" {
			return nil, false, errNoKey
		}
		return nil, false, errKeyExpired
	}
	if x.observers == nil && x.settings.prepare == nil && x.tokens == nil {
		req, err = x.outgoing()
		return req, false, err
	}
	admitted := time.Now()
	if req, err = x.outgoing(); err == nil {
		err = x.observers.Sending(watch.Attempt{Number: h.Attempts + 1, Method: x.method(), Key: h.Key, Repeatable: h.Repeatable})
	}
	return req, err == nil && permit.Stale(time.Since(admitted)), err
}

// outgoing returns the request for the next attempt. The caller's own is never modified.
func (x *exchange) outgoing() (*http.Request, error) {
	if x.prepared != nil {
		return x.prepared, nil
	}
	if (x.latest == nil || x.body == nil) && x.keyHeader == "" && x.settings.prepare == nil && x.tokens == nil && x.call.Download == nil {
		return x.req, nil
	}
	req := x.req.Clone(x.req.Context())
	if req.Body = x.body; req.Header == nil {
		req.Header = http.Header{}
	}
	if x.keyHeader != "" {
		req.Header.Set(x.keyHeader, x.history.Key)
	}
	if kept, validator := x.kept(); kept > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", kept))
		req.Header.Set("If-Range", validator)
	}
	if x.tokens != nil {
		if err := x.sign(req); err != nil {
			return nil, err
		}
	}
	if x.settings.prepare != nil && !wire.LeftOrigin(x.req) {
		return req, x.settings.prepare(req)
	}
	return req, nil
}

// settle tells the gate and the observers how an attempt went, and returns the next step.
func (x *exchange) settle(a *wire.Attempt, permit *admit.Permit) retry.Step {
	h := &x.history
	if x.tokens != nil {
		x.judgeToken(&a.Result)
	}
	finding := permit.Done(&a.Result, h.Outcome(&a.Result))
	step := h.Next(&a.Result, &finding, permit.Number())
	if x.observers != nil {
		x.observers.Settled(&watch.Outcome{Result: &a.Result, Scope: x.scope.Name, Finding: finding, SoFar: h.Effect()})
	}
	if a.Response != nil && x.tokens == nil { // or else the caller needs the token, to find its echoes
		a.Response.Request = x.req
	}
	switch {
	case step.Move == retry.Again && !x.rewind():
		return h.GiveUp(&a.Result, &finding)
	case step.Move == retry.HandOver && a.Response != nil && x.call.Receive != nil:
		before, _ := x.kept()
		unfinished := x.sender.Receive(a.Response, x.call.Receive) || x.call.Download != nil && x.call.Download.Unfinished()
		if unfinished && a.Effect == wire.Answered && h.Harmless && x.req.Context().Err() == nil && x.rewind() {
			after, _ := x.kept()
			return h.BrokeOff(before, after)
		}
	}
	return step
}

func (x *exchange) kept() (bytes int64, validator string) {
	if x.call.Download == nil {
		return 0, ""
	}
	return x.call.Download.Kept()
}

// rewind gets the request's body for another attempt, if it can.
func (x *exchange) rewind() bool {
	body := x.req.Body
	if body != nil && body != http.NoBody {
		if x.req.GetBody == nil {
			return false
		}
		var err error
		if body, err = x.req.GetBody(); err != nil {
			return false
		}
	}
	closeBody(x.body)
	x.body = body
	return true
}

func closeBody(body io.ReadCloser) {
	if body != nil {
		body.Close()
	}
}
