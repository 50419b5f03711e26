package heed

import (
	"errors"
	"net/http"

	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/replica"
	"github.com/heed/heed/internal/wire"
)

// When one heed transport sends through another, the outer one does the
// retrying and the inner one makes a single attempt, so attempts do not multiply.

// stack looks for an outer transport. The call's hooks, workers and report are that one's business.
func (x *exchange) stack() {
	if x.outer = wire.Outer(x.req.Context()); x.outer == nil {
		return
	}
	call := x.outer.Owner.(*terms).call
	x.call = &Call{Job: call.Job, Batch: call.Batch, MaxWait: call.MaxWait, Deadline: call.Deadline, Stop: call.Stop, Cost: call.Cost, Patient: call.Patient}
	x.outer.StopTimer() // a wait in here is not the server being slow
}

// admittedAlready reports that the outer transport has been through this very
// gate, where asking again would count the request twice.
func (x *exchange) admittedAlready() bool {
	if x.outer == nil {
		return false
	}
	outer := x.outer.Owner.(*terms).scope
	return outer.Name == x.scope.Name && outer.Link.Store == x.scope.Link.Store
}

// passThrough sends the request as it is, and leaves this transport's limits and hooks with the outer one.
func (x *exchange) passThrough() (*http.Response, error) {
	if c := &x.claim; c.Limits.Concurrency > 0 || len(c.Limits.Rates) > 0 {
		declare := replica.ChangeFunc(func(state *gate.State, now gate.Instant) { state.Declare(c.Limits, c.Member.ID, now) })
		_ = x.scope.Update(x.req.Context(), declare, &c.Member) // the next admission reports a broken store
	}
	x.outer.AddHooks(x.settings.hooks)
	x.outer.RestartTimer()
	req, err := x.outgoing()
	if err != nil {
		return nil, err
	}
	x.body = nil
	return aswritten.RoundTrip(x.sender.Base, req)
}

// heldBack reports an error by which a heed transport says that it did not send a request.
func heldBack(err error) bool {
	return errors.Is(err, ErrStopped) || errors.As(err, new(*DeferredError)) || errors.As(err, new(*ReviewError)) || errors.As(err, new(*CostError))
}

// isHopeless reports an error that only the transport can know would come again. It corrects a's effect.
func (x *exchange) isHopeless(a *wire.Attempt) (hopeless bool) {
	if a.Err != nil && heldBack(a.Err) {
		a.Effect = wire.Unsent
		return true
	}
	if a.UnknownHost() { // a misspelt name, unless it has worked before
		x.scope.View(func(state *gate.State) { hopeless = state.Accepted == 0 })
	}
	return hopeless
}
