package gate

import (
	"cmp"
	"math"
	"time"

	"github.com/heed/heed/verdict"
)

// halfLife is the idle time over which a learned limit comes to be trusted half as much.
const halfLife = 12 * time.Hour

// A pacer cuts traffic into cycles for [learn], and keeps to the estimate.
type pacer struct {
	estimate

	// The cycle in progress.
	Number   uint64
	First    uint64  // less than Number if it has taken in the one before
	Began    Instant // zero until its first request
	Sent     float64
	Rested   bool
	Trial    time.Duration // the shorter period that it is trying, or zero
	Refused  Instant       // when its first refused request left; zero while it runs
	ShutTill Instant
	Hinted   bool
	Doubtful bool // it was ended by 503s, which may have been an outage

	// The one before, which goes on if this one is refused from the start.
	Before   estimate
	Prior    cycle
	PriorEnd Instant
	Again    bool // Prior and Before are valid

	Counts float64 // full counts sent since the last trial
	Log    sendLog
	Next   Instant // the next even slot
	Saved  float64 // requests that may go at once after a rest

	// Refuses503 is set once bare 503s have come and gone as a limit's do.
	Refuses503 bool
	Last503    Instant

	Noise noise
}

func (p *pacer) rate() float64 {
	switch p.Mode {
	case paced:
		return p.Rate
	case counted:
		return run{p.Count, p.Period}.rate()
	default:
		return 0
	}
}

func (p *pacer) check(d *Decision, now Instant) {
	if p.Refused != 0 || p.Noise.suspected(now) {
		return // the pause decides when to look again
	}
	switch {
	case p.Mode == paced && p.Saved < 1:
		d.until(p.Next-together, now, BasisPace, "")
	case p.Mode == counted:
		period := p.period()
		p.Log.expire(now - p.Period - margin(p.Period))
		if at := p.Log.frees(p.Log.Total + 1 - p.Count); at != 0 {
			d.until(at+period+margin(period), now, BasisPace, "")
		}
	}
}

// period is the one that the next request keeps to.
func (p *pacer) period() time.Duration {
	if p.Sent < p.Count {
		return cmp.Or(p.Trial, p.Period)
	}
	if p.Trial != 0 {
		return p.Trial
	}
	if period, every := p.trial(); p.Counts+1 >= every {
		return period
	}
	return p.Period
}

// confident reports that what the pacer is about to send has fitted before.
func (p *pacer) confident() bool {
	return p.Mode == paced && p.Sample.N > 0 || p.Mode == counted && p.Proven && p.Trial == 0
}

// spend counts a request that leaves. It reports whether the request begins a
// cycle, so that others should wait to see how it does.
func (p *pacer) spend(t *Ticket, peers int, now Instant) (first bool) {
	switch {
	case p.Noise.suspected(now):
		p.Began, p.Refused, p.Again = 0, 0, false
		p.Noise.Sent++
		return false
	case p.Noise.Until != 0:
		p.estimate, p.Noise, p.Refuses503, p.Last503 = estimate{}, noise{}, false, 0 // it was no limit
	case p.Refused != 0:
		p.reopen(now)
		first = true
	case p.Mode == counted && p.Sent >= p.Count:
		p.nextCount(now)
		first = true
	}
	if p.Began == 0 {
		p.begin(now)
		p.Rested = true
	}
	if p.Mode == paced {
		p.keepPace(float64(peers), now)
	}
	p.Sent++
	t.cycle = p.Number

	switch p.Mode {
	case counted:
		p.Log.add(float64(peers), p.Period, now)
	case paced:
		// The end of the run is what matters, measured in bursts.
		p.Log.add(1, seconds(logSlots*p.Sprint[0].N/8/p.Rate), now)
		p.Log.thin(logSlots / 4)
	default:
		// The period is not known yet, but it will be about as long as the cycle.
		p.Log.add(1, 4*(now-p.Began), now)
		p.Log.thin(logSlots / 4)
	}
	return first
}

func (p *pacer) begin(now Instant) {
	p.Number++
	p.First = p.Number
	p.Began, p.Sent, p.Refused, p.ShutTill, p.Trial = now, 0, 0, 0, 0
	p.Rested, p.Hinted, p.Doubtful = false, false, false
	if p.Mode != counted {
		p.Log = sendLog{Entries: p.Log.Entries[:0]}
	}
}

func (p *pacer) keepPace(share float64, now Instant) {
	speed := p.speed(p.Sent)
	if speed > 1000*p.Rate {
		p.estimate, p.Refuses503 = estimate{}, false // the limit has gone
		return
	}
	gap := seconds(share / speed)
	if now < p.Next-together {
		p.Saved -= share
		return
	}
	// Catch up on slots that were missed while the workers were busy, as far as the burst allows.
	p.Next = max(p.Next, now-min(max(lateness, scale(gap, p.Sprint[0].N/4)), scale(gap, max(p.Sprint[0].N-1, 0)))) + gap
}

// nextCount starts a cycle without a refusal, once a whole count has been sent.
func (p *pacer) nextCount(now Instant) {
	period := p.period()
	if p.Misses = 0; p.Trial != 0 && !p.Proven {
		p.estimate = estimate{} // twice the count has gone through without a wait, so that refusal was a one-off
	} else if p.Trial != 0 {
		if p.Period, p.Agreed = p.Trial, 0; p.Short >= p.Period {
			p.Short = p.Period / 2 // the limit has risen
		}
		p.Counts = math.Inf(1) // try again at once
		if p.Period < time.Millisecond {
			p.estimate = estimate{}
		}
	}
	p.Before, p.Prior, p.PriorEnd, p.Again = p.estimate, cycle{run: run{p.Sent, now - p.Began}}, now, true
	early := period < p.Period && now-p.Began < p.Period
	p.begin(now)
	if p.Counts++; early && p.Mode == counted {
		p.Counts, p.Trial = 0, period
	}
}

// refuse ends the run. doubtful marks a 503.
func (p *pacer) refuse(t *Ticket, v *verdict.Verdict, doubtful bool, now Instant) {
	if p.Noise.refuse(now); t.cycle == 0 {
		if !p.Noise.suspected(now) && p.Began == 0 {
			p.begin(now) // the limiter is empty, not rested
		}
		return // it was sent unpaced
	}
	if t.cycle+1 == p.First && p.Again && p.Prior.Gap == 0 && p.Refused == 0 {
		// The count that seemed complete was not: the two cycles are one.
		p.First, p.Began, p.Sent, p.Trial, p.Again = t.cycle, p.PriorEnd-p.Prior.T, p.Sent+p.Prior.N, 0, false
	}
	p.discount(t)
	if t.cycle < p.First {
		return
	}
	if p.Refused == 0 {
		p.Refused, p.Doubtful = t.sent, doubtful
		if doubtful && p.Sent >= 1 {
			// Once may be an outage. Twice, with successes between, is how a limit behaves.
			if !p.Refuses503 && p.Last503 != 0 && now-p.Last503 < 5*time.Minute {
				p.Refuses503 = true
				if p.Mode == unlimited && p.Again && p.Prior.windowLike() && p.Sent > p.Prior.N/4 {
					p.estimate = learn(p.estimate, p.Prior)
				}
			}
		}
	}
	if doubtful {
		p.Last503 = now
	}
	p.Refused = min(p.Refused, t.sent)
	p.ShutTill = max(p.ShutTill, t.sent)
	if v.HasWait && v.Wait > 0 {
		p.Hinted = true
		p.ShutTill = max(p.ShutTill, t.sent+shutFor(v))
	}
}

// shutFor is the least that an announced wait can mean.
func shutFor(v *verdict.Verdict) time.Duration { return clamp(v.Wait-v.Rounding, 0, longest) }

// discount takes a request that was not accepted out of the count.
func (p *pacer) discount(t *Ticket) {
	if t.cycle >= p.First && p.Sent > 0 {
		p.Sent--
	}
	p.Log.amend(t.sent, -1)
}

// reopen learns from the cycle that a refusal ended, and starts the next.
func (p *pacer) reopen(now Instant) {
	c := cycle{
		run: run{p.Sent, p.Refused - p.Began}, Gap: now - p.Refused, Shut: p.ShutTill - p.Refused,
		Hinted: p.Hinted, Rested: p.Rested, Trial: p.Trial != 0,
	}
	switch p.Mode {
	case paced:
		c.Pace = p.speed(p.Sent)
		for i, bursts := range [...]float64{1.6, 3, 8} {
			c.Tails[i] = p.Log.tail(bursts*p.Sprint[0].N + 2)
		}
	case unlimited:
		c.Tails = [3]run{p.Log.tail(0.8 * c.N), p.Log.tail(0.5 * c.N)}
	}
	if p.Sent < 1 && p.Again {
		// Nothing got through, so the cycle before is not over.
		c, p.estimate = p.Prior, p.Before
		c.Gap, c.Shut, c.Hinted = now-p.PriorEnd, p.ShutTill-p.PriorEnd, p.Hinted
	}
	p.Before, p.Prior, p.PriorEnd, p.Again = p.estimate, c, now-c.Gap, true

	switch {
	case p.Doubtful && !p.Refuses503:
		if p.Mode == unlimited {
			p.Sprint, p.Loss = c.sprint(), c.Gap
		}
	case p.Doubtful && p.Mode == unlimited && p.Sprint[0].N > 0 && !c.windowLike():
		p.estimate = learn(guess(p.Sprint, c), c)
	case p.Doubtful && !p.Before.plausible(c.Shut):
		p.Interrupted = true // an outage, which says nothing about the limit
	default:
		p.estimate = learn(p.estimate, c)
		p.Interrupted = false
	}
	if p.Sent >= 1 {
		p.Noise.follow(p.rate(), c, now)
	}
	p.begin(now)
	p.Next, p.Saved, p.Counts = now, 0, 0
	if p.Mode == paced && p.Sample.N == 0 && c.Hinted && c.Gap >= time.Second/2 && p.Stride >= fewest {
		p.Saved = opening * p.Stride
	}
}

// shutFor is how long the scope has been refused without a success.
func (p *pacer) shutFor(now Instant) time.Duration {
	switch {
	case p.Refused == 0:
		return 0
	case p.Sent < 1 && p.Again:
		return now - p.PriorEnd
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
	if e.Mode == unlimited || e.Interrupted {
		return shut < max(2*time.Minute, 2*e.Period) // it is the estimate that is in doubt
	}
	return shut < max(3*time.Second, 2*e.Period) || e.Mode == paced && shut.Seconds()*e.Rate < 4
}

// firstBackoff is the wait after a first refusal with no hint.
func (p *pacer) firstBackoff(v *verdict.Verdict, now Instant) time.Duration {
	e := &p.estimate
	if p.Sent < 1 && p.Again {
		e = &p.Before
	}
	switch {
	case p.Noise.suspected(now) && !p.Noise.confirmed(now):
		return min(seconds(0.3/p.Noise.Peak), maxBackoff)
	case p.Noise.suspected(now), v.HasWait && e.Mode == unlimited:
		return firstBackoff / 10 // refusals that have nothing to do with the pace, or a wait of zero
	case e.Mode == paced && e.Sample.N > 0:
		return clamp(seconds(1.5/e.Rate), 5*time.Millisecond, maxBackoff)
	case e.Mode == counted:
		// Wait until the period is up, and then look again in small steps.
		began := p.Began
		if p.Trial != 0 || p.Sent < 1 {
			began = p.PriorEnd - p.Prior.T
		}
		if p.Sent >= 1 && p.Sent < e.Count/2 && p.Trial == 0 {
			return max(e.Period/25, 5*time.Millisecond)
		}
		period := e.Period
		if !e.Proven {
			period = roundest(e.Short, e.Period)
		}
		return max(began+period+margin(period)-now, e.Period/25, 5*time.Millisecond)
	default:
		return clamp(e.Loss/2, firstBackoff, maxBackoff) // the last gap is some guide
	}
}

// secondBackoff is the step in which to look again when a window has not reopened as forecast, or zero.
func (p *pacer) secondBackoff(now Instant) time.Duration {
	if p.Mode != counted || p.Noise.suspected(now) {
		return 0
	}
	return p.Period / 25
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
		*p = pacer{Number: p.Number, First: p.Number}
	case p.Mode == paced:
		p.Rate *= aged
		p.Saved = min(idle.Seconds()*p.Rate, 0.75*p.Sprint[0].N) - 1
	case p.Mode == counted && aged > 1.1:
		p.Agreed, p.Loss, p.Counts = 0, 0, math.Inf(1)
	}
	p.Began, p.Sent, p.Again, p.Trial, p.Next = 0, 0, false, 0, now
}
