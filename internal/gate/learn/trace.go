package learn

import (
	"math"
	"slices"
	"sort"
	"time"
)

// A point says that n requests had been accepted by a time. A request counts as accepted from when it leaves until it is refused.
type point struct {
	at instant
	n  float64
}

// A trace is the accepted traffic, oldest first. Requests are taken to be evenly spread between two points.
type trace []point

func (t trace) total() float64 {
	if len(t) == 0 {
		return 0
	}
	return t[len(t)-1].n
}

// by returns how many requests had been accepted by a time.
func (t trace) by(at instant) float64 {
	i := sort.Search(len(t), func(i int) bool { return t[i].at > at })
	if i == 0 || i == len(t) {
		return t[max(i-1, 0)].n
	}
	a, b := t[i-1], t[i]
	return a.n + math.Floor((b.n-a.n)*float64(at-a.at)/float64(b.at-a.at))
}

// when returns the time at which the nth request left, or zero if that is not on record.
func (t trace) when(n float64) instant {
	i := sort.Search(len(t), func(i int) bool { return t[i].n >= n })
	if i == 0 || i == len(t) {
		return 0
	}
	a, b := t[i-1], t[i]
	return a.at + time.Duration(float64(b.at-a.at)*(n-a.n)/(b.n-a.n))
}

// since drops what came before p.
func (t trace) since(p point) trace {
	i := sort.Search(len(t), func(i int) bool { return t[i].at >= p.at })
	return append(trace{{p.at - 1, p.n}}, t[i:]...)
}

// takeBack uncounts n requests that left at a time.
func (t trace) takeBack(n float64, at instant) {
	for i := len(t) - 1; i >= 0; i-- {
		if t[i].at >= at && i > 0 {
			t[i].n = max(t[i].n-n, t[0].n)
		} else if i+1 < len(t) {
			t[i].n = min(t[i].n, t[i+1].n)
		}
	}
}

// thin drops the points that matter least: those that are nearly in line with their neighbours, and far from the next refusal.
// Those since binding matter most, because they say when the next requests may leave.
func (t trace) thin(cycles []cycle, binding instant) trace {
	most := 40 + 8*len(cycles)
	if len(t) < most+16 {
		return t
	}
	for len(t) > most {
		least, cheapest, next := 0, math.Inf(1), 0
		for i := 1; i < len(t)-1; i++ {
			a, p, b := t[i-1], t[i], t[i+1]
			for next < len(cycles) && cycles[next].ended < p.at {
				next++
			}
			to := t[len(t)-1]
			if next < len(cycles) {
				to = point{cycles[next].ended, cycles[next].total()}
			}
			// Twice the area of their triangle gives the error in requests, and in time.
			area := math.Abs((b.n-a.n)*(p.at-a.at).Seconds() - (p.n-a.n)*(b.at-a.at).Seconds())
			cost := area / max(b.at-a.at, 1).Seconds() / (math.Abs(to.n-p.n) + 10)
			if b.n-a.n > 1 {
				cost += area / (b.n - a.n) / (to.at - p.at + time.Second).Seconds()
			}
			if p.at > binding {
				cost *= 30
			}
			if cost < cheapest && p.at != to.at {
				least, cheapest = i, cost
			}
		}
		t = slices.Delete(t, max(least, 1), max(least, 1)+1)
	}
	return t
}

// A cycle is a run of accepted requests up to a refusal, and the gap after it.
type cycle struct {
	opened   point
	accepted float64
	ended    instant // when its last request left
	shut     instant // the limit is known to have been shut until then; zero until a refusal
	reopened instant // when the next cycle's first request left

	refusals  int
	rtt       time.Duration // how long the last took to come back
	inFlight  int           // the requests that the server was still serving then
	wait      time.Duration // the last that was announced, or zero
	plain     bool          // one was not in doubt
	uncertain bool          // one left a write in doubt
	streak    bool          // they came too close together for chance
}

func (c *cycle) total() float64 { return c.opened.n + c.accepted }

func (c *cycle) told() bool { return c.wait > 0 }

func (c *cycle) length() time.Duration { return c.reopened - c.opened.at }

// The limit stayed shut for at least closed and at most gap.
func (c *cycle) closed() time.Duration { return c.shut - c.ended }
func (c *cycle) gap() time.Duration    { return c.reopened - c.ended }

// heldShut reports that other requests looked again for a while, and were refused too.
func (c *cycle) heldShut() bool { return !c.told() && c.closed() > time.Second/2 }

// turns is the time that n requests take at a rate, or zero if there is none.
func turns(n, rate float64) time.Duration {
	if rate <= 0 {
		return 0
	}
	return time.Duration(min(n/rate, 1e6) * float64(time.Second))
}

func perSecond(n float64, in time.Duration) float64 { return n / max(in, time.Microsecond).Seconds() }

func clamp[T float64 | int | time.Duration](v, low, high T) T { return max(low, min(v, high)) }
