package heed

import (
	"net/http"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/written"
)

// When one heed transport sends through another, the outer one does the
// retrying and the inner one makes a single attempt, so attempts do not multiply.

type attemptKey struct{}

// Value lets a transport underneath find the attempt that it is part of.
func (a *attempt) Value(key any) any {
	if key == (attemptKey{}) {
		return a
	}
	return a.Context.Value(key)
}

// stack looks for an outer transport. The call's hooks, workers and report are that one's business.
func (x *exchange) stack() {
	outer, ok := x.req.Context().Value(attemptKey{}).(*attempt)
	if !ok || !outer.sending.Load() {
		return
	}
	x.outer, x.waiter.watcher = outer, outer.x.waiter.watcher
	call := outer.x.call
	x.call = &Call{Job: call.Job, Batch: call.Batch, MaxWait: call.MaxWait, Deadline: call.Deadline, Stop: call.Stop, Cost: call.Cost}
	if outer.timer != nil {
		outer.timer.Stop() // a wait in here is not the server being slow
	}
}

// admittedAlready reports that the outer transport has been through this very
// gate, where asking again would count the request twice.
func (x *exchange) admittedAlready() bool {
	if x.outer == nil {
		return false
	}
	outer := x.outer.x.scope
	return outer.name == x.scope.name && outer.hub.store == x.scope.hub.store
}

// passThrough sends the request as it is, and leaves this transport's limits and hooks with the outer one.
func (x *exchange) passThrough() (*http.Response, error) {
	if r := &x.asking.request; r.Limits.Concurrency > 0 || len(r.Limits.Rates) > 0 {
		x.tell(x.scope, changeFunc(func(state *gate.State, now gate.Instant) {
			state.Declare(r.Limits, r.Member.ID, now)
		}))
	}
	x.outer.hooks = append(x.outer.hooks, x.settings.hooks...)
	x.outer.restartTimer()
	out, err := x.outgoing(x.req.Body)
	if err != nil {
		closeBody(x.req.Body)
		return nil, err
	}
	return written.RoundTrip(x.transport.baseFor(x.proxy), out)
}
