package learn

import (
	"cmp"
	"slices"
	"time"
)

// A Refusal is what a server said in refusing.
type Refusal struct {
	Wait     time.Duration // as announced, or zero
	Rounding time.Duration // the most by which Wait may have been rounded up
	// Doubtful marks a reply that may be no refusal: a bare 503 or 403, or a closed connection.
	Doubtful bool
	// Named marks one that says which limit it comes from, and so is no chance.
	Named bool
	// Uncertain marks one that leaves a write in doubt.
	Uncertain bool
	// Again marks a request that has been refused before, while others have got through since. It may be at fault.
	Again bool
}

// A Reading is what the learner makes of a refusal.
type Reading struct {
	// Chance says that it stands alone, and need hold no other request.
	Chance bool
	// Fits says that some limiter is very likely to be behind it.
	Fits bool
	// Limit says that it is believed to be a refusal, which only a doubtful one may not be.
	Limit bool
	// Backoff is how long all should wait, if no wait was announced.
	Backoff time.Duration
}

const (
	// remembered is how many spells are kept.
	remembered = 12
	// longestWait is the announced wait from which nothing is learned. A ban or
	// a daily quota is no guide to a pace, and asking again costs one refusal in a long while.
	longestWait = 10 * time.Minute
)

// A spell is the refusals of requests that were on their way together, or had no success between them.
type spell struct {
	from, last instant       // when the first and the last of them left
	shut       instant       // the limit is known to have been shut until then
	wait       time.Duration // the last that was announced, or zero
	rtt        time.Duration // the least time that one took to come back

	refusals float64
	evidence float64 // how many would have to be chance. One that names its limit counts as several
	inFlight int     // the fewest requests that the server was still serving at one of them
	beside   int     // the most that were in flight when one left
	busiest  int     // and the most that it had accepted at once since the spell before

	plain     bool // one was not in doubt
	uncertain bool // one left a write in doubt
	held      bool // they were not refused, only held up
	meek      bool // the first had kept to the guesses
	test      bool // or had gone faster than they allow
}

// jitter is how far the server's idea of when a request came may differ from heed's.
func (s *spell) jitter() time.Duration { return min(time.Millisecond+s.rtt/5, 50*time.Millisecond) }

// end is when the last request left that may have reached the server before the spell's last.
// One that got through while the limit is known to have been shut must have overtaken it.
func (s *spell) end() instant { return s.last + max(s.jitter(), min(s.shut-s.last, s.rtt)) }

// dear reports that another such spell would cost more than its refusals.
func (s *spell) dear() bool { return s.uncertain || s.held }

func (s *spell) join(next *spell) {
	s.last, s.shut, s.wait = max(s.last, next.last), max(s.shut, next.shut), cmp.Or(next.wait, s.wait)
	s.rtt, s.inFlight, s.beside = min(s.rtt, next.rtt), min(s.inFlight, next.inFlight), max(s.beside, next.beside)
	s.refusals, s.evidence, s.busiest = s.refusals+next.refusals, s.evidence+next.evidence, max(s.busiest, next.busiest)
	s.plain, s.uncertain, s.held = s.plain || next.plain, s.uncertain || next.uncertain, s.held && next.held
}

func (l *Learner) last() *spell {
	if len(l.spells) == 0 {
		return &spell{}
	}
	return &l.spells[len(l.spells)-1]
}

// Refuse notes a refusal.
func (l *Learner) Refuse(m Mark, r Refusal, now instant) Reading {
	l.Cancel(m, false)
	crowded := l.last().inFlight > 0 && m.beside >= l.last().inFlight // as at the last refusal, so that may be the cause
	switch {
	case r.Wait > longestWait:
		*l = Learner{inFlight: l.inFlight}
		return Reading{Limit: !r.Doubtful}
	case r.Again && (l.busiest > 0 || r.Wait > 0) && !crowded && l.Rate() < 10 && l.Disown(): // a faster guess does little harm
		return Reading{Limit: !r.Doubtful}
	case len(l.trace) == 0, r.Doubtful && len(l.guesses) > 0 && l.last().plain: // the limit speaks in another way
		return Reading{Chance: true, Limit: !r.Doubtful}
	}
	s := spell{
		from: m.sent, last: m.sent, shut: m.sent + max(r.Wait-r.Rounding, 0), wait: r.Wait, rtt: now - m.sent,
		refusals: 1, evidence: 1, inFlight: l.inFlight, beside: m.beside, busiest: l.busiest,
		plain: !r.Doubtful, uncertain: r.Uncertain, meek: m.meek, test: l.Rate() > 0 && !m.meek,
	}
	if r.Named {
		s.evidence = 4
	}
	// Of many that were on their way together, most add little.
	n := uint(l.last().refusals + 1)
	follows := l.shut && n > 4 && n&(n-1) != 0 && l.inFlight > 0
	l.record(s)
	l.busiest, l.reading.Backoff = 0, 0
	// Weighing takes a millisecond, so where refusals keep being chance only some are weighed.
	if l.lucky++; !l.reading.Chance || l.last().evidence > 2 {
		l.lucky = 0
	}
	if l.shut = true; !follows && (l.lucky < remembered || l.lucky%4 == 0) {
		f := l.weigh(now)
		l.guesses, l.reading = f.guesses, l.read(&f, now)
		// The requests that a dropped guess was holding would all leave at once.
		l.reading.Chance = l.reading.Chance && len(l.guesses) >= len(l.former)
	}
	return l.reading
}

// Relents reports that a request which was refused has been accepted.
func (l *Learner) Relents() bool { return l.relents }

// Disown is told of a request that may be at fault. If there have been few refusals, and no refused request
// has ever got through, they may all have been such. It then forgets them, and reports that.
func (l *Learner) Disown() bool {
	if l.relents || len(l.spells) > 5 {
		return false
	}
	l.spells, l.guesses, l.former, l.busiest = nil, nil, nil, 0
	return true
}

// record adds a spell, and joins those that belong together.
func (l *Learner) record(s spell) {
	before := l.last().from
	i, _ := slices.BinarySearchFunc(l.spells, s, func(a, b spell) int { return cmp.Compare(a.from, b.from) })
	l.spells = slices.Insert(l.spells, i, s)
	for i := len(l.spells) - 1; i > 0; i-- {
		a, b := &l.spells[i-1], &l.spells[i]
		if b.from <= max(a.from+a.rtt, a.last)+a.jitter() || l.trace.by(b.from) <= l.trace.by(a.end()) {
			a.join(b)
			l.spells = slices.Delete(l.spells, i, i+1)
		}
	}
	if len(l.spells) > remembered {
		l.forget()
	}
	if l.last().from > before {
		l.strays, l.former = l.strays+l.stray, l.guesses
	}
}

// forget drops a spell that the next follows closely, or else the oldest.
func (l *Learner) forget() {
	closest, gap := -1, (l.trace.total()-l.trace.by(l.spells[0].from))/(4*remembered)
	for i := range remembered / 2 {
		if n := l.trace.by(l.spells[i+1].from) - l.trace.by(l.spells[i].from); n < gap {
			closest, gap = i, n
		}
	}
	if closest < 0 {
		closest, l.began, l.depth = 0, l.spells[0].end(), 0
		for i := range l.guesses {
			l.depth = max(l.depth, l.guesses[i].size)
		}
		l.trace = l.trace[max(l.trace.after(l.began-2*longestWait)-1, 0):]
	}
	l.spells = slices.Delete(l.spells, closest, closest+1)
}
