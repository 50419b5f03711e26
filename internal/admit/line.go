package admit

import (
	"container/list"
	"slices"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/watch"
)

const (
	// maxAwake bounds how many of a line's requests ask the gate together.
	maxAwake = 64
	// brief is a wait, or a difference between two, that is not worth telling anyone of.
	brief = 100 * time.Millisecond
)

// A line is the requests of this process that are waiting for the same thing,
// in order. Only those at its head ask the gate; the rest sleep at no cost, so
// ten thousand waiting goroutines load the store like one.
type line struct {
	key     lineKey
	waiters list.List // of *Permit
	awake   int
	width   int // how many may be awake: it grows while nobody is turned back

	last      watch.Wait // the latest that turned the head back; Until is zero unless it is firm and in force
	announced watch.Wait // the latest that was news
	moved     time.Time  // when a request was last admitted
	free      time.Time  // when the latest wait that was no guess ends
}

// A lineKey is what must be equal for one request's answer to hold for another.
type lineKey struct {
	job                        string
	lane                       uint64
	priority                   int
	kind                       any
	workers                    *Workers
	repeatable, retry, peeking bool
}

func (p *Permit) lineKey() lineKey {
	c := p.claim
	key := lineKey{c.Member.Job, 0, c.Priority, c.Kind, c.Workers, c.Repeatable, c.Retry, p.peeking}
	p.scope.View(func(state *gate.State) { key.lane = state.Lane(c.Route) })
	return key
}

func (l *line) head() *Permit { return l.waiters.Front().Value.(*Permit) }

func (l *line) signal(chosen func(*Permit) bool) {
	for e := l.waiters.Front(); e != nil; e = e.Next() {
		if p := e.Value.(*Permit); chosen(p) {
			p.signal()
		}
	}
}

func (p *Permit) signal() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// join puts p at the end of its line. Unless always is set, it does so only if others are waiting already.
func (s *Scope) join(p *Permit, always bool) {
	if !always && !s.queued.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := p.lineKey()
	i := slices.IndexFunc(s.lines, func(l *line) bool { return l.key == key })
	if i < 0 {
		if !always {
			return
		}
		i, s.lines = len(s.lines), append(s.lines, &line{key: key, width: 1, moved: time.Now()})
		s.queued.Store(true)
	}
	l := s.lines[i]
	p.line, p.place, p.wake, p.joined = l, l.waiters.PushBack(p), make(chan struct{}, 1), time.Now()
	if head := l.head(); p.claim.First && head != p {
		l.waiters.MoveToFront(p.place)
		head.awake, p.awake = false, true
		return
	}
	if p.awake = l.awake < l.width && l.awake == l.waiters.Len()-1; p.awake {
		l.awake++
	}
}

// leave takes p out of its line, if it is in one, and wakes those that are next. The head is always awake.
func (s *Scope) leave(p *Permit, admitted, atOnce bool) {
	l := p.line
	if l == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.waiters.Remove(p.place); p.awake {
		l.awake--
	}
	p.line, p.awake = nil, false
	if admitted {
		l.moved, l.last.Until = time.Now(), time.Time{}
		if atOnce {
			l.width = min(2*l.width, maxAwake)
		}
	}
	if l.waiters.Len() == 0 {
		s.lines = slices.DeleteFunc(s.lines, func(other *line) bool { return other == l })
		s.queued.Store(len(s.lines) > 0)
	}
	for e := l.waiters.Front(); e != nil && (l.awake < l.width || e.Prev() == nil); e = e.Next() {
		if next := e.Value.(*Permit); !next.awake {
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
	last   watch.Wait
	moved  time.Time
	free   time.Time // since when only guesses have held it
	strays bool      // replies have shown that it belongs in another line
}

func (s *Scope) standing(p *Permit) standing {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := p.line
	at := standing{p.awake, l.waiters.Len() - 1, l.last, l.moved, l.free, p.lineKey() != l.key}
	if at.free.Before(p.joined) {
		at.free = p.joined
	}
	return at
}

// turnBack records that the gate told p to wait. Only the head stays awake to
// ask again. It reports whether the wait is news.
func (s *Scope) turnBack(p *Permit, w watch.Wait, now time.Time) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := p.line
	if l.width = max(l.width/2, 1); w.Wait > brief {
		l.width = 1
	}
	if p.awake && l.head() != p {
		p.awake = false
		l.awake--
	}
	if !w.Guess {
		l.free = w.Until
	}
	longer := w.Wait > brief && w.Until.Sub(l.last.Until) > brief
	if l.last = w; w.Soft {
		l.last.Until = time.Time{}
	} else if longer {
		// Those who may not want to wait that long hear of it now, not when their turn comes.
		l.signal(func(other *Permit) bool {
			return other != p && (other.claim.Watched || other.unweighed.Load() || !other.claim.Fits(w.Until, now))
		})
	}
	if news = isNews(w, l.announced, now); news {
		l.announced = w
	}
	return news
}

// isNews reports whether w is another wait than the one that was announced.
func isNews(w, was watch.Wait, now time.Time) bool {
	// Several replies may each give one wait, a moment apart, as a spent quota or as a Retry-After.
	sameEnd := !w.Soft && !was.Soft && w.Source == was.Source && w.Until.Sub(was.Until).Abs() <= brief
	switch {
	case w.Basis != was.Basis:
		return !sameEnd || was.Wait < time.Second // so short a wait for a quota is shown to nobody
	case w.Soft, sameEnd && was.Wait > brief:
		return false
	}
	return w.Until.Sub(was.Until) > brief || !was.Until.After(now)
}

// nudge wakes the heads that are waiting for a reply, and every waiter that a reply has moved to another lane.
func (s *Scope) nudge() {
	if !s.queued.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	routing := s.routing
	s.View(func(state *gate.State) { s.routing = state.Routing() })
	for _, l := range s.lines {
		if s.routing != routing {
			l.signal(func(*Permit) bool { return true })
		} else if l.last.Soft || l.last.Basis == gate.BasisOutage {
			l.head().signal()
		}
	}
}

// Reconsider sends the head of each line back to the gate, after a change made by hand.
func (s *Scope) Reconsider() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lines {
		l.last.Until = time.Time{}
		l.head().signal()
	}
}
