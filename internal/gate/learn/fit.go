package learn

import (
	"math/bits"
	"slices"
	"time"
)

const (
	// kept is how many cycles are remembered.
	kept = 6
	// fewest is the smallest count that makes a window. Less is as well served by a pace.
	fewest = 3
)

// familiar is the odds in favour of a limit with the shape of a guess, by how many refusals it
// explains. One is a known limit that has changed. Two are a young guess, which may well be wrong.
var familiar = [kept + 1]float64{1: 30, 3, 10, 100, 1000, 1000}

// A fit is a limiter that would have refused where the server did.
type fit struct {
	kind    kind
	count   float64 // a window's, a bucket's size, or the requests in flight
	period  time.Duration
	penalty bool

	odds      float64 // against those refusals being chance
	explains  cycleSet
	shut, gap time.Duration // the longest that those are known to have closed it for, and the longest announced
	// slack is the share by which the other fits expect its rate to be too low, and hope the highest that is likely.
	slack, hope float64
}

func (f *fit) rate() float64 { return perSecond(f.count, f.period) }

func (f *fit) paces() bool { return f.kind == bucketKind || f.kind == weightedKind }

// A cycleSet has a bit for each cycle that is remembered.
type cycleSet uint

func (s cycleSet) has(i int) bool { return s>>i&1 != 0 }

func (s cycleSet) several() bool { return s&(s-1) != 0 }

// An inquiry looks for the limiter behind one refusal, and as many of the others before it as it can.
type inquiry struct {
	*Learner
	cycles []cycle
	open   cycleSet // those that no other fit explains
	fits   []fit
}

func (e *inquiry) latest() *cycle { return &e.cycles[len(e.cycles)-1] }

func (e *inquiry) index(c *cycle) int {
	return slices.IndexFunc(e.cycles, func(other cycle) bool { return other.ended == c.ended })
}

// try weighs a limiter, given how common it is and how likely it makes each refusal.
func (e *inquiry) try(f fit, prior float64, likelihood func(*cycle) float64) {
	if f.count < fewest && f.kind == windowKind {
		return
	}
	f.odds = prior / (4 * f.count)
	for i := len(e.cycles) - 1; i >= 0; i-- {
		c := &e.cycles[i]
		if !e.open.has(i) {
			continue
		}
		like := likelihood(c)
		if fits := like*(max(c.accepted, f.count/4)+10) > 0.25; !fits && f.explains == 0 {
			return
		} else if !fits {
			continue
		}
		odds := like * (2*c.accepted + 2) // chance could have struck any of its requests
		if c.streak {
			odds /= min(0.03+e.doubt/4, 1)
		}
		if c.streak && c.heldShut() {
			odds *= 30 // and so were the requests that looked again
		}
		f.shut, f.gap = max(f.shut, c.closed()), max(f.gap, c.wait)
		f.odds, f.explains = f.odds*odds, f.explains|1<<i
	}
	if e.knows(&f) || f.penalty && e.windows[0].on() {
		f.odds *= familiar[bits.OnesCount(uint(f.explains))]
	}
	if f.kind == windowKind || f.kind == weightedKind {
		f.odds *= e.overfilled(&f)
	}
	if f.odds > 0 {
		e.fits = append(e.fits, f)
	}
}

// best returns the likeliest limiter. Its odds are zero if there is none.
func (e *inquiry) best() (best fit) {
	for _, p := range periods {
		for _, seconds := range p.seconds {
			e.tryWindows(turns(seconds, 1), p.prior)
			if p.prior >= 0.01 {
				e.tryWeighted(turns(seconds, 1), p.prior)
			}
		}
	}
	e.tryWindows(e.latest().length()-slop, 0.002)
	e.tryBuckets()
	e.trySlots()

	var kinds [slotsKind + 1]float64
	var all float64
	for _, f := range e.fits {
		if f.kind != slotsKind {
			all += f.odds
		}
		if e.believable(&f) {
			kinds[f.kind] += f.odds
		}
	}
	likeliest := kind(slices.Index(kinds[:], slices.Max(kinds[:])))
	var below float64
	for _, f := range e.fits {
		switch {
		case f.kind != likeliest || !e.believable(&f):
		case f.kind == bucketKind && below < 0.35*kinds[bucketKind]: // they are in order of rate, and too low is safer
			best, below = f, below+f.odds
		case f.kind != bucketKind && f.odds > best.odds:
			best = f
		}
	}
	for _, f := range e.fits {
		if f.kind != slotsKind && f.rate() > best.rate() {
			if best.slack += f.odds / all * min(f.rate()/best.rate()-1, 2); f.odds > all/30 {
				best.hope = max(best.hope, f.rate())
			}
		}
	}
	if best.kind == bucketKind && len(e.cycles) == 1 {
		best.period, best.slack = min(best.period, turns(best.count, 3/e.latest().gap().Seconds())), 1
	}
	best.odds = kinds[likeliest]
	return best
}

// believable reports whether f rests on enough. Almost anything fits one refusal.
func (e *inquiry) believable(f *fit) bool {
	c := e.latest()
	switch {
	case e.knows(f):
		return f.explains.several() || !f.penalty
	case f.penalty:
		return false // only a test can show that the period is shorter than the wait
	case f.explains.several():
		return f.kind == bucketKind || f.kind == slotsKind || max(f.shut, f.gap) > max(turns(1.5, f.rate()), f.period/25)
	case f.kind == bucketKind:
		return len(e.cycles) == 1 && c.told() && c.accepted < fewest
	}
	// A window must have been seen from its start, and have stayed shut for longer than a bucket would.
	shut := c.closed()
	if c.told() && len(e.cycles) == 1 {
		shut = c.gap()
	}
	return f.kind == windowKind && c.streak && (c.plain || e.on()) &&
		shut > max(turns(4, f.rate()), f.period/10) && c.shut-f.period < e.trace.when(c.total()) && c.reopened-f.period > e.trace[0].at-2*slop
}

// explain returns the limiters behind the cycles, the latest first, and the cycles that none explains.
func (l *Learner) explain(cycles []cycle) (fits []fit, unexplained cycleSet) {
	unexplained = 1<<len(cycles) - 1
	for i := len(cycles) - 1; i >= 0 && len(fits) < 3; i-- {
		if !unexplained.has(i) {
			continue
		}
		e := inquiry{Learner: l, cycles: cycles[:i+1], open: unexplained}
		if f := e.best(); f.odds > 1 || !l.on() && len(fits) == 0 && f.odds > 0.02 && (f.kind != bucketKind || len(cycles) == 1) {
			fits, unexplained = append(fits, f), unexplained&^f.explains
		}
	}
	return fits, unexplained
}
