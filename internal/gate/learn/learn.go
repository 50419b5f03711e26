// Package learn works out limits that a server does not advertise.
//
// Traffic against such a limit falls into cycles: some requests are accepted,
// one is refused, and after a gap the next is accepted. A [Learner] keeps the
// last few, and a trace of what was accepted. At each reopening it replays them
// through the kinds of limiter that people use, and keeps to those that would
// have refused where the server did: a pace, two windows and a concurrency at
// once. Each is a guess, and is tested when its account says that keeping to it
// may have cost as much as a test does.
package learn

import (
	"time"
)

// An instant is a time on the store's clock, counted from the Unix epoch. Zero means never.
type instant = time.Duration

// A Learner holds requests to what it has learned of one limit. The zero value has learned nothing.
type Learner struct {
	guesses
	trace  trace
	cycles []cycle // the last few
	this   cycle
	// undo is how things were before the latest reopening, until a reply shows that to be real.
	undo undo

	inFlight int
	busiest  float64       // about the most that have been in flight and accepted of late
	latency  time.Duration // of a success

	sent    int // which numbers the requests
	strikes strikes
}

type undo struct {
	guesses
	this cycle
}

// A Mark is what the learner needs to remember about a request in flight.
type Mark struct {
	number int
	sent   instant
	share  float64
	beside int // how many were in flight before it

	// Spare marks a request that may be one connection too many. Some limiters count those, idle ones too.
	Spare bool
}

// Memory is how long what has been learned lasts without use.
const Memory = 48 * time.Hour

const (
	// stale is the idle time after which every guess is tested at once.
	stale = time.Hour
	// slowestStart is the most that setting up a connection is taken to delay a request.
	slowestStart = 300 * time.Millisecond
	// queued is the most that a request is taken to wait at the server before it is counted.
	queued = 15 * time.Millisecond
)

// Start returns a learner whose only knowledge is a rough rate, in requests a second.
func Start(rate float64, now instant) Learner {
	var l Learner
	if rate > 0 {
		l.pace = pace{rate: rate, burst: 1, account: account{slack: 0.25, price: refusalWeight}}
		l.pace.resume(point{at: now}, now)
	}
	return l
}

func (l *Learner) last() *cycle {
	if len(l.cycles) == 0 {
		return &cycle{}
	}
	return &l.cycles[len(l.cycles)-1]
}

// Check returns the time before which the next request should not leave, and
// whether it should wait for a reply because enough are in flight.
func (l *Learner) Check(inFlight int, now instant) (at time.Duration, full bool) {
	l.inFlight = min(l.inFlight, inFlight) // a process that dies never reports back
	most := l.slots.trying
	if c := &l.this; c.shut == 0 {
		if at = max(l.windows[0].due(l.trace), l.windows[1].due(l.trace)); at != 0 {
			at += min(l.latency/2, queued)
		}
		if at = max(at, l.pace.next); l.slots.testing(l.inFlight) && l.inFlight < most {
			at = max(at, c.ended+l.latency*3/time.Duration(3*most-2)) // so that a limit on the rate would let the test through
		}
	} else if most = l.slots.most; most == 0 && c.inFlight == l.last().inFlight {
		most = c.inFlight // the second refusal with as many in flight
	}
	return at, most > 0 && l.inFlight >= most && now-l.this.ended < min(4*l.latency+time.Second, time.Minute)
}

// Send counts a request that leaves, as share requests. It reports whether
// the request may well be refused, so that others should wait to see how it does.
func (l *Learner) Send(share float64, now instant) (m Mark, test bool) {
	now = max(now, l.this.ended+1) // so that a time names one request
	here := point{now, l.trace.total()}
	spare := l.strikes.level > 0 && l.sent-l.strikes.upTo < 2 && (!l.this.told() && l.Rate() == 0 && l.doubt < 1 || l.this.heldShut())
	switch {
	case l.this.shut != 0:
		test = l.this.streak
		l.reopen(here)
	case l.this.opened.at == 0:
		l.this.opened, l.trace = here, trace{{now - 1, 0}}
	}
	for i := range l.windows {
		w := &l.windows[i]
		test = w.send(here) && (w.testing() || now-l.this.ended > w.period/10) || test
	}
	if l.pace.on() && l.pace.send(here, share, l.last().rtt) {
		l.pace, l.changed, l.undo = pace{}, true, undo{}
		l.suspect(1)
	}
	l.slots.send(l.inFlight)
	// This is where the last cycle was refused.
	test = test || !l.on() && l.doubt < 1 && l.this.accepted > 0 && l.this.accepted == l.last().accepted

	l.trace = append(l.trace.thin(l.cycles, now-l.longestWindow()), point{now, here.n + share})
	l.sent, l.doubt = l.sent+1, l.doubt*0.999
	m = Mark{l.sent, now, share, l.inFlight, spare || l.slots.testing(l.inFlight)}
	l.this.accepted, l.this.ended, l.inFlight = l.this.accepted+share, now, l.inFlight+1
	return m, test
}

// reopen learns from the cycle that a refusal ended, and starts the next.
func (l *Learner) reopen(here point) {
	c := l.this
	c.reopened, l.this, l.undo = here.at, cycle{opened: here}, undo{l.guesses, c}
	if c.accepted >= 1 { // one that was refused from the start says nothing of how much fits
		if l.changed {
			l.cycles, l.trace = nil, l.trace.since(c.opened)
		}
		l.cycles = append(l.cycles[max(len(l.cycles)+1-kept, 0):], c)
		l.guesses = l.refit(l.cycles)
	}
	l.resume(here, c.ended)
}

func (l *Learner) resume(here point, empty instant) {
	if l.pace.on() {
		l.pace.resume(here, empty)
	}
	for i := range l.windows {
		if w := &l.windows[i]; w.on() {
			w.resume(l.trace, here)
		}
	}
}

// Accept notes that a request was answered properly.
func (l *Learner) Accept(m Mark, now instant) {
	// One that is about to be refused may be among them, so a new height counts only by half.
	if by := float64(l.inFlight) - l.busiest; by > 0 {
		l.busiest += by / 2
	} else {
		l.busiest += by / 32
	}
	l.inFlight = max(l.inFlight-1, 0)
	if l.latency += (now - m.sent - l.latency) / time.Duration(clamp(l.sent-l.inFlight, 1, 8)); m.sent >= l.this.opened.at {
		l.undo = undo{}
	}
	// A window starts when its first request arrives, which on a new connection is nearer the reply.
	if len(l.trace) == 2 && m.sent == l.this.opened.at && l.this.shut == 0 {
		arrived := m.sent + min((now-m.sent)/2, slowestStart)
		l.this.opened.at, l.this.ended, l.trace[0].at, l.trace[1].at = arrived, arrived, arrived-1, arrived
	}
}

// Cancel notes that a request brought no news of the limit. counted is whether a limiter may have counted it.
func (l *Learner) Cancel(m Mark, counted bool) {
	l.inFlight = max(l.inFlight-1, 0)
	if counted {
		return
	}
	l.trace.takeBack(m.share, m.sent)
	if m.sent < l.this.opened.at {
		l.this.opened.n = max(l.this.opened.n-m.share, 0)
		l.last().accepted = max(l.last().accepted-m.share, 1)
	} else {
		l.this.accepted = max(l.this.accepted-m.share, 0)
	}
}

// Rest notes that nothing has been in flight or waiting for a while.
func (l *Learner) Rest(idle time.Duration, now instant) {
	l.inFlight = 0
	if l.this.opened.at == 0 || idle < max(5*time.Second, l.longest()) {
		return
	}
	if idle > stale {
		l.distrust()
	}
	// The limit has had time to recover, so the next run starts a cycle.
	here := point{now, l.trace.total()}
	l.this, l.undo = cycle{opened: here}, undo{}
	if l.resume(here, now-idle); !l.on() || idle > Memory {
		*l = Learner{}
	}
}

// longest is how long the guessed limits take to recover.
func (l *Learner) longest() time.Duration {
	return max(l.longestWindow(), turns(max(l.pace.burst, 4), l.pace.rate))
}

func (l *Learner) longestWindow() time.Duration { return max(l.windows[0].period, l.windows[1].period) }
