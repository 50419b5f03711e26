package gate

import "time"

// The bases of the waits that the gate works out itself.
const (
	BasisBackoff     = "backoff"
	BasisOutage      = "outage"
	BasisBudget      = "retry budget"
	BasisQuota       = "quota"
	BasisRate        = "configured rate"
	BasisConcurrency = "concurrency"
	BasisPace        = "learned pace"
	BasisRamp        = "ramp"
	BasisTurn        = "turn"
	BasisHold        = "paused by hand"
)

// A Request is what the gate needs to know about one attempt.
type Request struct {
	Member     Identity
	Route      Route
	Cost       Cost
	Limits     Limits
	Repeatable bool
	// Job marks work that nobody is waiting for. Only that sits out an outage,
	// stops after uncertain probes and opens a cold scope slowly.
	Job bool
	// Priority above zero goes ahead of a backlog, and below zero gives way.
	Priority int
	Retry    bool // it has met an error before
	// Patience is the longest wait that it can take. Zero means any.
	Patience time.Duration
	Behind   int // how many more the member has waiting
	// Peers is how many processes are going on without each other because the
	// store is down. Each then takes only its share. Zero means that it is up.
	Peers int
}

// A Decision is the gate's answer to a request.
type Decision struct {
	// Wait is zero when the request may leave.
	Wait time.Duration
	// Soft marks a wait that a reply, or another member's turn, may end sooner.
	// Wait is then only when to ask again.
	Soft bool
	// Guess marks a wait that rests on heed's own estimate. It has been fitted
	// to the request's Patience, and is no reason to defer the call.
	Guess bool
	// Return, unless it is zero, is when to tell a deferred call to come back:
	// no sooner than Wait, and spaced from other such calls at the scope's pace.
	Return time.Duration
	Basis  string
	// Source is who asked for the wait, as the transport named it, or empty for heed.
	Source   string
	Conflict bool
	// Outage is how long the scope has been down, or zero.
	Outage time.Duration

	// Stop, if set, says that waiting will not help. Limit goes with TooCostly.
	Stop  Stop
	Limit float64
}

// A Stop is a reason not to go on.
type Stop int

// The reasons.
const (
	_ Stop = iota
	NeverReopens
	UncertainProbes
	TooCostly // Basis names the quota
)

// Go reports whether the request may leave now.
func (d *Decision) Go() bool { return d.Wait <= 0 && d.Stop == 0 }

// until keeps the longest of the firm waits put to it.
func (d *Decision) until(t, now Instant, basis, source string) {
	if t > now && (d.Soft || t-now > d.Wait) {
		d.Wait, d.Soft, d.Basis, d.Source, d.Conflict = t-now, false, basis, source, false
	}
}

// poll records a soft wait, unless there is a wait already.
func (d *Decision) poll(after time.Duration, basis string) {
	if d.Wait <= 0 {
		d.Wait, d.Soft, d.Basis = max(after, time.Millisecond), true, basis
	}
}

// A Ticket is an admitted request. It goes back to [State.Observe] exactly once.
type Ticket struct {
	// Probe marks a request sent to find out whether an outage is over.
	Probe bool
	// Slot marks a request that holds a concurrency slot until [State.Release].
	Slot bool

	born    Instant
	member  uint64
	number  uint64
	sent    Instant
	episode uint64
	cycle   uint64
	route   Route
	cost    Cost
	mark    laneMark
}

// Number is the request's place among those that the scope has admitted.
func (t *Ticket) Number() uint64 { return t.number }

// Admit decides whether r may leave now. If so it counts r as sent and fills in t.
func (s *State) Admit(r *Request, t *Ticket, now Instant) Decision {
	now = s.tick(now)
	m := s.attend(&r.Member, now)
	s.rest(now)
	s.Limits.declare(r.Limits, m.ID, now)
	l := s.find(r.Route)
	cost := l.price(r.Cost)

	d := s.closed(l, cost, r.Behind > 0, now)
	s.Health.check(&d, r, m, s.Admitted, now)
	s.Limits.check(&d, r, cost, s.inFlight(), s.pollTime(), now)
	s.Pacer.check(&d, r.Patience, now)
	if d.Stop != 0 {
		return d
	}
	if d.Wait <= 0 {
		s.checkUnmapped(&d, l, r.Route, now)
		s.Ramp.check(&d, s.Latency, s.pollTime(), now)
	}
	if m.Lane = s.Lane(r.Route); d.Wait > 0 {
		m.Waiting, m.Due, m.Contended = r.Behind+1, now+d.Wait, now+d.Wait
		s.Limits.want(r.Limits, now+d.Wait)
		return d
	}
	if s.checkTurn(&d, m, now); d.Wait > 0 {
		return d
	}

	s.Admitted++
	*t = Ticket{born: s.Born, member: m.ID, number: s.Admitted, sent: now, route: r.Route, cost: cost}
	t.Slot = s.Limits.spend(r, cost, now)
	t.Probe = s.Health.spend(r, now)
	s.spendLane(l, t, now)
	if s.Pacer.spend(t, max(r.Peers, 1), now) {
		s.Ramp.restart()
		s.Ramp.Brief = s.Pacer.confident()
	}
	s.Ramp.spend(t, now)
	t.episode, s.LastSend = s.Backoff.Episode, now
	m.serve(r.Behind, now)
	return d
}

// Peek reports the pause, hold or spent quota that is in the way of a request, without counting it.
func (s *State) Peek(route Route, now Instant) (d Decision, outage bool) {
	now = s.tick(now)
	l := s.find(route)
	if d = s.closed(l, l.price(Cost{}), false, now); d.Soft {
		d = Decision{}
	}
	return d, s.Health.down()
}

// Paused reports whether a pause or hold has come into force since t was admitted.
func (s *State) Paused(t *Ticket, now Instant) bool {
	now = s.tick(now)
	l := s.find(t.route)
	return now < max(s.Pause.Until, s.Hold) || l != nil && now < l.Pause.Until
}

// closed applies the rules that others impose: servers' waits and quotas, and a hold.
func (s *State) closed(l *lane, cost Cost, queued bool, now Instant) (d Decision) {
	d.until(s.Hold, now, BasisHold, "")
	s.Pause.check(&d, now)
	if l != nil {
		l.Pause.check(&d, now)
		l.check(&d, cost, queued, s.pollTime(), s.patience(), now)
	}
	if d.Wait > 0 && s.Backoff.stuck() {
		d.Stop = NeverReopens
	}
	return d
}

// rest starts afresh after a spell with no demand, in which limits have had time to recover.
func (s *State) rest(now Instant) {
	idle := now - max(s.LastSend, s.Pause.Until)
	for i := range s.Members {
		idle = min(idle, now-s.Members[i].Due)
	}
	if s.LastSend == 0 || idle < time.Second || s.inFlight() > 0 {
		return
	}
	s.Pacer.rest(idle, now)
	s.Health.rest(idle)
	if idle > coldAfter {
		s.Ramp.restart()
		s.Backoff.Steps = 0
	}
	for i := range s.Lanes {
		s.Lanes[i].Open = amounts{} // whatever is still counted belonged to a process that died
	}
}

// pollTime is how often to look for the effect of a reply that another process may receive.
func (s *State) pollTime() time.Duration {
	if s.Latency == 0 {
		return 5 * time.Millisecond
	}
	return clamp(s.Latency/8, 2*time.Millisecond, 50*time.Millisecond)
}

// patience is how long to wait for a reply that would settle a question before asking again.
func (s *State) patience() time.Duration { return clamp(2*s.Latency, time.Second, 10*time.Second) }
