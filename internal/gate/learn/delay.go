package learn

import (
	"slices"
	"time"
)

// Some limiters refuse nothing. They hold each request over the limit longer than the one before, and then serve it.
// Such a run counts as a spell. Replies that are all about as slow do not: waiting would make those no quicker.

// overdue is how long a reply takes before it may be being held.
func (l *Learner) overdue() time.Duration { return max(10*l.latency, 600*time.Millisecond) }

// delay is told of a success that was overdue.
func (l *Learner) delay(m Mark, now instant) {
	switch took := now - m.sent; {
	case l.sluggish, len(l.spells) > 0 && !l.last().held: // delays are not how the limit speaks
	case m.sent < l.prompt: // a later request was not held
	case l.lag == 0:
		l.lag = took
	case took*5/7 < l.lag: // it is not much slower than the first
		l.lag = forever
	default:
		l.stall(m, now)
	}
}

// stall takes every request that is overdue, with none served promptly after it, for a refusal that is in doubt.
func (l *Learner) stall(m Mark, now instant) {
	s := spell{from: m.sent, rtt: l.latency, meek: m.meek, held: true}
	for len(l.trace) > 0 {
		at := l.trace.when(l.trace.by(now - l.overdue()))
		if at <= max(l.prompt, l.last().last) {
			break
		}
		l.trace = l.trace.takeBack(1, at)
		s.from, s.last, s.refusals = min(s.from, at), max(s.last, at), s.refusals+1
	}
	if s.shut, s.evidence = s.last, s.refusals; s.refusals == 0 {
		return
	}
	if l.record(s); l.last().meek { // waiting has not helped, so the requests themselves are slow
		l.spells, l.guesses, l.former, l.sluggish = nil, nil, nil, true
	} else if n := len(l.spells); n > 1 {
		// Delays end by themselves, so they are no reason to wait longer than the run took to come round again.
		cycle := l.last().from - l.spells[n-2].from + time.Second/2
		l.guesses = slices.DeleteFunc(l.weigh(now).guesses, func(g guess) bool { return g.shape != window || g.period > cycle })
	}
}
