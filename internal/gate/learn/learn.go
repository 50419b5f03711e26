// Package learn works out limits that a server does not advertise.
//
// A [Learner] stores observations: a trace of what was accepted (trace.go), and
// the last few spells of refusal (spell.go) or delay (delay.go). At each it replays them
// through some hundreds of limiters of the kinds that people use (replay.go, candidates.go),
// and weighs each against the others and against chance (theory.go, weigh.go).
// The weights say when to look again (look.go), which limiters to keep to, and
// how likely those are to be too strict (adopt.go). Each is tested when keeping
// to it may have cost as much as a refusal does (guess.go).
//
// The likelihoods and shares in this package were tuned on the simulator.
// docs/benchmarks.md says on which seeds, and how to measure a change on others.
package learn

import (
	"cmp"
	"slices"
	"time"
)

// An instant is a time on the store's clock, counted from the Unix epoch. Zero means never.
type instant = time.Duration

const (
	// Memory is how long what has been learned lasts without use.
	Memory = 48 * time.Hour
	// stale is the idle time after which every guess is tested at once.
	stale = time.Hour
	// fade is what is left of the counts of strays and requests with each request: they span about 500.
	fade = 0.998
)

// A Learner holds requests to what it has learned of one limit. The zero value has learned nothing.
type Learner struct {
	trace   trace
	spells  []spell
	guesses []guess
	// former are the guesses that were in force when the latest spell began. Those made during it come and go with each reply.
	former []guess
	// began is the end of the last spell that has been forgotten, and depth how far a bucket was drawn down then.
	began instant
	depth float64

	strays, seen float64 // the spells that were chance, and the requests among which they came
	stray        float64 // what the latest spell will add to strays
	lucky        int     // how many refusals in a row have been chance

	shut     bool    // nothing has left since the last refusal
	reading  Reading // of that refusal
	sluggish bool    // requests have been held although they kept to the guesses
	relents  bool    // a request that was refused has been accepted

	sent     instant // when the latest request left
	inFlight int
	busiest  int           // the most that have been in flight and accepted since the last spell
	latency  time.Duration // of a success
	prompt   instant       // when the latest request left whose reply was not overdue
	lag      time.Duration // what the first overdue one since then took, or forever if the next took about as long
}

// A Mark is what the learner needs to remember about a request in flight.
type Mark struct {
	sent   instant
	share  float64
	beside int  // how many were in flight before it
	meek   bool // it kept to the guesses, and tested none

	// Spare marks a request that may be one connection too many. Some limiters count those, idle ones too.
	Spare bool
}

// Start returns a learner whose only knowledge is a rough rate, in requests a second.
func Start(rate float64) Learner {
	if rate <= 0 {
		return Learner{}
	}
	return Learner{guesses: []guess{{shape: pace, count: 1, rate: rate, slack: 0.25, price: refusalPrice}}}
}

// Rate returns the learned limit in requests a second, or zero.
func (l *Learner) Rate() (rate float64) {
	for i := range l.guesses {
		if g := &l.guesses[i]; g.shape != slots && (rate == 0 || g.rate < rate) {
			rate = g.rate
		}
	}
	return rate
}

// Idle reports that no request is in flight.
func (l *Learner) Idle() bool { return l.inFlight == 0 }

// Check returns the time before which the next request should not leave, and
// whether it should wait for a reply because enough are in flight.
func (l *Learner) Check(inFlight int, now instant) (at time.Duration, full bool) {
	l.inFlight = min(l.inFlight, inFlight) // a process that dies never reports back
	if l.shut && l.inFlight > 0 && l.strays < 2 {
		at = l.last().last + 2*l.last().rtt // those that followed the refused one will show whether it stands alone
	}
	for i := range l.guesses {
		switch g := &l.guesses[i]; {
		case g.shape == slots:
			full = l.inFlight >= g.most() && now-l.sent < min(4*l.latency+time.Second, time.Minute)
			if !full && l.inFlight == int(g.count) {
				at = max(at, l.sent+turns(l.latency.Seconds(), g.count+0.3)) // so that a limit on the rate would let the test through
			}
		case !l.shut: // otherwise the refusal has set the wait
			// A burst is spread a little, so that a refusal comes back before many more have left.
			at = max(at, g.due(l.trace), l.sent+min(l.last().rtt, turns(0.03, g.rate)))
		}
	}
	return at, full
}

// Send counts a request that leaves, as share requests. It reports whether
// the request may well be refused, so that others should wait to see how it does.
func (l *Learner) Send(share float64, now instant) (m Mark, risky bool) {
	now = max(now, l.sent+1) // so that a time names one request
	m = Mark{sent: now, share: share, beside: l.inFlight, meek: len(l.guesses) > 0}
	reopens := l.shut && l.lucky < remembered
	risky = l.shut && !l.reading.Chance
	l.trace, l.sent, l.shut = l.trace.add(share, now), now, false
	if beaten := slices.IndexFunc(l.guesses, func(g guess) bool { return g.beaten(l.trace, now) }); reopens || beaten >= 0 {
		before := len(l.guesses)
		l.revise(beaten, now)
		risky = risky || len(l.guesses) < before
	}
	binding := now
	for i := range l.guesses {
		g := &l.guesses[i]
		risky = g.send(&m) || risky
		binding = min(binding, now-g.period)
	}
	if len(l.trace) > min(64+80*len(l.spells), 320) {
		l.trace = l.trace.thin(l.spells, binding)
	}
	s := l.last()
	// What may have been an outage sets no guess. If it was a limit, that is met again after as many requests.
	if len(l.spells) == 1 && len(l.guesses) == 0 && s.shut-s.from > time.Second {
		risky = risky || l.trace.total() == 2*l.trace.by(s.end())+1
	}
	// The first requests after a refusal take no connection that would stay open, until that is known not to be its cause.
	if len(l.spells) > 0 && s.wait == 0 && l.trace.total()-l.trace.by(s.end()) <= 2 {
		m.Spare = m.Spare || len(l.spells) < remembered && l.Rate() == 0 || s.shut-s.from > time.Second/2
	}
	l.inFlight, l.strays, l.seen = l.inFlight+1, l.strays*fade, l.seen*fade+1
	return m, risky
}

// revise weighs again with no new refusal. beaten is the index of the guess that a test has shown to be wrong, or -1.
func (l *Learner) revise(beaten int, now instant) {
	before := l.guesses
	if beaten >= 0 {
		l.former = before
	}
	if l.guesses = l.weigh(now).guesses; beaten < 0 {
		return
	}
	wrong := before[beaten]
	if wrong.shape == pace && len(l.spells) == 1 {
		l.guesses = nil // the next refusal will say more than another guess
	}
	l.guesses = slices.DeleteFunc(l.guesses, func(g guess) bool {
		return g.rate <= wrong.rate && !slices.ContainsFunc(before, func(other guess) bool { return other != wrong && other.like(&g) })
	})
	for i := range l.guesses {
		if g := &l.guesses[i]; g.rate > wrong.rate && g.cheapWindow() {
			g.kept = g.patience() // the test goes on
		}
	}
}

// Accept notes that a request was answered properly.
func (l *Learner) Accept(m Mark, wasRefused bool, now instant) {
	l.relents = l.relents || wasRefused
	l.busiest, l.inFlight = max(l.busiest, min(m.beside+1, l.inFlight)), max(l.inFlight-1, 0)
	took := now - m.sent
	if l.latency > 0 && took > l.overdue() {
		l.delay(m, now)
		took = 3 * l.latency // what is usual changes only step by step
	} else {
		l.prompt, l.lag = max(l.prompt, m.sent), 0
	}
	// A window starts when its first request arrives, which on a new connection is nearer the reply.
	if t := l.trace; len(t) > 2 && t[1].n == 1 && t[2].n == 2 && m.sent == t[2].at && 2*took < l.latency {
		t[1].at = min(t[1].at+l.latency-took, t[2].at-1)
		t[0].at, l.latency = t[1].at-1, 0
	}
	l.latency = cmp.Or(l.latency, took)
	l.latency += (took - l.latency) / 8
}

// Cancel notes that a request brought no news of the limit. counted is whether a limiter may have counted it.
func (l *Learner) Cancel(m Mark, counted bool) {
	if l.inFlight = max(l.inFlight-1, 0); !counted {
		l.trace = l.trace.takeBack(m.share, m.sent)
	}
}

// Rest notes that nothing has been in flight or waiting for a while.
func (l *Learner) Rest(idle time.Duration) {
	switch l.inFlight = 0; {
	case idle > Memory, idle > 5*time.Second && len(l.guesses) == 0:
		*l = Learner{}
	case idle > stale:
		for i := range l.guesses {
			g := &l.guesses[i]
			g.kept = max(g.kept, g.patience())
		}
	}
}
