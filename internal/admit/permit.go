package admit

import (
	"container/list"
	"context"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/replica"
	"github.com/heed/heed/internal/watch"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/verdict"
)

// A Permit is leave to send one attempt. It owns the gate's ticket, a worker and
// a concurrency slot, and ends with Return, or with Done and then Release.
type Permit struct {
	ctx      context.Context
	scope    *Scope
	claim    *Claim
	observer watch.Observer
	pools    int // how many it has a worker of
	behind   int // how many were waiting after it

	// Its place while it waits. The scope's lock guards these.
	line   *line
	place  *list.Element
	joined time.Time
	wake   chan struct{}
	awake  bool

	peeking   bool        // it only asks whether the scope is open
	unweighed atomic.Bool // its cost has not been compared with the quotas yet

	// The changes below write these on the way to the store, perhaps after the call has gone.
	ticket   gate.Ticket
	decision gate.Decision
	outcome  gate.Outcome
	finding  gate.Finding
}

// Number is the attempt's place among those that the scope has admitted.
func (p *Permit) Number() uint64 { return p.ticket.Number() }

// Spare reports that the attempt's connection should not be kept.
func (p *Permit) Spare() bool { return p.ticket.Spare() }

// Stale reports whether a pause has begun in the given time since the permit was handed out.
func (p *Permit) Stale(age time.Duration) bool {
	const noticeable = 2 * time.Millisecond
	var paused bool
	return age > noticeable && (!p.tell(replica.ChangeFunc(func(state *gate.State, now gate.Instant) { paused = state.Paused(&p.ticket, now) })) || paused)
}

// Return gives the permit back unused.
func (p *Permit) Return() {
	p.tell((*withdrawing)(p))
	p.freeWorker()
}

// calmAfter is how many successes in a row must have met no limit, pace or line before the
// next need not wait for the store. Nobody is waiting to hear of it, and the gate would find nothing in it.
const calmAfter = 16

// Done tells the gate how the attempt went, and returns what the gate made of that.
func (p *Permit) Done(r *wire.Result, o gate.Outcome) gate.Finding {
	if proxy := p.claim.Proxy; proxy != nil && r.ByProxy && (r.Verdict.Kind == verdict.Limited || r.Verdict.HasWait) {
		refusal := gate.Outcome{Verdict: &r.Verdict, Source: r.Source}
		_ = proxy.Update(p.ctx, replica.ChangeFunc(func(state *gate.State, now gate.Instant) { state.Refuse(&refusal, now) }), nil) // see tell
	}
	s, v := p.scope, o.Verdict
	p.outcome = o
	plain := v != nil && v.Kind == verdict.OK && !v.HasWait && len(v.Quotas) == 0 && !p.ticket.Slot && !s.queued.Load()
	if plain && s.calm.Load() >= calmAfter && s.PutOff((*observing)(p), &p.claim.Member) {
		return gate.Finding{}
	}
	var finding gate.Finding
	if p.tell((*observing)(p)) {
		finding = p.finding
	}
	if plain && finding == (gate.Finding{}) {
		s.calm.Store(min(s.calm.Load()+1, calmAfter))
	} else {
		s.calm.Store(0)
	}
	return finding
}

// Release gives back the slot and the worker, once the reply has been read.
func (p *Permit) Release() {
	if p.ticket.Slot {
		p.tell((*releasing)(p))
	}
	p.freeWorker()
}

// tell applies a change, and reports whether what it writes may be read. If the
// store is broken, the change counts in this process and the next admission says so.
func (p *Permit) tell(c replica.Change) bool {
	err := p.scope.Update(p.ctx, c, &p.claim.Member)
	p.scope.nudge()
	return err == nil || p.ctx.Err() == nil
}

// What a permit does to its scope's state.
type (
	asking      Permit
	withdrawing Permit
	observing   Permit
	releasing   Permit
)

func (p *asking) Apply(state *gate.State, peers int, now gate.Instant) int {
	if p.peeking {
		p.decision, p.finding.Outage = state.Peek(p.claim.Route, now)
		return 0
	}
	p.claim.Peers = peers
	if p.decision = state.Admit(&p.claim.Request, &p.ticket, now); p.decision.Go() {
		return 1
	}
	return 0
}

func (p *withdrawing) Apply(state *gate.State, _ int, now gate.Instant) int {
	if !p.decision.Go() {
		return 0
	}
	ticket := p.ticket
	ticket.Slot = false
	state.Observe(&ticket, &gate.Outcome{Unsent: true}, now)
	return -1
}

func (p *observing) Apply(state *gate.State, _ int, now gate.Instant) int {
	if p.finding = state.Observe(&p.ticket, &p.outcome, now); p.ticket.Slot {
		return 0
	}
	return -1
}

func (p *releasing) Apply(state *gate.State, _ int, _ gate.Instant) int {
	state.Release(&p.ticket)
	return -1
}
