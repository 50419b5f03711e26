package admit

import (
	"context"
	"math"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/watch"
)

// recheck is how often a long wait looks at the store, to notice a hold
// being lifted and to put back a pause that the store has lost.
const recheck = time.Second

// maxBudgetWait is how long the retry budget holds a call that someone is waiting for. Such calls
// go on arriving while a host is down, so their line would grow for as long as that lasted.
const maxBudgetWait = 2 * time.Second

// Acquire returns once the claim may leave. The error is a [*Denial], [ErrStopped], ctx's, the observer's or the store's.
func (s *Scope) Acquire(ctx context.Context, c *Claim, o watch.Observer) (*Permit, error) {
	p := &Permit{ctx: ctx, scope: s, claim: c, observer: o}
	if err := p.waitAlone(); err != nil {
		return nil, err
	}
	if c.Proxy == nil {
		return p, p.await()
	}
	for ; ; p.Return() {
		if err := c.Proxy.Await(ctx, c, o); err != nil {
			return nil, err
		}
		if err := p.await(); err != nil {
			return nil, err
		}
		// The proxy may have been paused during the wait for the scope.
		if d, _, err := c.Proxy.Peek(ctx, c); err == nil && d.Go() {
			return p, nil
		}
	}
}

// Await returns once no pause, hold or spent quota is in the claim's way. It takes no turn.
func (s *Scope) Await(ctx context.Context, c *Claim, o watch.Observer) error {
	return (&Permit{ctx: ctx, scope: s, claim: c, observer: o, peeking: true}).await()
}

// Peek reports what Await would wait for, and whether the scope is in an outage.
func (s *Scope) Peek(ctx context.Context, c *Claim) (_ gate.Decision, outage bool, _ error) {
	p := &Permit{claim: c, peeking: true}
	if err := s.Update(ctx, (*asking)(p), nil); err != nil {
		return gate.Decision{}, false, err
	}
	return p.decision, p.finding.Outage, nil
}

func (p *Permit) waitAlone() error {
	if p.claim.Own == nil || p.claim.Own.Wait <= 0 {
		return nil
	}
	d, now := *p.claim.Own, time.Now()
	if d.Guess {
		d.Wait = min(d.Wait, p.claim.patience()/4*3)
	}
	w := watch.Wait{Decision: d, Scope: p.scope.Name, Until: now.Add(d.Wait), Own: true, News: true}
	if p.claim.Own = nil; !p.claim.allow(d, now, now) {
		return p.deny(w)
	}
	return p.sleep(w, d.Wait)
}

// await asks the gate each time the call is at the head of its line, until the gate says yes.
func (p *Permit) await() error {
	s := p.scope
	p.unweighed.Store(!p.peeking && p.claim.Cost.Stated)
	s.join(p, false)
	defer s.leave(p, false, false)

	for atOnce := true; ; atOnce = false {
		if err := p.awaitTurn(); err != nil {
			return err
		}
		err := p.ask(p.claim.patience())
		if err == nil && p.decision.Guess && p.decision.Wait > p.timeForGuesses(time.Now()) {
			err = p.ask(noPatience)
		}
		if err != nil {
			return err
		}
		d := p.decision
		if d.Go() {
			s.leave(p, true, atOnce)
			return nil
		}
		if p.line == nil {
			s.join(p, true)
		}
		now := time.Now()
		w := watch.Wait{Decision: d, Scope: s.Name, Until: now.Add(d.Wait)}
		if d.Stop != 0 || !p.claim.allow(d, s.standing(p).moved, now) {
			w.Until = w.Until.Add(max(d.Return-d.Wait, 0))
			return p.deny(w)
		}
		length := min(d.Wait, recheck)
		if w.News = s.turnBack(p, w, now); !s.standing(p).awake {
			length = 0 // it goes back to waiting for its turn
		}
		if err := p.sleep(w, length); err != nil {
			return err
		}
	}
}

// awaitTurn sleeps until the call is at the head of its line.
func (p *Permit) awaitTurn() error {
	s, c := p.scope, p.claim
	for p.behind = 0; p.line != nil; {
		at, now := s.standing(p), time.Now()
		length := min(c.untilDeadline(now), p.timeForGuesses(now))
		switch {
		case at.strays:
			s.leave(p, false, false)
			s.join(p, false)
			continue
		case at.awake:
			p.behind = at.behind
			return nil
		case c.overdue(now) && (c.Job || !at.last.Guess):
			return p.deny(at.last)
		case length <= 0, !c.Fits(at.last.Until, now):
			return nil // it asks out of turn, to go or to be told a time of its own
		case !c.Job && c.Retry && at.last.Basis == gate.BasisBudget && now.Sub(p.joined) >= maxBudgetWait:
			c.Retry = false // which takes it out of this line
			continue
		}
		if !at.last.Until.IsZero() && p.unweighed.Swap(false) {
			// One that can never fit should not have to reach the head of its line to hear so.
			if state, now := s.Copy(); state != nil {
				if d := state.Admit(&c.Request, new(gate.Ticket), now); d.Stop == gate.TooCostly {
					return p.deny(watch.Wait{Decision: d})
				}
			}
		}
		if !c.Job && c.Retry {
			length = min(length, maxBudgetWait)
		}
		if err := p.sleep(at.last, length); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bounds) untilDeadline(now time.Time) time.Duration {
	if b.Deadline.IsZero() {
		return math.MaxInt64
	}
	return b.Deadline.Sub(now)
}

// timeForGuesses is how much longer heed's own guesses may hold the call. After that it goes, and
// the server decides. A job has no such time: at its deadline, all the work that is left is deferred.
func (p *Permit) timeForGuesses(now time.Time) time.Duration {
	if p.claim.Job || p.claim.Deadline.IsZero() {
		return math.MaxInt64
	}
	left := p.claim.untilDeadline(now)
	end, cutsOff := p.ctx.Deadline()
	if !cutsOff {
		return left
	}
	// The request itself needs time, but gets no more than half of what the facts have left it.
	from, needed := now, time.Second
	if p.line != nil {
		from = p.scope.standing(p).free
	}
	p.scope.View(func(state *gate.State) { needed += 2 * state.Latency })
	return min(left, end.Sub(now)-min(needed, end.Sub(from)/2))
}

// ask puts the claim to the gate. A worker is taken first, so that nothing comes between a yes and sending.
func (p *Permit) ask(patience time.Duration) error {
	c := p.claim
	if p.peeking {
		if err := c.interrupted(p.ctx); err != nil {
			return err
		}
		return p.scope.Update(p.ctx, (*asking)(p), nil)
	}
	if err := p.takeWorker(); err != nil {
		return err
	}
	c.Patience, c.Behind = patience, p.behind
	err := p.scope.Update(p.ctx, (*asking)(p), &c.Member)
	if err != nil {
		p.Return()
	} else if !p.decision.Go() {
		p.freeWorker()
	}
	return err
}

// sleep tells the observer of w, and returns after d or when woken, or with an error if the call is interrupted.
func (p *Permit) sleep(w watch.Wait, d time.Duration) error {
	if w.Longest = p.claim.Longest; w.Basis != "" {
		if err := p.observer.Waiting(w); err != nil {
			return err
		}
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-p.wake:
	case <-p.claim.Stop:
	case <-p.ctx.Done():
	}
	return p.claim.interrupted(p.ctx)
}

func (p *Permit) deny(w watch.Wait) error {
	now := time.Now()
	if w.Scope, w.Wait = p.scope.Name, max(w.Until.Sub(now), 0); w.Soft {
		w.Wait = max(w.Wait, recheck) // nobody knows when; this is soon enough to ask again
	}
	w.Until = now.Add(w.Wait)
	return (*Denial)(&w)
}
