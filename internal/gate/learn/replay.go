package learn

import (
	"math"
	"time"
)

// A kind is a way of counting requests.
type kind int

const (
	bucket   kind = iota // refills at a rate
	sliding              // counts the last period's
	anchored             // counts a window's, which a request opens
	fixed                // counts a window's, which follows the last without a gap
	weighted             // adds a fading share of the last window's
	inFlight
)

// A replay is how full a limiter would have been, whatever it can hold. The
// right one was about equally full at each of its refusals, and never fuller.
type replay struct {
	kind   kind
	prior  float64       // how common such a limiter is
	rate   float64       // a bucket's
	size   float64       // if it is taken to be known, and so to be what was in use at each spell
	period time.Duration // a window's
	origin instant       // when one of its windows began
	// tallies says that it counts refusals too, as HAProxy does.
	tallies bool
	jitter  time.Duration

	// peak is the highest level at which it accepted a request before each spell, and since the last.
	peak [remembered + 1]float64
	// first and last are the levels at each spell's first refusal, and when it was last known to be shut.
	first, last [remembered]float64
	next        [remembered]float64 // and at the request that it accepted after
	// passed is how many requests it accepted, in the run before each spell, at the level of its first refusal.
	passed [remembered]float64

	depth        float64 // a bucket's, at the latest point
	latest       point
	began        instant // the window that was last asked about
	vague        float64 // how many requests may have left on either side of its start
	before, past float64 // what had been counted by then, and a period earlier
	lost         bool    // nothing shows when an anchored window began
}

// accept counts the requests up to a point, and returns the fullest that the limiter has been on the way.
// doubt is 1 to leave out those that the trace is vague about, or 0.
func (r *replay) accept(l *Learner, p point, doubt float64) (peak float64) {
	t := l.trace
	if r.kind == anchored {
		// Where the trace has been thinned, the replay loses step. Windows come to begin with the bursts, so it finds it again after a gap.
		switch gap, n := p.at-r.latest.at, p.n-r.latest.n; {
		case n > 2 && gap > r.period:
			r.lost = true
		case r.lost && n <= 2 && gap > r.period/5:
			r.lost, r.began, r.before, r.vague = false, p.at, r.latest.n, 0
		}
	}
	for r.kind == anchored && p.at >= r.began+r.period-r.jitter {
		ends := r.began + r.period - r.jitter - 1
		ended := t.by(ends)
		peak = max(peak, ended-r.before-doubt*(r.vague+t.vague(ends)))
		r.began, r.before, r.vague = max(t.when(ended+1), ends+1), ended, t.vague(ends)
	}
	if ends := r.began + r.period - 1; r.kind == fixed && p.at > ends && r.latest.at >= r.began {
		peak = r.level(l, point{at: ends, n: t.by(ends)}) - doubt*(r.vague+t.vague(ends))
	}
	if r.kind == sliding {
		p.at += 2 * r.jitter // timing is in its favour
		r.vague = t.vague(p.at - r.period - r.jitter)
	}
	level := r.level(l, p)
	r.depth, r.latest = max(level, 1), p
	return max(peak, level-doubt*r.vague)
}

// level is how full the limiter would be with the nth request, at a time.
func (r *replay) level(l *Learner, p point) float64 {
	switch r.kind {
	case bucket:
		return r.depth + p.n - r.latest.n - r.rate*1e-9*float64(p.at-r.latest.at)
	case sliding:
		return p.n - l.trace.by(p.at-r.period-r.jitter)
	case anchored:
		if p.at > r.began+r.period+r.jitter {
			return 1
		}
		return p.n - r.before
	}
	if p.at < r.began || p.at >= r.began+r.period {
		r.began = p.at - ((p.at-r.origin)%r.period+r.period)%r.period
		r.vague = l.trace.vague(r.began)
		r.before, r.past = l.trace.by(r.began)+r.tally(l, r.began), l.trace.by(r.began-r.period)+r.tally(l, r.began-r.period)
	}
	level := p.n + r.tally(l, p.at) - r.before
	if r.kind == weighted {
		level += (r.before - r.past) * (1 - float64(p.at-r.began)/float64(r.period))
	}
	return level
}

// tally returns the refusals before a time, if the limiter counts them.
func (r *replay) tally(l *Learner, at instant) (n float64) {
	for i := 0; r.tallies && i < len(l.spells) && l.spells[i].from+l.spells[i].rtt+r.jitter < at; i++ {
		s := &l.spells[i]
		if n += s.refusals; at <= s.last {
			n--
		}
	}
	return n
}

// run fills in the levels. totals are the requests accepted by the end of each spell.
func (r replay) run(l *Learner, totals []float64) *replay {
	r.latest, r.depth = point{at: max(l.began, l.trace[0].at), n: l.trace.by(l.began)}, r.depth+l.depth
	r.jitter, r.began, r.before = l.last().jitter(), r.latest.at-2*r.period, r.latest.n
	rest, from := l.trace[l.trace.after(r.latest.at):], r.latest.n
	for i := range len(l.spells) + 1 {
		for ; len(rest) > 0 && (i == len(l.spells) || rest[0].n <= totals[i]); rest = rest[1:] {
			doubt := 1.0
			if i < len(l.spells) && rest[0].at > l.spells[i].from-2*r.period {
				doubt = 0
			}
			r.peak[i] = max(r.peak[i], r.accept(l, rest[0], doubt))
		}
		if i < len(l.spells) {
			s := &l.spells[i]
			r.first[i] = r.level(l, point{at: max(s.from, r.latest.at), n: totals[i] + 1})
			r.last[i] = r.level(l, point{at: max(s.shut, r.latest.at), n: totals[i] + 1})
			if r.kind == bucket && s.wait > 0 {
				r.last[i] += 0.5 // a wait may end at the very moment that it has room
			}
			r.last[i] = min(r.last[i], r.first[i])
			if reopened := l.trace.when(totals[i] + 1); reopened != 0 {
				r.next[i] = r.level(l, point{at: reopened + 2*r.jitter, n: totals[i] + 1})
				if r.kind == sliding { // the trace may not show the oldest to have left just then
					r.next[i] -= l.trace.vague(reopened-r.period) + 1
				}
			}
			if r.kind == sliding && !s.test { // a test is faster than what came before it
				r.passed[i] = r.asFull(l, from, totals[i], r.first[i])
			}
			from = totals[i]
			if r.size > 0 {
				r.depth = min(r.depth, r.size)
			}
		}
	}
	return &r
}

// asFull estimates how many of the requests after one, and up to another, were accepted at a level.
// Timing is taken to have favoured those, so steady traffic would otherwise seem to fill a sliding window just at each refusal.
func (r *replay) asFull(l *Learner, from, to, level float64) (n float64) {
	step := math.Ceil((to - from) / 16)
	for ; to > from; to -= step {
		at := l.trace.when(to)
		if r.level(l, point{at: at, n: to})-l.trace.vague(at)-l.trace.vague(at-r.period) >= level {
			n += step
		}
	}
	return n
}

// opens returns when the limiter will have room for the next request, if it holds count.
func (r *replay) opens(l *Learner, count float64, now instant) instant {
	if r.kind == inFlight {
		return now + l.latency/time.Duration(max(l.inFlight, 1))
	}
	early, late := now, now+2*r.period
	if r.kind == bucket {
		return now + turns(max(r.level(l, point{at: now, n: l.trace.total() + 1})-count, 0), r.rate)
	}
	for late-early > time.Millisecond {
		if mid := early + (late-early)/2; r.level(l, point{at: mid, n: l.trace.total() + 1}) > count {
			early = mid
		} else {
			late = mid
		}
	}
	return late + margin(r.period, r.jitter)
}
