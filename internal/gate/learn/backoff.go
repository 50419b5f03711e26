package learn

import (
	"slices"
	"time"

	"github.com/heed/heed/internal/gate/sendlog"
)

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// rungs are usual periods, in seconds. Looking again at each, and not between, finds a window as it opens.
var rungs = [...]float64{1, 2, 3, 5, 10, 15, 30, 60}

// backoff returns how long to wait after a refusal that announced no wait. crowded says that it was a test of the slots.
func (l *Learner) backoff(crowded bool, now instant) time.Duration {
	c, p, last := &l.this, &l.pace, l.last()
	for _, w := range slices.Backward(l.windows[:]) {
		from := max(l.trace.by(c.ended-w.period+slop), w.free)
		if !w.on() || l.trace.total()-from < max(w.count*0.9-1, 2) {
			continue
		}
		// A count has been spent, so wait for the end of its period. Look half-way if that is not known closely.
		start := l.trace.when(max(l.trace.total()-w.count, from) + 1)
		if shut := max(w.shut, now-start); w.period-shut > max(w.period*3/10, time.Second*8/10) {
			return start + (shut+w.period)/2 + sendlog.Margin(w.period) - now
		}
		if at := start + w.period + sendlog.Margin(w.period); at > now {
			return at - now
		}
	}
	step := firstBackoff
	switch {
	case crowded:
		step = time.Millisecond
	case p.on():
		rate := max(p.rate, p.speed/2) // a test may have shown it to be far higher
		step = turns(clamp(p.burst/2+0.8, 1.3, 4), rate) - turns(1, max(p.speed, rate))
	case l.doubt >= 1:
		step = min(step, turns(2, perSecond(c.accepted, c.ended-c.opened.at))) // it is probably chance
	case c.accepted >= 1 && c.accepted < fewest && last.closed() == 0:
		step /= 2
	}
	if c.closed() < step/2 {
		return clamp(step, time.Millisecond, maxBackoff)
	}
	if mid := (last.shut+last.reopened)/2 - last.opened.at; !l.on() && last.closed() > time.Second/2 && c.accepted > last.accepted/2 {
		// It looks like the last cycle again, so narrow down when that reopened.
		for _, after := range [...]time.Duration{mid, last.length()} {
			if wait := c.opened.at + after - now; wait > 0 {
				return wait
			}
		}
	}
	if l.inFlight > 0 && now-c.ended < 2*l.latency+time.Second {
		return step // a reply may make room
	}
	step = min(max(step, 2*(now-c.ended)), maxBackoff)
	from := l.windowStart()
	for _, rung := range rungs {
		if wait := from + turns(rung, 1) + sendlog.Margin(turns(rung, 1)) - now; wait > 0 && wait < 2*step {
			return wait
		}
	}
	return min(step, max(now-c.ended, step/2))
}

// windowStart returns when a window that is not yet known probably opened: after the last gap that no known one accounts for.
func (l *Learner) windowStart() instant {
	from, known := l.this.opened.at, max(2*l.windows[0].period, turns(4, l.pace.rate))
	if len(l.cycles) < 2 && l.this.accepted < 1.5*l.windows[0].count {
		return from // that one may have been the tail of a longer window on the clock
	}
	if l.slots.on() {
		known = max(known, 3*l.latency)
	}
	for _, c := range slices.Backward(l.cycles) {
		if c.gap() > known {
			break
		}
		from = c.opened.at
	}
	return from
}
