package gate

import (
	"math"
	"time"

	"github.com/heed/heed/verdict"
)

const (
	// halfLife is the idle time over which a learned limit comes to be trusted half as much.
	halfLife = 12 * time.Hour
	// maxFutile cycles in a row show that refusals do not depend on the pace.
	maxFutile = 6
	// noiseSpell is how long 503s then count as plain errors.
	noiseSpell = time.Minute
)

// A pacer cuts traffic into cycles for [learn], and keeps to the estimate.
type pacer struct {
	estimate

	// The cycle in progress.
	Number   uint64
	Began    Instant // zero until its first request
	Sent     float64
	Rested   bool
	Trial    bool
	Marks    [2]mark // where its tail may start
	Refused  Instant // when its first refused request left; zero while it runs
	ShutTill Instant
	Hinted   bool
	Doubtful bool // it was ended by 503s, which may have been an outage

	// The one before, which goes on if this one is refused from the start.
	Before  estimate
	Last    cycle
	LastEnd Instant
	Again   bool // Last and Before are valid

	Counts float64 // full counts sent since the last trial
	Log    sendLog
	Next   Instant // the next even slot
	Saved  float64 // requests that may go at once after a rest

	// Refuses503 is set once bare 503s have come and gone as a limit's do.
	Refuses503 bool
	Last503    Instant
	NoiseUntil Instant
}

type mark struct {
	Sent float64
	At   Instant
}

func (p *pacer) rate() float64 {
	switch p.Mode {
	case paced:
		return p.Rate
	case measuring, counted:
		return run{p.Count, p.Period}.rate()
	default:
		return 0
	}
}

func (p *pacer) check(d *Decision, now Instant) {
	if p.Refused != 0 {
		return // the pause decides when to look again
	}
	switch {
	case p.Mode == paced && p.Saved < 1:
		d.until(p.Next, now, BasisPace, "")
	case p.Mode == counted:
		period := p.period()
		p.Log.expire(now - p.Period - margin(p.Period))
		if at := p.Log.frees(p.Log.Total + 1 - p.Count); at != 0 {
			d.until(at+period+margin(period), now, BasisPace, "")
		}
	}
}

// period is half the estimate in a trial. That is refused at once if the
// estimate is right, and costs no time, since the scope was waiting anyway.
func (p *pacer) period() time.Duration {
	if p.Sent >= p.Count && p.Counts+1 >= p.trialEvery() || p.Trial {
		return p.Period / 2
	}
	return p.Period
}

// spend counts a request that leaves. It reports whether the request goes
// beyond what is known to fit, so that others should wait to see how it does.
func (p *pacer) spend(t *Ticket, peers int, now Instant) (feeler bool) {
	switch {
	case p.Refused != 0:
		p.reopen(now)
	case p.Mode == counted && p.Sent >= p.Count:
		feeler = p.nextCount(now)
	case p.Mode == measuring && p.Sent == p.Count:
		feeler = true
	case p.Mode == measuring && p.Sent > 2*p.Count+8 && now-p.Began > 2*p.Period:
		p.estimate = estimate{} // the limit has gone, or there never was one
	}
	if p.Began == 0 {
		p.begin(now)
		p.Rested = true
	}
	p.Sent++
	t.cycle = p.Number

	switch p.Mode {
	case paced:
		p.keepPace(float64(peers), now)
	case measuring, counted:
		p.Log.expire(now - p.Period - margin(p.Period))
		p.Log.add(float64(peers), p.Period, now)
	}
	return feeler
}

func (p *pacer) begin(now Instant) {
	p.Number++
	p.Began, p.Sent, p.Marks = now, 0, [2]mark{{At: now}, {At: now}}
	p.Refused, p.ShutTill = 0, 0
	p.Rested, p.Trial, p.Hinted, p.Doubtful = false, false, false, false
}

func (p *pacer) keepPace(share float64, now Instant) {
	speed := p.speed(p.Sent)
	if speed > 1000*p.Rate {
		p.estimate, p.Refuses503 = estimate{}, false
		return
	}
	if p.Sent-p.Marks[1].Sent >= max(2*p.Sprint.N, 20) {
		p.Marks = [2]mark{p.Marks[1], {p.Sent, now}}
	}
	gap := seconds(share / speed)
	if now < p.Next {
		p.Saved -= share
		return
	}
	// Catch up on slots that were missed while the workers were busy, as far as the burst allows.
	p.Next = max(p.Next, now-min(max(lateness, scale(gap, p.Sprint.N/4)), scale(gap, p.Sprint.N-1))) + gap
}

// nextCount starts a cycle without a refusal, once a whole count has been sent.
func (p *pacer) nextCount(now Instant) (feeler bool) {
	if p.Trial {
		p.Period, p.Short, p.Agreed, p.Trial = p.Period/2, 0, 0, false
	}
	trial := p.period() < p.Period && now-p.Began < p.Period
	p.Before, p.Last, p.LastEnd, p.Again = p.estimate, cycle{run: run{p.Sent, now - p.Began}}, now, true
	p.begin(now)
	if p.Counts++; trial {
		p.Counts, p.Trial = 0, true
	}
	return trial || p.Agreed == 0
}

// refuse ends the run. doubtful marks a 503.
func (p *pacer) refuse(t *Ticket, v *verdict.Verdict, doubtful bool, now Instant) {
	p.discount(t)
	if t.cycle != p.Number {
		return
	}
	if p.Refused == 0 {
		p.Refused, p.Doubtful = t.sent, doubtful
		if doubtful && p.Sent >= 1 {
			// Once may be an outage. Twice, with successes between, is how a limit behaves.
			p.Refuses503 = p.Refuses503 || p.Last503 != 0 && now-p.Last503 < 5*time.Minute
		}
	}
	if doubtful {
		p.Last503 = now
	}
	p.Refused = min(p.Refused, t.sent)
	p.ShutTill = max(p.ShutTill, t.sent)
	if v.HasWait && v.Wait > 0 {
		p.Hinted = true
		p.ShutTill = max(p.ShutTill, t.sent+shutFor(v.Wait))
	}
}

// shutFor is the least that an announced wait can mean, since whole seconds are rounded up.
func shutFor(wait time.Duration) time.Duration {
	if wait%time.Second == 0 {
		wait -= time.Second
	}
	return min(wait, longest)
}

// discount takes a request that was not accepted out of the count.
func (p *pacer) discount(t *Ticket) {
	if t.cycle == p.Number && p.Sent > 0 {
		p.Sent--
	}
	p.Log.amend(t.sent, -1)
}

// reopen learns from the cycle that a refusal ended, and starts the next.
func (p *pacer) reopen(now Instant) {
	c := cycle{
		run: run{p.Sent, p.Refused - p.Began}, Gap: now - p.Refused, Shut: p.ShutTill - p.Refused,
		Hinted: p.Hinted, Rested: p.Rested, Trial: p.Trial, Pace: p.speed(p.Sent),
		Tail: run{p.Sent - p.Marks[0].Sent, p.Refused - p.Marks[0].At},
	}
	if p.Sent < 1 && p.Again {
		// Nothing got through, so the cycle before is not over.
		c, p.estimate = p.Last, p.Before
		c.Gap, c.Shut, c.Hinted = now-p.LastEnd, p.ShutTill-p.LastEnd, p.Hinted
	}
	p.Before, p.Last, p.LastEnd, p.Again = p.estimate, c, now-c.Gap, true

	switch {
	case p.Doubtful && !p.Refuses503:
		if p.Mode == unlimited {
			p.Sprint = c.run
		}
	case p.Doubtful && p.Mode == unlimited && p.Sprint.N > 0:
		p.estimate = estimate{Mode: paced, Rate: c.N / c.length().Seconds(), Sprint: p.Sprint}
		p.estimate = learn(p.estimate, c)
	case p.Doubtful && !p.Before.plausible(c.Shut):
		// An outage, which says nothing about the limit.
	default:
		p.estimate = learn(p.estimate, c)
	}
	if p.Futile >= maxFutile || p.Mode == paced && !(p.Rate > 0) {
		p.estimate, p.Refuses503, p.Last503 = estimate{}, false, 0
		p.NoiseUntil = now + noiseSpell
	}
	if p.Mode == counted && p.Before.Mode != counted {
		p.Log = sendLog{} // the server has just said that there is room
	}
	p.begin(now)
	p.Next, p.Saved, p.Counts = now, 0, 0
}

// shutFor is how long the scope has been refused without a success.
func (p *pacer) shutFor(now Instant) time.Duration {
	switch {
	case p.Refused == 0:
		return 0
	case p.Sent < 1 && p.Again:
		return now - p.LastEnd
	default:
		return now - p.Refused
	}
}

// plausible reports whether the limit could account for the refusals so far.
func (p *pacer) plausible(now Instant) bool {
	if p.Sent < 1 && p.Again {
		return p.Before.plausible(p.shutFor(now))
	}
	return p.estimate.plausible(p.shutFor(now))
}

func (e estimate) plausible(shut time.Duration) bool {
	return shut < max(3*time.Second, 2*e.Period) || e.Mode == paced && shut.Seconds()*e.Rate < 4 || e.Mode == unlimited
}

// firstBackoff is the wait after a first refusal with no hint.
func (p *pacer) firstBackoff() time.Duration {
	e := &p.estimate
	if p.Sent < 1 && p.Again {
		e = &p.Before
	}
	switch {
	case e.Mode == paced && e.Sample.N > 0:
		return clamp(seconds(1.5/e.Rate), 5*time.Millisecond, maxBackoff)
	case e.Mode == measuring && p.Sent > e.Count/2:
		return clamp(e.Short-(p.Refused-p.Began), firstBackoff, maxBackoff)
	case e.Mode == counted && (p.Trial || p.Sent > 0):
		return clamp(e.Period+margin(e.Period)-(p.Refused-p.LastEnd+p.Last.T), e.Period/25, 10*maxBackoff)
	case e.Mode == counted:
		return e.Period / 25
	default:
		return firstBackoff
	}
}

// rest ages the estimate, and lets the next run start with the burst that the limiter has saved.
func (p *pacer) rest(idle time.Duration, now Instant) {
	if p.Began == 0 || p.Mode == paced && idle.Seconds()*p.Rate < 4 || p.Mode != paced && idle < max(p.Period, 5*time.Second) {
		return
	}
	if p.Refused != 0 {
		p.reopen(now - idle)
	}
	aged := math.Exp2(float64(idle) / float64(halfLife))
	switch {
	case idle > memory:
		*p = pacer{Number: p.Number}
	case p.Mode == paced:
		p.Rate *= aged
		p.Saved = min(idle.Seconds()*p.Rate, 0.75*p.Sprint.N) - 1
	case p.Mode == counted && aged > 1.1:
		p.Mode = measuring
	}
	p.Began, p.Sent, p.Again, p.Trial, p.Next = 0, 0, false, false, now
}
