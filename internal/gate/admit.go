package gate

import (
	"strings"
	"time"

	"github.com/heed/heed/internal/gate/learn"
	"github.com/heed/heed/internal/gate/quota"
)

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

// A Cost is a request's weight in tokens or points.
type Cost = quota.Cost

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
	// Priority is 1 to go ahead of a backlog, -1 to give way, or 0.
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

// A hearing gathers the waits that hold one request, and keeps the one to
// report: the longest fact, or else the longest guess, or else the first poll.
type hearing struct {
	Decision
	*Request
	now  Instant
	poll time.Duration // how often to look for the effect of a reply that another process may receive
}

func (s *State) hear(r *Request, now Instant) hearing {
	h := hearing{Request: r, now: now, poll: 5 * time.Millisecond}
	if s.Latency != 0 {
		h.poll = clamp(s.Latency/8, 2*time.Millisecond, 50*time.Millisecond)
	}
	return h
}

func (h *hearing) fact(p Pause) {
	if wait := p.Until - h.now; wait > 0 && (h.Soft || h.Guess || wait > h.Wait) {
		h.Wait, h.Soft, h.Guess, h.Basis, h.Source, h.Conflict = wait, false, false, p.Basis, p.Source, p.Conflict
	}
}

// affords reports whether the request can spare a wait for a guess. If not it goes, and the server decides.
func (h *hearing) affords(wait time.Duration) bool {
	return h.Patience == 0 || wait <= h.Patience || h.Job && wait <= time.Second
}

func (h *hearing) guess(until Instant, basis string) {
	if wait := until - h.now; wait > 0 && h.affords(wait) && (h.Wait == 0 || h.Soft || h.Guess && wait > h.Wait) {
		h.Wait, h.Soft, h.Guess, h.Basis, h.Source = wait, false, true, basis, ""
	}
}

// await asks the request to look again in a while, or when a reply comes.
func (h *hearing) await(most time.Duration, basis string, guess bool) {
	if wait := max(min(most, h.poll), time.Millisecond); h.Wait == 0 && (!guess || h.affords(wait)) {
		h.Wait, h.Soft, h.Guess, h.Basis = wait, true, guess, basis
	}
}

// A Ticket is an admitted request. It goes back to [State.Observe] exactly once.
type Ticket struct {
	// Probe marks a request sent to find out whether an outage is over.
	Probe bool
	// Slot marks a request that holds a concurrency slot until [State.Release].
	Slot bool

	job    bool
	born   Instant
	member uint64
	number uint64
	sent   Instant
	route  Route
	cost   Cost
	price  float64

	endpoint, partition uint64 // the meters that counted it
	episode             uint64
	mark                learn.Mark
	charge              quota.Charge
}

// Number is the request's place among those that the scope has admitted.
func (t *Ticket) Number() uint64 { return t.number }

// Spare reports that the request's connection should not be kept, since it may be one too many.
func (t *Ticket) Spare() bool { return t.mark.Spare }

// Admit decides whether r may leave now. If so it counts r as sent and fills in t.
func (s *State) Admit(r *Request, t *Ticket, now Instant) Decision {
	now = s.tick(now)
	m := s.attend(&r.Member, now)
	s.rest(now)
	s.Limits.declare(r.Limits, m.ID, now)
	c, h := s.claim(r.Route), s.hear(r, now)
	price := c.price(r.Cost)

	s.checkClosed(&h, c)
	s.Limits.check(&h, price, s.inFlight())
	s.checkHealth(&h, m, c.endpoint)
	if h.Stop != 0 {
		return h.Decision
	}
	at, full := c.endpoint.Learner.Check(s.inFlight(), now)
	if h.guess(at, BasisPace); full {
		h.await(longest, BasisPace, true)
	}
	s.checkUnplaced(&h, c.partition)
	c.endpoint.Ramp.check(&h, s.Latency)
	if h.Wait > 0 {
		m.Waiting, m.Due = r.Behind+1, now+h.Wait
		s.Limits.want(r.Limits, m.Due)
		s.wait(&h, c)
		return h.Decision
	}
	if s.takeTurn(&h, c); h.Wait > 0 {
		return h.Decision
	}

	s.Admitted, s.LastSend = s.Admitted+1, now
	m.InFlight, m.Waiting = m.InFlight+1, r.Behind
	*t = Ticket{job: r.Job, born: s.Born, member: m.ID, number: s.Admitted, sent: now, route: r.Route, cost: r.Cost, price: price}
	t.Slot = s.Limits.spend(r.Peers, price, now)
	t.Probe = s.spendHealth(r, now)
	s.spend(c, t, r.Peers, now)
	return h.Decision
}

func (c claim) price(cost Cost) float64 {
	if c.partition == nil {
		return max(cost.Input+cost.Output, 1)
	}
	return c.partition.Quotas.Price(cost)
}

func (s *State) spend(c claim, t *Ticket, peers int, now Instant) {
	if id, known := s.Routes.find(t.route); !known && c.partition == nil {
		c.partition = s.meter(&s.Partitions, id, now)
	}
	if p := c.partition; p != nil {
		p.Sent, t.partition, t.charge = now, p.ID, p.Quotas.Spend(t.cost, now)
	}
	e, test := c.endpoint, false
	if t.mark, test = e.Learner.Send(float64(max(peers, 1)), now); test {
		e.Ramp.restart()
	}
	e.Ramp.spend(t, now)
	e.Sent, t.endpoint, t.episode = now, e.ID, e.Episode
}

// Peek reports the pause, hold or spent quota that is in the way of a request, without counting it.
func (s *State) Peek(route Route, now Instant) (d Decision, outage bool) {
	h := s.hear(&Request{Route: route}, s.tick(now))
	if s.checkClosed(&h, s.claim(route)); !h.Soft && !h.Guess {
		d = h.Decision
	}
	return d, s.Health.down()
}

// Paused reports whether a pause or hold has come into force since t was admitted.
func (s *State) Paused(t *Ticket, now Instant) bool {
	now = s.tick(now)
	c := s.claim(t.route)
	// A quota that has been spent meanwhile had counted t.
	return now < max(s.Pause.Until, s.Hold, c.endpoint.Pause.Until) ||
		c.partition != nil && now < c.partition.Pause.Until && c.partition.Pause.Basis != BasisQuota
}

// checkClosed applies what others impose: servers' waits and quotas, and a hold.
func (s *State) checkClosed(h *hearing, c claim) {
	h.fact(Pause{Until: s.Hold, Basis: BasisHold})
	h.fact(s.Pause)
	h.fact(c.endpoint.Pause)
	if c.partition != nil {
		h.fact(c.partition.Pause)
		s.checkQuotas(h, &c.partition.Quotas)
	}
	if h.Wait > 0 && h.Stop == 0 && c.endpoint.Stuck {
		h.Stop = NeverReopens
	}
}

func (s *State) checkQuotas(h *hearing, set *quota.Set) {
	demand := quota.Demand{Cost: h.Cost, Job: h.Job, Queued: h.Behind > 0, Patience: clamp(2*s.Latency, time.Second, 10*time.Second)}
	for i := range set.Quotas {
		q := &set.Quotas[i]
		if q.Never(h.Cost) {
			h.Stop, h.Basis, h.Limit = TooCostly, strings.TrimSpace(q.Name+" "+BasisQuota), q.Limit
			return
		}
		switch o := set.Opens(i, &demand, h.now); {
		case o.At <= h.now:
		case o.Awaited:
			h.await(o.At-h.now, BasisQuota, o.Guess)
		case o.Guess:
			h.guess(o.At, BasisQuota)
		default:
			h.fact(Pause{Until: o.At, Basis: BasisQuota, Source: q.Source})
		}
	}
}

// rest starts afresh after a spell with no demand, in which limits have had time to recover.
func (s *State) rest(now Instant) {
	idle := now - max(s.LastSend, s.Pause.Until, s.Common.Pause.Until)
	for i := range s.Members {
		idle = min(idle, now-s.Members[i].Due)
	}
	if s.LastSend == 0 || idle < time.Second || s.inFlight() > 0 {
		return
	}
	s.restHealth(idle)
	for m := range s.meters {
		m.Quotas.Rest()
		if m.Learner.Rest(idle); idle > coldAfter {
			m.Ramp.cool()
			m.Forbidding.Meant = false
		}
	}
	if idle > coldAfter {
		s.Deferred = 0
	}
}
