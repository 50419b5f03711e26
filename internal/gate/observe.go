package gate

import (
	"cmp"
	"math"
	"time"

	"github.com/heed/heed/internal/gate/learn"
	"github.com/heed/heed/internal/gate/quota"
	"github.com/heed/heed/verdict"
)

// An Outcome is how an admitted request went.
type Outcome struct {
	// Verdict is nil when the request was not sent after all, or was abandoned.
	Verdict *verdict.Verdict
	// Unsent reports that the server cannot have counted it.
	Unsent bool
	Source string
	// Bare marks a 503 with no hint or a closed connection, which is an outage or nginx's way of refusing.
	Bare bool
	// Faulty marks a 5xx, whatever its verdict.
	Faulty bool
	// Forbidden marks a 403 that gives no reason, and WasForbidden a request that has had one before.
	Forbidden, WasForbidden bool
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

// wait is what the reply asks of every request, or zero.
func (o *Outcome) wait() time.Duration {
	if v := o.Verdict; v.HasWait && !v.Alone {
		return min(v.Wait, longest)
	}
	return 0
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
	// Aside says that the server's wait holds the others too, so that Wait is only heed's choice.
	Aside bool
	// Outage reports that the request is a job's, and that those are being sent one probe at a time.
	Outage bool
	// Episode reports that this refusal began a new wait.
	Episode bool
	// Stuck reports a limit that never reopens.
	Stuck bool
	// Alert and Recovered are each reported once for a spell of errors or of being stuck.
	Alert, Recovered bool
	// Wait is how long such a request is now held for.
	Wait time.Duration
	// Pace is the learned or configured limit in requests a second, or zero.
	Pace float64
}

// An observation is one outcome on its way through the gate.
type observation struct {
	Finding
	*Outcome
	claim
	t    *Ticket
	now  Instant
	news quota.News
	// counted reports that the endpoint's meter counted the request, and current
	// that it left since that meter's last pause, so it can tell whether that is over.
	counted, current bool
}

// Observe learns from the outcome of the request that t admitted.
func (s *State) Observe(t *Ticket, o *Outcome, now Instant) Finding {
	now = s.tick(now)
	x := observation{Outcome: o, t: t, now: now}
	if x.endpoint = &s.Common; t.endpoint != 0 {
		x.endpoint = find(s.Endpoints, t.endpoint)
	}
	if x.counted = t.born == s.Born && x.endpoint != nil && t.sent >= x.endpoint.Born; !x.counted {
		x.endpoint = s.endpoint(t.route)
	}
	x.current = !x.counted || t.episode == x.endpoint.Episode
	if t.born != s.Born {
		x.t = &Ticket{job: t.job, member: t.member, sent: now, route: t.route, cost: t.cost}
	}
	if !t.Slot {
		s.Release(t)
	}
	v := o.Verdict
	x.Passed = o.FirstFailure > 0 && s.Accepted > o.FirstFailure
	x.Alone = x.Passed && o.Failures > 0
	forbidden := o.Forbidden && s.mayBeLimit(&x)
	accepted := v != nil && v.Kind != verdict.ServerError && (v.Kind != verdict.Limited || v.Alone) && !forbidden
	if x.counted {
		x.endpoint.Ramp.settle(t, accepted, accepted && len(v.Quotas) > 0, now)
	}
	s.observeQuotas(&x)
	s.Limits.settle(x.t, o)

	switch {
	case v == nil:
		x.cancel(!o.Unsent)
		s.abandonProbe(t)
	case accepted:
		s.accept(&x)
	case forbidden:
		s.forbid(&x)
	case v.Kind == verdict.Limited:
		s.recover(x.t, false) // a refusal is a sign of life
		s.refuse(&x)
		x.checkStuck()
	default:
		s.fail(&x)
	}

	c := s.claim(t.route)
	until := max(s.Pause.Until, c.endpoint.Pause.Until, c.endpoint.Doubt)
	if c.partition != nil {
		until = max(until, c.partition.Pause.Until)
	}
	if h := s.outage(t.route); h != nil && t.job {
		x.Outage, until = true, max(until, h.NextProbe)
	}
	x.Wait, x.Pace = max(x.Wait, until-now), s.pace(c.endpoint, now)
	return x.Finding
}

// cancel tells the learner that the request brought no news of the limit.
func (x *observation) cancel(spent bool) {
	if x.counted {
		x.endpoint.Learner.Cancel(x.t.mark, spent)
	}
}

// observeQuotas settles the request's charge, and corrects the quotas that the reply reports.
func (s *State) observeQuotas(x *observation) {
	t, v := x.t, x.Verdict
	id, perModel := t.partition, false
	if v != nil && len(v.Quotas)+len(s.Partitions) > 0 {
		id, perModel = s.place(t, v, x.now)
	}
	if charged := find(s.Partitions, t.partition); charged != nil {
		charged.Quotas.Settle(t.charge, t.sent, v, x.Unsent || v != nil && v.Kind == verdict.Limited || id != t.partition, x.now)
	}
	if x.partition = find(s.Partitions, id); v == nil || len(v.Quotas) == 0 {
		return
	}
	reply := quota.Reply{Verdict: v, Source: x.Source, Cost: t.cost, Sent: t.sent, Others: s.inFlight(), LastSend: s.LastSend}
	if t.Slot {
		reply.Others = max(reply.Others-1, 0)
	}
	if id == t.partition {
		reply.Charge = t.charge
	}
	p := s.meter(&s.Partitions, id, x.now)
	p.Name, p.PerModel, x.partition = v.Partition, perModel, p
	x.news = p.Quotas.Read(&reply, x.now)
	p.Pause.extend(Pause{Until: x.news.Closed, Basis: BasisQuota, Source: x.Source})
	if v.Kind == verdict.OK && x.current && x.now-t.sent > slowReply && x.endpoint.Learner.Rate() == 0 && p.Quotas.Rate() > 0 {
		x.endpoint.Ramp.open() // the server has said how much fits, and doubling would take long
	}
}

func (s *State) accept(x *observation) {
	t, e := x.t, x.endpoint
	s.Accepted = max(s.Accepted, t.number)
	s.Latency = cmp.Or(s.Latency, x.now-t.sent)
	s.Latency += (x.now - t.sent - s.Latency) / 8
	s.noteAccepted(t.sent)
	x.Recovered = s.recover(t, !x.Faulty)
	if x.Refusals == 0 {
		e.Luck.add(false)
	}
	if x.counted {
		if e.Learner.Accept(t.mark, x.Refusals+x.Failures > 0, x.now); !x.Forbidden {
			e.Forbidding.succeed(x)
		}
		// A slow success may come back after further refusals. Those before it left are over all the same.
		e.Served = min(e.Served, int(min(e.Episode-t.episode, math.MaxInt32)))
		if e.Stuck && e.Served <= maxServed {
			e.Stuck, x.Recovered = false, true
		}
	}
	// Any reply can hold the next request. Where that comes from a quota, its partition has it in hand.
	if v := x.Verdict; x.wait() > 0 && (!v.FromQuota || len(v.Quotas) == 0) {
		s.Pause.extend(announced(x.Outcome, x.now))
		e.Ramp.restart()
	}
	s.weighAccepted(x)
}

// refuse pauses the narrowest meter that the refusal is known to concern.
func (s *State) refuse(x *observation) {
	t, v, wait := x.t, x.Verdict, x.wait()
	x.Limited = true
	s.noteRefused(t.sent, v, x.now)
	if p := x.partition; p != nil && (x.news.Explained || wait > 0 && (v.Partition != "" || p.PerModel && len(v.Quotas) > 0)) {
		x.cancel(false)
		x.Episode = t.sent >= p.Pause.Until || p.Pause.Basis == BasisQuota && t.episode == x.endpoint.Episode
		if wait == 0 {
			p.Pause.extend(Pause{Until: x.now + max(firstBackoff, v.MinBackoff), Basis: BasisBackoff})
			return
		}
		if p.Pause.extend(announced(x.Outcome, x.now)); x.Episode {
			x.endpoint.Episode++
			x.endpoint.Served++
		}
		return
	}
	if s.refusedAlone(x) {
		return
	}

	s.weighRefused(x)
	e, read := x.endpoint, learn.Reading{}
	if x.counted {
		named := len(v.Quotas) > 0 && !v.HasWait || v.MinBackoff > 0
		// The more different requests have been refused, the more must get through to blame one: at a limit's edge, one or two do.
		again := s.again(x) && float64(s.Accepted)-float64(e.Fresh) >= min(2*(e.Luck.Refused-3), 8)
		read = e.Learner.Refuse(t.mark, learn.Refusal{Wait: wait, Rounding: v.Rounding, Named: named, Again: again}, x.now)
	}
	switch {
	case wait == 0 && read.Chance:
		x.waitAlone()
		return
	case wait == 0 && (x.current || read.Backoff > 0):
		e.backOff(max(read.Backoff, v.MinBackoff), x.now)
		x.Own = t.job // another request looks next, in case this one is at fault
	case wait == 0:
	case e.Longest == 0 || wait > 2*e.Longest+time.Second:
		s.Pause.extend(announced(x.Outcome, x.now)) // nothing has shown whom a wait like this concerns
	default:
		e.Pause.extend(announced(x.Outcome, x.now))
	}
	if wait > 0 && s.again(x) && e.Learner.Rate() == 0 {
		x.stepAside()
	}
	e.Longest = max(e.Longest, min(wait, time.Hour))
	if x.Episode = x.current; x.current { // one episode is one step, however many requests it refused
		width := e.Ramp
		if e.beginEpisode(t, x.now); read.Chance {
			width.Before, width.Step = e.Ramp.Before, e.Ramp.Step // in case those that followed it are refused too
			e.Ramp = width
		}
		if wait > 0 {
			e.Served++
			e.breakStep(wait, x.now)
		}
	}
}

// again reports that the request has been refused before, and that others have got through since.
func (s *State) again(x *observation) bool { return x.Refusals > 0 && s.Accepted > x.LastFailure }

// stepAside has a job's request that may be at fault wait longer than it was told, so that the others get a clear run.
func (x *observation) stepAside() {
	if wait := x.wait(); x.t.job {
		x.Own, x.Aside, x.Wait = true, true, wait+min(4*wait, 5*time.Second)
	}
}

// waitAlone has a refused request back off, and no other. While chance explains its refusals, the next try is as good soon as late.
func (x *observation) waitAlone() {
	doublings := min(x.Refusals, 8)
	if x.endpoint.Luck.common(x.Refusals) {
		doublings = min(doublings, 1)
	}
	x.Own, x.Wait = true, max(min(firstBackoff<<doublings, maxBackoff), x.Verdict.MinBackoff)
}

// checkStuck finds a limit that never reopens. Short waits can pass by the dozen before a slow success comes back, so none may be in flight.
func (x *observation) checkStuck() {
	if e := x.endpoint; x.wait() > 0 && e.Served > maxServed && !e.Luck.common(e.Served) && e.Learner.Idle() {
		x.Alert, x.Stuck, e.Stuck = !e.Stuck, true, true
	}
}

// refusedAlone deals with a request that keeps being refused while no other
// is. That says nothing of the pace, and once chance is ruled out it holds nobody else.
func (s *State) refusedAlone(x *observation) bool {
	e := x.endpoint
	if x.Refusals == 0 {
		e.Fresh = max(e.Fresh, x.t.number)
		e.Luck.add(true)
	}
	// Near a job's end every request may have been refused before, so a learned limit takes more to rule out.
	sure := s.Accepted >= e.Fresh+30
	if x.Refusals < 2 || !sure && (s.Accepted < e.Fresh+8 || e.Learner.Rate() > 0) {
		return false
	}
	x.cancel(false)
	e.Learner.Disown()
	switch wait := x.wait(); {
	case wait == 0:
		x.waitAlone()
	case x.Refusals > 2 && sure && !e.Luck.explains(x.Refusals) && !e.Learner.Relents(): // it can come round to a real limit's edge each time
		x.Own, x.Wait = true, wait
	default:
		s.Pause.extend(announced(x.Outcome, x.now))
		x.stepAside()
	}
	return true
}

// fail handles a server error or a missing reply.
func (s *State) fail(x *observation) {
	t, e, wait := x.t, x.endpoint, x.wait()
	if wait > 0 {
		s.Pause.extend(announced(x.Outcome, x.now))
	}
	if x.Bare && (e.Bare || e.Learner.Rate() > 0) {
		// Where this is how the limit speaks, bad luck can meet it several times.
		// A request is at fault only if all went well for the others since it last failed.
		x.Alone = x.Failures >= 2 && s.Accepted > x.LastFailure && e.By <= x.LastFailure
	}
	// A request that goes on failing while others succeed says nothing about the scope.
	if x.Alone || !x.counted || !x.Bare && !x.Verdict.HasWait || s.Accepted == 0 {
		x.cancel(!x.Unsent && !x.Bare)
	} else {
		s.doubt(x)
	}
	if x.Episode = x.Episode || x.current && wait > 0 && !x.Alone; x.Episode {
		e.beginEpisode(t, x.now)
	}
	if x.Alone || x.Limited {
		s.abandonProbe(t)
		return
	}
	s.countFailure(x)
}

// doubt shows the learner a reply that may be a limit's, and reports whether it seems to be chance.
func (s *State) doubt(x *observation) (chance bool) {
	e, wait := x.endpoint, x.wait()
	read := e.Learner.Refuse(x.t.mark, learn.Refusal{Wait: wait, Rounding: x.Verdict.Rounding, Doubtful: true, Uncertain: x.Uncertain}, x.now)
	if x.Bare && !read.Limit && s.Health.down() { // it may be an outage, which ends at any time
		soon := (x.now - s.Health.Since) / 4
		if read.Fits && x.t.job {
			soon *= 6
		}
		read.Backoff = min(read.Backoff, max(soon, firstBackoff))
	}
	switch e.Bare = read.Limit || e.Bare && x.Bare; {
	case read.Limit:
		x.Limited = true
		e.backOff(read.Backoff, x.now)
		s.weighRefused(x)
	case read.Chance && e.Bare: // where the limit speaks like this, it uses up none of the request's errors
		x.Limited = true
		x.waitAlone()
	case read.Backoff > 0:
		e.Doubted, e.Doubt = x.now, x.now+read.Backoff
	}
	x.Episode = x.current && (read.Backoff > 0 || wait > 0)
	return read.Chance
}

// pace is the tightest of the learned and configured limits, in requests a second.
func (s *State) pace(e *meter, now Instant) float64 {
	pace := e.Learner.Rate()
	for i := range s.Limits.Rates {
		if r := &s.Limits.Rates[i]; !r.Weighted && now < r.Wanted && (pace == 0 || r.perSecond() < pace) {
			pace = r.perSecond()
		}
	}
	return pace
}

const (
	// firstBackoff, doubled up to maxBackoff, passes a minute at the eighth refusal.
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// Refuse pauses a scope that is only ever paused and never paced, such as a
// proxy's. It reports whether the refusal began a new wait.
func (s *State) Refuse(o *Outcome, now Instant) (episode bool) {
	now = s.tick(now)
	episode = now >= s.Pause.Until
	switch last := &s.Common.Longest; {
	case o.Verdict.HasWait && o.Verdict.Wait > 0:
		s.Pause.extend(announced(o, now))
	case episode:
		if now-s.Pause.Until > max(*last, time.Second) {
			*last = 0
		}
		*last = clamp(2**last, firstBackoff, maxBackoff)
		s.Pause = Pause{Until: now + *last, Basis: BasisBackoff}
	}
	s.LastSend = now
	return episode
}
