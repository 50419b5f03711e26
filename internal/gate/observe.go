package gate

import (
	"math"
	"time"

	"github.com/heed/heed/verdict"
)

// An Outcome is how an admitted request went.
type Outcome struct {
	// Verdict is nil when the request was not sent after all, or was abandoned.
	Verdict *verdict.Verdict
	// Unsent reports that the server cannot have counted it.
	Unsent bool
	Source string
	// Bare marks a 503 with no hint, which is an outage or nginx's way of refusing.
	Bare bool
	// Uncertain marks a write whose outcome is unknown.
	Uncertain bool
	// Failures counts the same request's earlier errors, and FirstFailure is
	// the number of the ticket that met the first or, failing that, its first refusal.
	Failures     int
	FirstFailure uint64
	LastFailure  uint64
	// Refusals counts the same request's earlier refusals.
	Refusals int
}

// A Finding is what the gate made of an outcome.
type Finding struct {
	// Limited reports a refusal, which a bare 503 can be learned to be.
	Limited bool
	// Alone reports that later requests have succeeded since this one first failed.
	Alone bool
	// Passed is the same for a request that has been refused.
	Passed bool
	// Own reports a refusal that holds nobody else: the request itself must sit out Wait.
	Own bool
	// Outage reports that the scope is sending one probe at a time.
	Outage bool
	// Episode reports that this refusal began a new wait.
	Episode bool
	// Stuck reports a limit that never reopens.
	Stuck bool
	// Alert and Recovered are each reported once for a spell of errors or of being stuck.
	Alert, Recovered bool
	// Wait is how long the request's lane is now closed for.
	Wait time.Duration
	// Pace is the learned or configured limit in requests a second, or zero.
	Pace float64
}

// Observe learns from the outcome of the request that t admitted.
func (s *State) Observe(t *Ticket, o *Outcome, now Instant) (f Finding) {
	now = s.tick(now)
	if t.born != s.Born {
		t = &Ticket{member: t.member, sent: now, route: t.route, cost: t.cost, Slot: t.Slot, episode: s.Backoff.Episode}
	}
	if !t.Slot {
		s.Release(t)
	}
	current := t.episode == s.Backoff.Episode // sent since the last pause, so it can tell whether that is over
	if current && t.number > s.Ramp.From {
		s.Backoff.Steps = 0 // the request that went first after the pause has not been refused
	}
	v := o.Verdict
	accepted := v != nil && v.Kind != verdict.ServerError && (v.Kind != verdict.Limited || v.Alone)
	s.Ramp.settle(t, accepted)
	l, explained := s.observeLane(t, o, now)
	s.Limits.settle(t, o)
	f.Passed = o.FirstFailure > 0 && s.Accepted > o.FirstFailure
	f.Alone = f.Passed && o.Failures > 0

	switch {
	case v == nil:
		s.uncount(t, o)
		s.Health.abandon(t)
	case accepted:
		s.accept(&f, t, o, now)
	case v.Kind == verdict.Limited:
		f.Recovered = s.Health.succeed(t) // a refusal is a sign of life
		s.refuse(&f, t, o, l, explained, current, now)
	default:
		s.fail(&f, t, o, current, now)
	}

	f.Outage = s.Health.down()
	f.Wait = max(s.Pause.Until-now, 0)
	if l != nil {
		f.Wait = max(f.Wait, l.Pause.Until-now)
	}
	if f.Outage {
		f.Wait = max(f.Wait, s.Health.NextProbe-now)
	}
	f.Pace = s.pace(now)
	return f
}

func (s *State) accept(f *Finding, t *Ticket, o *Outcome, now Instant) {
	s.Accepted = max(s.Accepted, t.number)
	if s.Latency == 0 {
		s.Latency = now - t.sent
	}
	s.Latency += (now - t.sent - s.Latency) / 8
	s.noteAccepted(t.sent)
	f.Recovered = s.Health.succeed(t)
	// A slow success may come back after further refusals. Those before it left are over all the same.
	stuck, since := s.Backoff.stuck(), int(min(s.Backoff.Episode-t.episode, math.MaxInt32))
	s.Backoff.Steps, s.Backoff.Served = min(s.Backoff.Steps, since), min(s.Backoff.Served, since)
	f.Recovered = f.Recovered || stuck && !s.Backoff.stuck()
	// Any reply can hold the next request. Where that comes from a quota, the lane has it in hand.
	if v := o.Verdict; v.HasWait && v.Wait > 0 && !v.Alone && (!v.FromQuota || len(v.Quotas) == 0) {
		s.Pause.extend(announced(o, now))
		s.Ramp.restart()
	}
}

// refuse pauses the scope, or only the lane if its own quota explains the refusal.
func (s *State) refuse(f *Finding, t *Ticket, o *Outcome, l *lane, explained, current bool, now Instant) {
	v := o.Verdict
	f.Limited = true
	hinted := v.HasWait && v.Wait > 0
	pause := &s.Pause
	if l != nil && l.ID != 0 && hinted && (explained || v.Partition != "" || l.PerModel && len(v.Quotas) > 0) {
		pause, explained = &l.Pause, true
		current = t.sent >= l.Pause.Until
	}
	if explained {
		s.Pacer.discount(t)
	} else {
		s.Pacer.refuse(t, v, false, now)
	}
	if hinted {
		pause.extend(announced(o, now))
	}
	s.noteRefused(t.sent, v, now)
	if !current {
		return // one episode is one step, however many requests it refused
	}

	f.Episode = true
	if hinted {
		s.Backoff.Served++
		f.Stuck, f.Alert = s.Backoff.stuck(), s.Backoff.Served == maxServed+1
	} else {
		wait := s.Backoff.step(max(v.MinBackoff, s.Pacer.firstBackoff(v, now)), s.Pacer.secondBackoff(now))
		pause.extend(Pause{Until: now + wait, Basis: BasisBackoff, Source: o.Source})
	}
	if pause == &s.Pause {
		s.beginEpisode(t, now)
	}
}

func (s *State) beginEpisode(t *Ticket, now Instant) {
	s.Backoff.Episode, s.Backoff.By = s.Backoff.Episode+1, t.number
	s.Ramp.restart()
	s.Ramp.Step = clamp(4*(now-t.sent), minRampStep, maxRampStep)
}

// fail handles a server error or a missing reply.
func (s *State) fail(f *Finding, t *Ticket, o *Outcome, current bool, now Instant) {
	v := o.Verdict
	if v.HasWait && v.Wait > 0 && !v.Alone {
		s.Pause.extend(announced(o, now))
	}
	if o.Bare && s.Pacer.Refuses503 {
		// Where 503 is how the limit speaks, bad luck can meet it several times.
		// A request is at fault only if all went well for the others since it last failed.
		f.Alone = o.Failures >= 2 && s.Accepted > o.LastFailure && s.Backoff.By <= o.LastFailure
	}
	// A request that goes on failing while others succeed says nothing about the scope.
	if f.Alone {
		s.uncount(t, o)
		s.Health.abandon(t)
		return
	}
	maybeLimit := (o.Bare || v.HasWait) && s.Accepted > 0 && !s.Pacer.Noise.confirmed(now)
	if maybeLimit {
		s.Pacer.refuse(t, v, true, now)
		f.Limited = s.Pacer.Refuses503 && s.Pacer.plausible(now)
	} else {
		s.uncount(t, o)
	}
	if current && (maybeLimit || v.HasWait) {
		f.Episode = true
		if o.Bare {
			// Until it is known to be a limit, the wait grows gently, so as not to miss the end of an outage by much.
			wait := max(probeGap(s.Pacer.shutFor(now)), firstBackoff)
			if f.Limited {
				wait = s.Backoff.step(s.Pacer.firstBackoff(v, now), s.Pacer.secondBackoff(now))
			}
			s.Pause.extend(Pause{Until: now + wait, Basis: BasisBackoff, Source: o.Source})
		}
		s.beginEpisode(t, now)
	}
	if f.Limited {
		s.Health.abandon(t)
		return
	}
	wasDown := s.Health.down()
	f.Alert = s.Health.fail(t, o, now)
	if s.Health.down() && !wasDown {
		s.beginEpisode(t, now)
	}
	if m := s.member(t.member); m != nil && t.Probe && o.Uncertain {
		m.Uncertain++
	}
}

// uncount takes a request that failed out of the pacer's count, unless it got far enough for a limiter to count it.
func (s *State) uncount(t *Ticket, o *Outcome) {
	if o.Unsent || o.Bare {
		s.Pacer.discount(t)
	}
}

// pace is the tightest of the learned and configured limits, in requests a second.
func (s *State) pace(now Instant) float64 {
	pace := s.Pacer.rate()
	for i := range s.Limits.Rates {
		if r := &s.Limits.Rates[i]; !r.Weighted && now < r.Wanted && (pace == 0 || r.perSecond() < pace) {
			pace = r.perSecond()
		}
	}
	return pace
}
