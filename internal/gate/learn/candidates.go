package learn

import (
	"math"
	"slices"
	"time"
)

// periods are the lengths that people give to windows, in seconds, by how likely each is.
var periods = []struct {
	prior   float64
	seconds []float64
}{
	{0.2, []float64{1}},
	{0.12, []float64{60}},
	{0.07, []float64{2, 5, 10, 30}},
	{0.04, []float64{4, 6, 12, 15}},
	{0.028, []float64{3, 8, 20, 120, 300, 600}},
	{0.0075, []float64{7, 9, 25, 40, 45, 90, 180}},
}

// candidates runs the traffic through every limiter that is worth a thought.
func (l *Learner) candidates(totals []float64) []*replay {
	all := l.buckets(totals, replay{kind: bucket, prior: 0.004})
	if l.began == 0 && totals[0] < 3 {
		all = append(all, l.buckets(totals, replay{kind: bucket, prior: 0.0015, depth: 5})...) // it may have been spent before the run
	}
	slots := replay{kind: inFlight, prior: 0.15}
	for i := range l.spells {
		s := &l.spells[i]
		if slots.peak[i] = float64(max(s.busiest, s.inFlight)); s.shut-s.from < 2*l.latency+firstBackoff || l.latency == 0 {
			slots.last[i] = float64(min(s.beside, s.inFlight) + 1)
		}
	}
	slots.peak[len(l.spells)] = float64(l.busiest)
	all = append(all, &slots)

	for _, p := range periods {
		for _, length := range p.seconds {
			period := seconds(length)
			try := func(r replay) {
				if r.prior, r.period = r.prior*p.prior, period; r.prior > 3e-5 {
					all = append(all, r.run(l, totals))
				}
			}
			try(replay{kind: sliding, prior: 0.12})
			try(replay{kind: anchored, prior: 0.6})
			// The others begin with the run, on the minute, or where the limit was seen to reopen.
			try(replay{kind: weighted, prior: 0.12, origin: l.trace[0].at, tallies: true})
			try(replay{kind: weighted, prior: 0.015, origin: l.trace[0].at})
			try(replay{kind: weighted, prior: 0.02})
			try(replay{kind: fixed, prior: 0.06})
			kept := slices.ContainsFunc(l.former, func(g guess) bool { return g.period == period })
			for i := range totals {
				if !kept && i < len(totals)-3 {
					continue
				}
				if reopened := l.reopened(totals, i, period); reopened != 0 {
					between := min(float64(max(reopened-l.spells[i].shut, firstBackoff))/float64(period), 1)
					if l.spells[i].wait > 0 { // the server has said when, which chance would have to account for too
						between = max(between, 0.1)
					}
					try(replay{kind: fixed, prior: 0.07 * between, origin: reopened - l.last().jitter()})
					try(replay{kind: weighted, prior: 0.02 * between, origin: reopened - l.last().jitter()})
				}
			}
		}
	}
	return all
}

// reopened returns when spell i is known to have been over if windows follow each other, or zero.
// Another spell may have ended sooner in its window.
func (l *Learner) reopened(totals []float64, i int, period time.Duration) instant {
	seen := l.trace.when(totals[i] + 1)
	at := seen
	for j := range totals {
		if other := l.trace.when(totals[j] + 1); seen != 0 && other != 0 {
			if same := seen - ((seen-other)%period+period)%period; same > l.spells[i].shut && seen-same < time.Second {
				at = min(at, same)
			}
		}
	}
	return at
}

// buckets tries rates in steps, and between two steps the rate that makes the level the same at two spells.
func (l *Learner) buckets(totals []float64, like replay) (all []*replay) {
	const step = 1.1
	try := func(rate, share float64) *replay {
		r := like
		r.rate, r.prior = rate, r.prior*share
		all = append(all, r.run(l, totals))
		return all[len(all)-1]
	}
	n := len(l.spells) - 1
	var slower *replay
	from := l.trace[0].at
	if n > 0 {
		from = l.spells[n-1].from
	}
	slowest := (totals[n] - l.trace.by(from)) / (l.spells[n].from - from + 5*time.Minute).Seconds() / 2
	for rate := math.Pow(step, math.Floor(math.Log(max(slowest, 0.01))/math.Log(step))); rate < 10_000; rate *= step {
		r := try(rate, 1)
		for i := max(n-3, 0); slower != nil && i < n; i++ {
			for j := i + 1; j <= n; j++ {
				if a, b := slower.last[j]-slower.last[i], r.last[j]-r.last[i]; a*b < 0 && math.Abs(a-b) > 0.3 {
					try(l.evenRate(totals, like, slower, r, i, j), min(1/math.Abs(a-b), 1))
				}
			}
		}
		if slower = r; slices.Max(r.first[:n+1]) <= 1 {
			break // a faster one would not have refused
		}
	}
	// The one that is being kept to may have been a little misjudged, or may have changed its rate.
	for i := range l.former {
		if g := &l.former[i]; g.size > 0 && like.depth == 0 {
			for rate := g.rate / math.Pow(step, 15); rate < g.rate*4; rate *= step {
				all = append(all, replay{kind: bucket, rate: rate, size: g.size}.run(l, totals))
			}
		}
	}
	// One that was never full between two spells refilled by what it accepted.
	for j := max(n-1, 1); j <= n; j++ {
		for i := max(j-4, 0); i < j; i++ {
			if count := totals[j] - totals[i]; count > 10 {
				try(count/(l.spells[j].last-l.spells[i].last).Seconds(), 4/count)
			}
		}
	}
	// One that holds a single request refills a little more slowly than the refused one came.
	// That size is the default of nginx and Traefik, so it is far likelier than its neighbours.
	like.size = 1
	for i := max(n-2, 0); i <= n; i++ {
		if gap := l.spells[i].shut - l.trace.when(totals[i]); gap > time.Millisecond {
			for _, under := range [...]float64{1 - min(l.spells[i].jitter().Seconds()/gap.Seconds()/4, 0.02), 0.97} {
				try(under/gap.Seconds(), 50*(1-under)/(step-1))
			}
		}
	}
	return all
}

// evenRate returns the rate between those of two buckets at which one is as full at spell i as at spell j.
// The difference is no straight line, because a faster bucket is more often full.
func (l *Learner) evenRate(totals []float64, like replay, slow, fast *replay, i, j int) float64 {
	off := func(r *replay) float64 { return r.last[j] - r.last[i] }
	for range 3 {
		like.rate = (slow.rate + fast.rate) / 2
		if between := like.run(l, totals); off(between)*off(slow) > 0 {
			slow = between
		} else {
			fast = between
		}
	}
	return slow.rate + (fast.rate-slow.rate)*off(slow)/(off(slow)-off(fast))
}
