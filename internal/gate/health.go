package gate

import (
	"slices"
	"time"
)

const (
	// outageAfter is how many different requests must fail with no success between.
	outageAfter = 3
	// alertAfter is how long they must go on failing to be worth an alert.
	alertAfter = 5 * time.Second

	minProbeGap = 100 * time.Millisecond
	maxProbeGap = 30 * time.Second
	// probeLease is how long an unanswered probe holds back the next.
	probeLease = 30 * time.Second
	// A probe that is safe to repeat gets a head start on the others. Among those, new
	// requests and failed ones take turns, since either kind may be the only one to succeed.
	turnHandicap  = 25 * time.Millisecond
	writeHandicap = 250 * time.Millisecond
	maxUncertain  = 3

	// The retry budget: a burst, a steady allowance, and a share of the successes.
	retryBurst      = 20
	retryPerSecond  = 10
	retryPerSuccess = 0.2
)

// health tracks server errors: the retry budget, and outages.
type health struct {
	Failing int     // different requests that have failed with no later one succeeding
	From    uint64  // the number of the first
	Since   Instant // and its time
	Alerted bool

	NextProbe Instant
	ProbeOut  Instant // when the probe in flight left

	Debt   float64 // retries drawn from the budget
	DebtAt Instant
}

func (h *health) down() bool { return h.Failing >= outageAfter }

// A brokenEndpoint is one whose writes are being lost. Each is dear, so it has
// an outage of its own, even while the rest of the scope is well.
type brokenEndpoint struct {
	Key uint64
	health
}

// broken returns the health of route's endpoint if that is down.
func (s *State) broken(route Route) *health {
	for i := range s.Broken {
		if b := &s.Broken[i]; b.Key == route.Endpoint && b.down() {
			return &b.health
		}
	}
	return nil
}

// outage returns the health of the scope or endpoint that is down, or nil.
func (s *State) outage(route Route) *health {
	if s.Health.down() {
		return &s.Health
	}
	return s.broken(route)
}

func (s *State) checkHealth(h *hearing, m *member, e *meter) {
	if h.Job {
		h.guess(e.Doubt, BasisBackoff)
	} else {
		h.guess(min(e.Doubt, e.Doubted+time.Second), BasisBackoff)
	}
	down := s.outage(h.Route)
	if down == nil || !h.Job {
		if h.Retry {
			h.guess(s.Health.DebtAt+seconds((s.Health.Debt+1-retryBurst)/retryPerSecond), BasisBudget)
		}
		return
	}
	if h.Outage = max(h.now-down.Since, 1); h.Basis == BasisBackoff {
		h.Basis = BasisOutage
	}
	next := max(down.NextProbe, e.Doubt)
	switch {
	case !h.Repeatable:
		if m.Uncertain >= maxUncertain && m.Outage == down.Since {
			if h.now-down.NextProbe < coldAfter {
				h.Stop = UncertainProbes
				return
			}
			m.Uncertain = 0
		}
		next += writeHandicap
	case h.Retry == (s.Admitted%2 == 0):
		next += turnHandicap
	}
	h.fact(Pause{Until: next, Basis: BasisOutage})
	if down.ProbeOut != 0 && h.now-down.ProbeOut < probeLease {
		h.await(longest, BasisOutage, false)
	}
}

// spendHealth counts a request that leaves, and reports whether it is a probe.
func (s *State) spendHealth(r *Request, now Instant) bool {
	if down := s.outage(r.Route); down != nil && r.Job {
		down.ProbeOut = now
		return true
	}
	if h := &s.Health; r.Retry {
		h.Debt, h.DebtAt = min(max(h.Debt-(now-h.DebtAt).Seconds()*retryPerSecond, 0)+1, retryBurst), now
	}
	return false
}

// recover is told of a sign of life. It reports whether that ends a spell that
// raised an alert, which takes a request that was served: a gateway can refuse for a server that is down.
func (s *State) recover(t *Ticket, served bool) (recovered bool) {
	s.abandonProbe(t)
	if len(s.Broken) > 0 {
		s.Broken = slices.DeleteFunc(s.Broken, func(b brokenEndpoint) bool { return b.Key == t.route.Endpoint && t.number >= b.From })
	}
	return s.Health.succeed(t, served)
}

func (s *State) countFailure(x *observation) {
	t := x.t
	s.abandonProbe(t)
	if m, down := s.member(t.member), s.outage(t.route); m != nil && down != nil && t.Probe && x.Uncertain {
		if m.Outage != down.Since {
			m.Outage, m.Uncertain = down.Since, 0
		}
		m.Uncertain++
	}
	wasDown, broken := s.Health.down(), s.broken(t.route) != nil
	if x.Uncertain && !wasDown {
		i := slices.IndexFunc(s.Broken, func(b brokenEndpoint) bool { return b.Key == t.route.Endpoint })
		if i < 0 {
			s.Broken = append(s.Broken[max(len(s.Broken)+1-maxTallies, 0):], brokenEndpoint{Key: t.route.Endpoint})
			i = len(s.Broken) - 1
		}
		if s.Broken[i].fail(t, x.Outcome, x.now); broken && s.Accepted > s.Broken[i].From {
			return // the rest of the scope has been seen to be well
		}
	}
	if x.Alert = s.Health.fail(t, x.Outcome, x.now); s.Health.down() && !wasDown && t.job {
		x.endpoint.beginEpisode(t, x.now)
	}
}

// abandonProbe lets the next probe go.
func (s *State) abandonProbe(t *Ticket) {
	if !t.Probe {
		return
	}
	if s.Health.ProbeOut == t.sent {
		s.Health.ProbeOut = 0
	}
	if b := s.broken(t.route); b != nil {
		b.ProbeOut = 0
	}
}

// restHealth forgets failures that nobody has followed up.
func (s *State) restHealth(idle time.Duration) {
	if s.Health.ProbeOut = 0; idle > coldAfter && !s.Health.Alerted || idle > time.Hour {
		s.Health, s.Broken = health{}, nil
	}
}

// succeed reports whether it ends a spell that raised an alert.
func (h *health) succeed(t *Ticket, served bool) (recovered bool) {
	h.Debt = max(h.Debt-retryPerSuccess, 0)
	if h.Failing == 0 && !h.Alerted || t.number < h.From {
		return false // a slow reply from before the trouble shows nothing
	}
	recovered = h.Alerted && served
	*h = health{Debt: h.Debt, DebtAt: h.DebtAt, Alerted: h.Alerted && !served}
	return recovered
}

// fail reports whether it is time to raise the alert.
func (h *health) fail(t *Ticket, o *Outcome, now Instant) (alert bool) {
	if h.Failing == 0 {
		h.From, h.Since = t.number, now
	}
	if o.Failures == 0 || o.FirstFailure < h.From || h.Failing == 0 {
		h.Failing++
	}
	if !h.down() {
		return false
	}
	h.NextProbe = now + max(probeGap(now-h.Since), minProbeGap)
	alert = !h.Alerted && now-h.Since >= alertAfter
	h.Alerted = h.Alerted || alert
	return alert
}

// probeGap is a fifth of the outage so far, so as to miss its end by no more. In a long one it grows to a third.
func probeGap(down time.Duration) time.Duration {
	return min(max(down/5, (down-6*time.Second)/3), maxProbeGap)
}
