package learn

import (
	"math"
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
	// Limit says that it is believed to be a refusal, which only a doubtful one may not be.
	Limit bool
	// Backoff is how long all should wait, if no wait was announced.
	Backoff time.Duration
}

// longestWait is the announced wait from which nothing is learned. A ban or
// a daily quota is no guide to a pace, and asking again costs one refusal in a long while.
const longestWait = 10 * time.Minute

// strikes counts the refusals up to one request, each fading with the requests since.
type strikes struct {
	level float64
	upTo  int
}

// Two refusals within three requests make a streak.
const fade, streak = 0.9, 1.7

// add counts a refusal, and reports that those before it had come to nothing.
func (s *strikes) add(number int, again bool) (fizzled bool) {
	weight, faded := 1.0, math.Pow(fade, math.Abs(float64(number-s.upTo)))
	if again && s.level < 1.3 {
		weight = 0.5 // a few bad rows come round together
	}
	if fizzled = s.level > 0 && s.level*faded < 0.3; number > s.upTo {
		s.level, s.upTo = weight+s.level*faded, number
	} else {
		s.level += weight * faded
	}
	return fizzled
}

// Refuse notes a refusal.
func (l *Learner) Refuse(m Mark, r Refusal, now instant) Reading {
	l.Cancel(m, false)
	if r.Doubtful && l.on() && !l.bare {
		return Reading{Chance: true} // the limit speaks in another way
	}
	c := &l.this
	switch {
	case !r.Again || r.Wait == 0 || r.Wait != l.last().wait:
	case !l.on():
		l.changed = true // a few bad rows, taking turns, would fit a slow pace
	case len(l.cycles) <= 4 && (len(l.cycles) > 1 || !l.pace.testing()): // a first test often ends on such a request
		l.Disown()
	}
	fizzled := l.strikes.add(m.number, r.Again && !r.Doubtful)
	if l.strikes.level > streak+l.doubt+2 {
		l.doubt = max(l.doubt-1, 0)
	}
	if m.sent < c.opened.at || c.opened.at == 0 {
		return Reading{Chance: true, Limit: !r.Doubtful || l.plausible(now)} // that cycle is over
	}
	sure, first, crowded := l.sure(&r), c.shut == 0, l.slots.testing(m.beside)
	switch {
	case r.Wait > 0:
	case c.accepted < 1 && l.undo.this.shut != 0:
		l.takeBackReopening()
		c.shut, first, crowded = max(c.shut, m.sent), true, false
	case first && !sure && c.accepted >= 1 && !crowded && (!l.testing() || l.doubt > 0.5):
		// It stands alone so far. The next request goes at once, and will tell.
		switch l.pace.next = min(l.pace.next, m.sent); {
		case l.testing():
		case l.Rate() > 0:
			l.miss(c)
		case fizzled:
			l.suspect(0.25)
		}
		return Reading{Chance: true, Limit: !r.Doubtful || l.bare && (l.on() || l.changed)}
	}

	// Requests that were already on their way may be refused among successes, which shows no closure.
	c.shut, c.inFlight, c.refusals, c.rtt = max(c.shut, c.ended), l.inFlight, c.refusals+1, now-m.sent
	c.plain, c.streak, c.uncertain = c.plain || !r.Doubtful, c.streak || sure, c.uncertain || r.Uncertain
	read := Reading{Limit: !r.Doubtful || l.plausible(now)}
	switch {
	case r.Wait > longestWait:
		*l = Learner{inFlight: l.inFlight, sent: l.sent}
	case r.Wait > 0:
		c.shut, c.wait = max(c.shut, m.sent+r.Wait-r.Rounding), r.Wait
		read.Chance = l.doubt >= 1 && !l.last().streak && !c.streak && !l.on()
	case first:
		read.Backoff = max(l.backoff(crowded, now), min(c.ended-m.sent, c.rtt)) // until those that followed it could be refused too
	}
	return read
}

// sure reports a refusal that is not to be put down to chance.
func (l *Learner) sure(r *Refusal) bool {
	return l.strikes.level > streak+l.doubt || r.Named || r.Uncertain && l.on()
}

// takeBackReopening goes on with the cycle before, since nothing got through.
func (l *Learner) takeBackReopening() {
	doubt := min(l.undo.doubt, l.doubt)
	if l.this = l.undo.this; len(l.cycles) > 0 && l.last().ended == l.this.ended {
		l.this, l.cycles = *l.last(), l.cycles[:len(l.cycles)-1]
	}
	l.guesses, l.undo = l.undo.guesses, undo{}
	l.doubt = doubt
}

// plausible reports whether a limit accounts for the present refusals better than an outage or chance does.
func (l *Learner) plausible(now instant) bool {
	shut := now - l.this.ended
	switch {
	case l.this.shut == 0:
		return l.on()
	case l.on():
		return shut < max(time.Minute, 2*l.longest())
	default:
		// Once may be an outage. Twice, with successes between, is how a limit behaves.
		return len(l.cycles) > 0 && l.doubt < 1 && shut < max(3*time.Second, 2*l.last().length())
	}
}
