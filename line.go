package heed

import (
	"container/list"
	"slices"
	"time"

	"github.com/heed/heed/internal/gate"
)

// maxAwake bounds how many of a line's requests ask the gate together.
const maxAwake = 64

// A line is the requests of this process that are waiting for the same thing,
// in order. Only those at its head ask the gate; the rest sleep at no cost, so
// ten thousand waiting goroutines load the store like one.
type line struct {
	key     lineKey
	waiters list.List // of *waiter
	awake   int
	width   int // how many may be awake: it grows while nobody is turned back

	last      gate.Decision // the latest that turned the head back
	until     time.Time     // and its end
	announced time.Time     // the end of the last wait reported as an event
	basis     string        // and its basis
	moved     time.Time     // when a request was last admitted
}

// A lineKey is what must be equal for one request's answer to hold for another.
type lineKey struct {
	job        string
	lane       uint64
	settings   *settings
	workers    *Workers
	repeatable bool
	retry      bool
	peeking    bool
}

type waiter struct {
	line  *line
	place *list.Element
	wake  chan struct{}
	awake bool
	// unweighed marks a request with a cost that has not been compared with the quotas yet.
	unweighed bool
	// bound is the longest single wait that it accepts, and deadline the latest end.
	bound    time.Duration
	deadline time.Time
	watcher  *watcher
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// fits reports whether w can sit out a wait that ends at until.
func (w *waiter) fits(until, now time.Time) bool {
	return !until.After(now) || until.Sub(now) <= w.bound && (w.deadline.IsZero() || !until.After(w.deadline))
}

// patience is the longest wait that fits from now. It is never zero, which the gate takes for any.
func (w *waiter) patience() time.Duration {
	if w.deadline.IsZero() {
		return max(w.bound, 1)
	}
	return max(min(w.bound, time.Until(w.deadline)), 1)
}

// join puts w at the end of its line. Unless always is set, it does so only
// if others are waiting already.
func (s *shared) join(w *waiter, key lineKey, route gate.Route, always bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.lines) == 0 && !always {
		return
	}
	if s.state != nil {
		key.lane = s.state.Lane(route)
	}
	i := slices.IndexFunc(s.lines, func(l *line) bool { return l.key == key })
	if i < 0 {
		if !always {
			return
		}
		i, s.lines = len(s.lines), append(s.lines, &line{key: key, width: 1, moved: time.Now()})
	}
	l := s.lines[i]
	w.line, w.place, w.wake = l, l.waiters.PushBack(w), make(chan struct{}, 1)
	if w.awake = l.awake < l.width && l.awake == l.waiters.Len()-1; w.awake {
		l.awake++
	}
}

// leave takes w out of its line, if it is in one, and wakes those that are next.
// The head is always awake.
func (s *shared) leave(w *waiter, admitted, atOnce bool) {
	l := w.line
	if l == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.waiters.Remove(w.place)
	if w.awake {
		l.awake--
	}
	w.line, w.awake = nil, false
	if admitted {
		l.moved, l.until = time.Now(), time.Time{}
		if atOnce {
			l.width = min(2*l.width, maxAwake)
		}
	}
	if l.waiters.Len() == 0 {
		s.lines = slices.DeleteFunc(s.lines, func(other *line) bool { return other == l })
	}
	for e := l.waiters.Front(); e != nil && (l.awake < l.width || e.Prev() == nil); e = e.Next() {
		if next := e.Value.(*waiter); !next.awake {
			next.awake = true
			l.awake++
			next.signal()
		}
	}
}

// A standing is what a waiter needs to know of its line.
type standing struct {
	awake  bool
	behind int
	last   gate.Decision
	until  time.Time
	moved  time.Time
	strays bool // replies have shown that it belongs in another line
}

func (s *shared) standing(w *waiter, route gate.Route) standing {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := w.line
	return standing{w.awake, l.waiters.Len() - 1, l.last, l.until, l.moved, s.state != nil && s.state.Lane(route) != l.key.lane}
}

// weigh asks, once and on a copy of the state, whether w's request can ever fit.
// One that cannot should not have to reach the head of its line to hear so.
func (s *shared) weigh(w *waiter, r *gate.Request) (d gate.Decision) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !w.unweighed || w.line.until.IsZero() || s.state == nil {
		return d
	}
	w.unweighed = false
	var state gate.State
	if state.Decode(s.state.Encode(nil)) == nil {
		d = state.Admit(r, new(gate.Ticket), localNow()+s.offset)
	}
	return d
}

// reconsider sends the head of each line back to the gate, after a change made by hand.
func (s *shared) reconsider() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lines {
		l.until = time.Time{}
		l.waiters.Front().Value.(*waiter).signal()
	}
}

// turnBack records that the gate told w to wait. Only the head stays awake to
// ask again. It reports whether the wait is news, to be sent as an event.
func (s *shared) turnBack(w *waiter, d gate.Decision, now time.Time) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := w.line
	if l.width = max(l.width/2, 1); d.Wait > recheck/10 {
		l.width = 1
	}
	if w.awake && l.waiters.Front() != w.place {
		w.awake = false
		l.awake--
	}
	until := now.Add(d.Wait)
	const jitter = 100 * time.Millisecond
	longer := until.Sub(l.until) > jitter && d.Wait > jitter
	l.last, l.until = d, until
	if d.Soft {
		l.until = time.Time{}
	} else if longer {
		// Those who cannot wait that long are told now, not when their turn comes.
		for e := l.waiters.Front(); e != nil; e = e.Next() {
			other := e.Value.(*waiter)
			other.watcher.expect(until)
			if other != w && (other.unweighed || !other.fits(until, now)) {
				other.signal()
			}
		}
	}
	if news = d.Basis != l.basis || !d.Soft && (until.Sub(l.announced) > jitter || !l.announced.After(now)); news {
		l.basis, l.announced = d.Basis, until
	}
	return news
}

// nudge wakes the heads that are waiting for a reply, and every waiter that a
// reply has moved to another lane. The caller holds s.mu.
func (s *shared) nudge() {
	resorted := s.state.Routing() != s.routing
	s.routing = s.state.Routing()
	for _, l := range s.lines {
		if resorted {
			for e := l.waiters.Front(); e != nil; e = e.Next() {
				e.Value.(*waiter).signal()
			}
		} else if l.last.Soft || l.last.Basis == BasisOutage {
			l.waiters.Front().Value.(*waiter).signal()
		}
	}
}
