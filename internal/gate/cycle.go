package gate

import (
	"time"

	"github.com/heed/heed/internal/gate/sendlog"
)

// How the pacer ends a cycle: the refusal, the wait, and the reopening.

// refuse ends the run. doubtful marks a 503.
func (p *pacer) refuse(t *mark, v *refusal, doubtful bool, now Instant) {
	if p.Noise.refuse(now); t.cycle == 0 {
		if !p.Noise.suspected(now) && p.Began == 0 {
			p.begin(now) // the limiter is empty, not rested
		}
		return // it was sent unpaced
	}
	if t.cycle+1 == p.First && p.Again && p.Prior.Gap == 0 && p.Refused == 0 {
		// The count that seemed complete was not: the two cycles are one.
		p.First, p.Began, p.Sent, p.Again = t.cycle, p.PriorEnd-p.Prior.T, p.Sent+p.Prior.N, false
		p.Trial, p.Exceeded = 0, false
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
	// Requests that were already on their way may be refused among successes, which shows no closure.
	if p.ShutTill = max(p.ShutTill, p.Refused); p.Sent < 1 {
		p.ShutTill = max(p.ShutTill, t.sent)
	}
	if v.Wait > 0 {
		p.Hinted = true
		p.ShutTill = max(p.ShutTill, t.sent+shutFor(v))
	}
}

// shutFor is the least that an announced wait can mean.
func shutFor(v *refusal) time.Duration { return clamp(v.Wait-v.Rounding, 0, longest) }

// discount takes a request that was not accepted out of the count.
func (p *pacer) discount(t *mark) {
	if t.cycle >= p.First && p.Sent > 0 {
		p.Sent--
	}
	p.Log.Amend(t.sent, -1)
}

// reopen learns from the cycle that a refusal ended, and starts the next.
func (p *pacer) reopen(now Instant) {
	c := cycle{
		run: run{p.Sent, p.Refused - p.Began}, Gap: now - p.Refused, Shut: p.ShutTill - p.Refused,
		Hinted: p.Hinted, Rested: p.Rested, Trial: p.Exceeded, InPeriod: p.Log.Total,
	}
	switch p.Mode {
	case paced:
		c.Pace = p.speed(p.Sent)
		for i, bursts := range [...]float64{1.6, 3, 8} {
			c.Tails[i] = tail(&p.Log, bursts*p.Sprint[0].N+2)
		}
	case unlimited:
		c.Tails = [3]run{tail(&p.Log, 0.8*c.N), tail(&p.Log, 0.5*c.N)}
	}
	if p.Sent < 1 && p.Again {
		// Nothing got through, so the cycle before is not over.
		c, p.estimate = p.Prior, p.Before
		c.Tested = p.Trial != 0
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
	if e.Interrupted {
		return shut < max(longWait, 2*e.Period) // it is the estimate that is in doubt
	}
	if e.Mode == unlimited {
		return shut < 2*time.Minute
	}
	return shut < max(3*time.Second, 2*e.Period) || e.Mode == paced && shut.Seconds()*e.Rate < 4
}

// firstBackoff is the wait after a first refusal with no hint.
func (p *pacer) firstBackoff(v *refusal, now Instant) time.Duration {
	e := &p.estimate
	if p.Sent < 1 && p.Again {
		e = &p.Before
	}
	switch {
	case p.Noise.suspected(now) && !p.Noise.confirmed(now):
		return min(seconds(0.3/p.Noise.Peak), maxBackoff)
	case p.Noise.suspected(now), v.Rounding > 0 && e.Mode == unlimited:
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
		return max(began+period+sendlog.Margin(period)-now, e.Period/25, 5*time.Millisecond)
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
