package gate

import "time"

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

func (h *health) check(d *Decision, r *Request, m *member, admitted uint64, now Instant) {
	if !h.down() {
		m.Uncertain = 0
		if r.Retry {
			d.until(h.DebtAt+seconds((h.Debt+1-retryBurst)/retryPerSecond), now, BasisBudget, "")
		}
		return
	}
	d.Outage = max(now-h.Since, 1)
	if d.Basis == BasisBackoff {
		d.Basis = BasisOutage
	}
	next := h.NextProbe
	switch {
	case !r.Repeatable:
		if m.Uncertain >= maxUncertain {
			if now-h.NextProbe < coldAfter {
				d.Stop = UncertainProbes
				return
			}
			m.Uncertain = 0
		}
		next += writeHandicap
	case r.Retry == (admitted%2 == 0):
		next += turnHandicap
	}
	d.until(next, now, BasisOutage, "")
	if h.ProbeOut != 0 && now-h.ProbeOut < probeLease {
		d.poll(20*time.Millisecond, BasisOutage)
	}
}

// spend counts a request that leaves, and reports whether it is a probe.
func (h *health) spend(r *Request, now Instant) bool {
	if h.down() {
		h.ProbeOut = now
		return true
	}
	if r.Retry {
		h.Debt = max(h.Debt-(now-h.DebtAt).Seconds()*retryPerSecond, 0) + 1
		h.DebtAt = now
	}
	return false
}

// succeed reports whether it ends a spell that raised an alert.
func (h *health) succeed(t *Ticket) (recovered bool) {
	h.Debt = max(h.Debt-retryPerSuccess, 0)
	if h.Failing == 0 || t.number < h.From {
		return false // a slow reply from before the trouble shows nothing
	}
	recovered = h.Alerted
	*h = health{Debt: h.Debt, DebtAt: h.DebtAt}
	return recovered
}

// fail reports whether it is time to raise the alert.
func (h *health) fail(t *Ticket, o *Outcome, now Instant) (alert bool) {
	h.abandon(t)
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

// abandon lets the next probe go.
func (h *health) abandon(t *Ticket) {
	if t.Probe {
		h.ProbeOut = 0
	}
}

// rest forgets failures that nobody has followed up.
func (h *health) rest(idle time.Duration) {
	h.ProbeOut = 0
	if idle > coldAfter && !h.Alerted || idle > time.Hour {
		*h = health{}
	}
}
