package learn

import (
	"math"
	"slices"
	"time"
)

// This file replays the trace through each kind of limiter. The right one, with
// the right settings, is equally full at every refusal and was never fuller.

type kind int

const (
	bucketKind kind = iota
	windowKind
	weightedKind
	slotsKind
)

// periods are the lengths that people give to windows, in seconds, by how likely each is.
var periods = []struct {
	prior   float64
	seconds []float64
}{
	{0.2, []float64{1, 60}},
	{0.08, []float64{2, 5, 10, 30}},
	{0.03, []float64{3, 15, 20, 120, 300, 600}},
	{0.01, []float64{4, 6, 8, 12}},
	{0.004, []float64{7, 9, 25, 40, 45, 90, 180}},
}

// slop is how far the server's idea of when a request came may differ from heed's.
const slop = 4 * time.Millisecond

// match is the likelihood of a refusal that came d requests from where a limit of n puts it.
// Timing blurs that by some requests, and now and then someone else spends too.
func match(d, n, blur float64) float64 {
	spread := blur + 0.1 + n/25
	like := 0.15 * math.Exp(-math.Abs(d)/spread) / max(2*spread, 1)
	if math.Abs(d) <= blur {
		like += 0.7 / max(2*blur, 1)
	}
	return like
}

// tryWindows covers windows on the clock, those that a request opens, and sliding
// ones: each holds count requests that came in the period before it reopened.
func (e *inquiry) tryWindows(period time.Duration, prior float64) {
	for _, count := range e.counts(e.latest(), period) {
		e.try(fit{kind: windowKind, count: count, period: period}, prior, func(c *cycle) (like float64) {
			counts := e.counts(c, period)
			for _, n := range counts {
				like = max(like, match(n-count, count, 0.5+count/200)/math.Sqrt(float64(len(counts))))
			}
			if e.trace.by(c.shut-period-slop) == e.trace.by(c.reopened-period+slop) {
				like /= 3 // no request opened it
			}
			return like
		})
	}
	// A penalty keeps it shut for a set time, which says nothing of the period.
	recent := func(c *cycle) float64 { return c.total() - e.trace.by(c.ended-period-slop) }
	if last := e.latest(); last.closed() > 0 && last.gap() > period*5/4 {
		count := recent(last)
		e.try(fit{kind: windowKind, count: count, period: period, penalty: true}, prior/4, func(c *cycle) float64 {
			if c.closed() > last.gap() || c.gap() < last.closed() || c.gap() <= period {
				return 0
			}
			return match(recent(c)-count, count, 0.5)
		})
	}
}

// counts returns what a window may have held when it refused c. It began a period before it reopened, probably after a lull.
func (e *inquiry) counts(c *cycle, period time.Duration) []float64 {
	t, from, to := e.trace, c.shut-period-slop, min(c.reopened-period+slop, c.ended)
	counts := []float64{c.total() - t.by(from), c.total() - t.by(to)}
	for i := 1; i < len(t) && t[i].at <= to; i++ {
		if t[i].at >= from && t[i].n-t[i-1].n <= 1 && t[i].at-t[i-1].at > period/20 && t[i].at-t[i-1].at > 4*(t.when(t[i].n+1)-t[i].at) {
			counts = append(counts, c.total()-t[i-1].n)
		}
	}
	slices.Sort(counts)
	return slices.DeleteFunc(slices.Compact(counts), func(n float64) bool { return n < 2 })
}

// busiestPeriod returns the most requests that were accepted in one period.
func (e *inquiry) busiestPeriod(period time.Duration) (most float64) {
	for _, p := range e.trace {
		most = max(most, p.n-e.trace.by(p.at-period+2*slop), e.trace.by(p.at+period-2*slop)-p.n)
	}
	return most
}

// overfilled is the likelihood of that. Across the turn of a window, twice the count fits.
func (e *inquiry) overfilled(f *fit) float64 {
	switch most := e.busiestPeriod(f.period); {
	case most <= f.count:
		return 1
	case most <= f.count*1.03+1:
		return 0.5
	case most <= f.count*2 && !f.penalty:
		return 0.1 * f.count * f.count / (most * most)
	}
	return 0
}

// tryWeighted covers limiters that add a fading share of the last window's count to this one's. HAProxy's counts refusals too.
func (e *inquiry) tryWeighted(period time.Duration, prior float64) {
	for _, origin := range [...]instant{e.trace[0].at - slop, 0} {
		for _, refusal := range [...]float64{0, 1} {
			counted := func(at instant) float64 {
				n := e.trace.by(at)
				for i := range e.cycles {
					if e.cycles[i].ended <= at {
						n += refusal * float64(e.cycles[i].refusals)
					}
				}
				return n
			}
			level := func(at instant) float64 {
				into := (at - origin) % period
				before := counted(at - into)
				return counted(at) - before + (before-counted(at-into-period))*(1-float64(into)/float64(period))
			}
			full := func(c *cycle) float64 {
				n := level(c.ended) - refusal*float64(c.refusals)
				return min(n, level(c.shut)+1)
			}
			count := full(e.latest())
			if count < fewest || level(e.latest().reopened) > count+2 {
				continue
			}
			f := fit{kind: weightedKind, count: count, period: period}
			e.try(f, prior/6, func(c *cycle) float64 { return match(full(c)-count, count, 0.7+count/50) })
		}
	}
}

// tryBuckets covers limiters that refill at a rate. The size follows from the rate: it is the deepest that the trace drew on it.
func (e *inquiry) tryBuckets() {
	const step = 1.015
	last := e.latest()
	slowest := perSecond(last.accepted, last.length()) / 2
	if len(e.cycles) > 1 {
		slowest = min(slowest, perSecond(last.accepted, last.ended-e.cycles[len(e.cycles)-2].ended)/2)
	}
	fastest := 150 * slowest
	if last.accepted >= 8 {
		// It refills no faster than requests were leaving.
		from := min(e.trace.when(last.total()-3), last.ended-max(4*last.rtt, 50*time.Millisecond))
		fastest = min(fastest, 1.5*perSecond(last.total()+1-e.trace.by(from), last.ended-from))
	}
	for rate := slowest; rate < fastest && turns(2, rate) > last.closed(); rate *= step {
		var depth, size, since float64
		var need, drift [kept]float64 // at each refusal
		next := 0
		for i, p := range e.trace[1:] {
			n := p.n - e.trace[i].n
			if depth += n - rate*(p.at-e.trace[i].at).Seconds(); n > 0 && depth < 1 {
				depth, since = 1, p.n
			}
			// The true rate lies between two steps, so the depth is the less sure the longer since it was known.
			unsure := (p.n - since) * (step - 1) / 2
			for size = max(size, depth-unsure); next < len(e.cycles) && e.cycles[next].ended <= p.at; next++ {
				need[next], drift[next] = depth+1-rate*e.cycles[next].closed().Seconds(), unsure
				depth, since = clamp(size-0.5, depth-unsure, depth+unsure), p.n
			}
		}
		room, prior := 1.0, (step-1)/5
		if size < rate/20 && (size > 2.5 || rate > 250) {
			prior /= 100 // so small a bucket would fit mere bunching
		}
		e.try(fit{kind: bucketKind, count: size, period: turns(size, rate)}, prior, func(c *cycle) float64 {
			i := e.index(c)
			blur, short := drift[i]+size/200, max(size-need[i], 0)
			like := match(short, size, blur) + 0.2*math.Exp(-short/(rate*slop.Seconds()/4))/max(2*blur, 1)
			// It has room again within one request's turn.
			like *= min(rate*c.gap().Seconds()+0.05, 1) * math.Exp(-2*max(rate*c.closed().Seconds()-1.2, 0))
			if over := need[i] - size + blur; max(over, 0.2) < room {
				like, room = like*max(over, 0.2)/room, max(over, 0.2) // few sizes lie between
			}
			return like
		})
	}
}

// trySlots covers a limit on requests in flight.
func (e *inquiry) trySlots() {
	most := float64(e.latest().inFlight)
	if most < max(e.busiest-0.75, 1) || !e.slots.on() && e.pace.on() && e.pace.slack < 0.1 { // a test of a pace raises the number in flight too
		return
	}
	const prior = 3 // to be wrong costs little
	e.try(fit{kind: slotsKind, count: most}, prior, func(c *cycle) float64 {
		if c.closed() > e.latency*2 || c.inFlight == 0 {
			return 0
		}
		return match(float64(c.inFlight)-most, most, 0.5+most/16) + match(math.Abs(float64(c.inFlight)-most)-1, most, 0.5)/4
	})
}
