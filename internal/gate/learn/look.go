package learn

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
	forever      = math.MaxInt64
)

// A span is how long something is known to have lasted, and the longest that it can have.
type span struct{ least, most time.Duration }

// likely is the share of waits of unknown cause that would last so long.
func (s span) likely() float64 {
	if s.least < firstBackoff {
		return 1
	}
	return clamp(math.Log(float64(s.most)/float64(s.least))/5, 0.01, 1/(1+math.Log(float64(s.least/firstBackoff))/3))
}

// lasted returns how long spell i did.
func (e *inquiry) lasted(i int) span {
	s := &e.spells[i]
	if reopened := e.trace.when(e.totals[i] + 1); reopened != 0 {
		return span{s.shut - s.from, max(reopened, s.shut) - s.from}
	}
	return span{s.shut - s.from, forever}
}

// An opening is a time at which the latest spell may end.
type opening struct {
	at     instant
	weight float64 // how likely that is
	haste  float64 // what each second of looking later would cost, in refusals
}

// opening returns when the latest spell ends if t is behind it.
func (e *inquiry) opening(t *theory, weight float64, now instant) opening {
	count := t.count
	if t.kind == weighted {
		count -= 0.5 // it rounds one way or the other
	}
	if level := t.last[len(e.spells)-1]; level <= t.count && level >= 2 && t.shape() == window { // it holds less than it did
		count = level - 1
	}
	at := t.opens(e.Learner, count, now)
	if t.kind == anchored && t.last[len(e.spells)-1] <= t.count { // the replay has lost step, so all that is known is when it must have ended
		at = e.last().from + t.period
	}
	if t.penalty {
		at = max(at, e.penaltyEnd(now))
	}
	haste := 30 / max(t.period, at-e.last().from).Seconds()
	if len(e.spells) > 1 {
		haste *= 5 // what recurs is worth more to know
	}
	if t.kind == bucket && !t.penalty {
		haste = min(haste, t.speed)
	}
	return opening{at, weight, haste}
}

// doubled is when to look again at a spell that may last any time.
func doubled(s *spell, now instant) instant { return now + clamp(now-s.from, firstBackoff, maxBackoff) }

// penaltyEnd is when to look again if the latest spell is a penalty.
func (e *inquiry) penaltyEnd(now instant) instant {
	p, s := e.penalty, e.last()
	switch {
	case p.most == forever || s.from+p.most <= now:
		return max(doubled(s, now), s.from+p.least)
	case p.most-p.least > p.most/4:
		return s.from + (p.least+p.most)/2
	}
	return s.from + p.most
}

// read chooses the time to look again that is most likely to find the limit open, for what it costs.
func (l *Learner) read(f *finding, now instant) Reading {
	s := l.last()
	read := Reading{Fits: f.luck+f.other < 0.1}
	read.Limit = s.plain || f.luck+f.other < 0.3 && len(l.spells) > 1 // one spell may always be an outage
	if s.wait > 0 {
		read.Chance = f.luck > 0.7
		return read
	}
	price := 0.1 + 19/(l.trace.total()+12) // of a look that fails: more where few requests are accepted
	// Once a look has found it still shut, each waits for a share of the time so far, whatever the theories say.
	var soonest, least time.Duration
	if so := now - s.from; s.shut-s.from > 4*s.rtt+10*time.Millisecond {
		step := seconds(clamp(max(so.Seconds()/30, 0.7*price), 0.19, 0.4) * so.Seconds())
		if least = min(step*2/3, maxBackoff); len(l.spells) == 1 {
			soonest = min(step, maxBackoff)
		}
	}
	if s.refusals > 2 && f.luck < 0.5 {
		least = max(least, clamp(2*(now-s.from), 20*time.Millisecond, firstBackoff))
	}
	slices.SortFunc(f.openings, func(a, b opening) int { return cmp.Compare(a.at, b.at) })
	var open, haste, lost, best float64
	before := now
	for _, o := range f.openings {
		lost += haste * (o.at - before).Seconds()
		open, haste, before = open+o.weight, haste+o.weight*o.haste, o.at
		if worth := open / (price + lost); worth > best && o.at-now >= soonest {
			best, read.Backoff = worth, o.at-now
		}
	}
	if f.proven < 0.4 { // a new theory is tested before it has cost much, or far more than the spell before did
		before := l.spells[max(len(l.spells)-2, 0)]
		read.Backoff = min(read.Backoff, max(5*(now-s.from), 5*time.Second, 2*(before.shut-before.from)))
	}
	read.Backoff = max(read.Backoff, least)
	read.Chance = read.Backoff == 0 && f.luck > 0.125
	return read
}
