package learn

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// change is how likely it is that the limit is another after each spell.
	change = 0.0055
	// lifted is how likely it is that a limit which changes is gone.
	lifted = 0.2
	// overloads is how common a server is that refuses two requests in five at random, beside one that seldom refuses any.
	overloads = 0.2
	// mostGuesses is how many limits are kept to at once.
	mostGuesses = 3
)

// An inquiry looks for limiters, one at a time, behind the spells that none before explains.
type inquiry struct {
	*Learner
	totals  []float64 // the requests accepted by the end of each spell
	replays []*replay
	penalty span    // how long one lasts, if the spells that were seen to last are that
	shared  float64 // how likely it is that someone else spends from the limit
	// overloaded is the weight of a server that refuses many requests at random. It counts towards there being no limiter.
	// Some limiter always fits its refusals, and each a slower one.
	overloaded float64

	// How likely each spell is by the limiters found so far, by chance, and by some other cause.
	known, luck, other [remembered]float64
	explained          [remembered]bool
}

func (l *Learner) inquire() *inquiry {
	e := &inquiry{Learner: l, penalty: span{most: forever}, shared: 0.12}
	for i := range l.spells {
		e.totals = append(e.totals, l.trace.by(l.spells[i].end()))
		if d := e.lasted(i); d.least > time.Second/2 {
			e.penalty = span{max(e.penalty.least, d.least), min(e.penalty.most, d.most)}
		}
		if l.spells[i].meek {
			e.shared = min(e.shared+1/float64(len(l.spells)+1), 0.9)
		}
	}
	e.replays = l.candidates(e.totals)
	return e
}

// otherwise is how likely spell i is without the limiter that is being looked for.
func (e *inquiry) otherwise(i int) float64 { return e.known[i] + e.luck[i] + e.other[i] }

// A finding is what the observations come to.
type finding struct {
	guesses []guess
	// openings are when the latest spell may end.
	openings []opening
	// luck and other are how likely it is to be chance, and to have some cause that is not known.
	luck, other float64
	// proven is how likely it is to come from a limit that has been kept to.
	proven float64
}

// weigh works out what to keep to, and when the latest spell may end.
func (l *Learner) weigh(now instant) (f finding) {
	n := len(l.spells)
	if n == 0 {
		return f
	}
	e, s := l.inquire(), l.last()
	unexplained := 1.0 // of the latest spell
	for len(f.guesses) < mostGuesses && slices.Contains(e.explained[:n], false) {
		theories, none := e.theories()
		whole := unexplained
		for i := range theories {
			t := &theories[i]
			share := whole * t.weight * t.fits[n-1] / (t.fits[n-1] + e.otherwise(n-1))
			if t.familiar > 0 {
				f.proven += share
			}
			if unexplained -= share; l.shut && share > 1e-4 {
				f.openings = append(f.openings, e.opening(t, share, now))
			}
		}
		best := choose(theories, none)
		if best == nil || n == 1 && (!s.plain || s.evidence < 2) { // one refusal sets no pace
			break
		}
		g, before := e.adopt(best, theories, none), e.explained
		for i := range n {
			e.explained[i] = e.explained[i] || best.fits[i] > e.otherwise(i)
			e.known[i] += best.fits[i]
		}
		if before == e.explained {
			break
		}
		if !slices.ContainsFunc(f.guesses, func(other guess) bool { return g.like(&other) }) {
			f.guesses = append(f.guesses, g)
		}
	}
	f.luck = unexplained * e.luck[n-1] / (e.luck[n-1] + e.other[n-1])
	f.other = unexplained - f.luck
	speed := (e.totals[n-1] - l.trace.by(s.from-time.Second) + 1) / clamp(s.from-l.trace[0].at, time.Millisecond, time.Second).Seconds()
	f.openings = append(f.openings, opening{at: now, weight: f.luck, haste: speed}, opening{at: doubled(s, now), weight: f.other, haste: min(speed, 7, 10/(now-s.from).Seconds())})
	return f
}

// theories returns the limiters that may be behind the unexplained spells, the likeliest first, and the weight of there being none.
func (e *inquiry) theories() (all []theory, none float64) {
	var open []int
	for i := len(e.spells) - 1; i >= 0 && len(open) < 3; i-- {
		if !e.explained[i] {
			open = append(open, i)
		}
	}
	for _, r := range e.replays {
		for _, i := range open {
			all = e.propose(all, r, i, r.last[i], false)
		}
		// The window in force stays in the running as a sliding one, which a vague trace may not show to be full at the latest spells.
		if g := (&theory{replay: r}).among(e.former); g != nil && r.kind == sliding && g.slack < 1 {
			all = e.add(all, r, g.count, g.count+1, false)
		}
		for _, i := range open {
			if p := e.penalty; p.least > 0 && p.least-p.least/10 < p.most && (r.kind == anchored || r.kind == bucket && r.size == 0 && e.spells[i].wait > 0) {
				all = e.propose(all, r, i, r.first[i], true)
			}
		}
	}

	// Go through the observations in order: each run of successes, and the spell that ended it.
	wary := 1 / (1 + math.Pow(e.strays/2, 4)) / float64(len(open)) // where chance is common, a limit must show more
	before, strays := e.trace.by(e.began), 0.0
	for i := range len(e.spells) + 1 {
		none = e.renew(all, none, i, wary)
		if i == len(e.spells) {
			none = e.observe(all, none, i, e.trace.total()-before)
			break
		}
		e.chances(i, strays)
		none = e.observe(all, none, i, e.totals[i]-before)
		before, strays = e.totals[i], strays+e.stray
	}
	all = slices.DeleteFunc(all, func(t theory) bool { return t.weight < 1e-5 })
	slices.SortFunc(all, func(a, b theory) int { return cmp.Compare(b.weight, a.weight) })
	return all, none + e.overloaded
}

// renew moves a little of the weight back to where it began, since the limit may have changed before spell i. It returns that of none.
func (e *inquiry) renew(all []theory, none float64, i int, wary float64) float64 {
	share, novel, familiar, gone := change, 1.0, 1.0, 1.0
	switch {
	case i == 0 && e.began == 0: // nothing was known
		share, familiar = 1, 0
	case i == 0: // the guesses stand for the spells that have been forgotten
		share, novel = 1, 0.01
	}
	if familiar > 0 && len(e.former) > 0 && !slices.Contains(e.explained[:], true) {
		gone = lifted
	}
	for j := range all {
		t := &all[j]
		t.weight += share * (wary*(novel*t.prior+familiar*t.familiar) - t.weight)
	}
	if e.overloaded *= 1 - share; e.began == 0 {
		e.overloaded += share * overloads * gone
	}
	return none + share*(gone-none)
}

// observe reweighs the theories by a flow of successes, and by spell i if that has come. It returns the weight of none.
func (e *inquiry) observe(all []theory, none float64, i int, flow float64) float64 {
	const drift = 0.2 // how likely a replay is to have lost count of when the windows that requests open begin
	refused, otherwise := i < len(e.spells), 1.0
	var lasted span
	var penal, brief bool
	if refused {
		s, p := &e.spells[i], e.penalty.least
		otherwise, lasted = e.otherwise(i), e.lasted(i)
		penal = lasted.most > p-p/10 && (s.wait == 0 || lasted.least >= p/2)
		brief = lasted.least < 2*(s.rtt+s.jitter())
		if e.overloaded *= math.Pow(0.4, s.evidence) * e.asked(i); s.wait > 0 && s.last-s.from >= s.wait {
			e.overloaded *= 30 // few limiters are still shut when their wait is over
		}
	}
	e.overloaded *= math.Pow(0.6, flow)
	survived, sum := none, none*otherwise+e.overloaded
	for j := range all {
		t := &all[j]
		held := t.holds(t.peak[i], flow, e.shared)
		accepts, drifted := held, t.kind == anchored && flow > 2*t.edge && t.peak[i] < 2*t.edge
		if drifted {
			accepts = max(held, drift)
		}
		t.weight *= accepts
		if survived += t.weight; refused {
			full := t.last[i]
			if t.penalty {
				full = t.first[i]
			}
			if room := t.holds(full, flow, e.shared); penal || !t.penalty {
				if full > t.next[i] {
					t.fits[i] = (1 - room/held) / (1 + t.passed[i])
					if t.shape() == pace { // it might have reopened at any moment, so it is unlikely to have picked that one
						t.fits[i] *= min(0.3+t.speed*(lasted.most-lasted.least).Seconds(), 1)
					}
				}
				timing := 0.0
				if brief { // near its edge, timing alone brings a refusal now and then
					timing = 3 * min(room, 1-room) / (flow + 3)
				}
				t.fits[i] = max(t.fits[i], timing)
			}
			if drifted && lasted.least < t.period {
				t.fits[i] = max(t.fits[i]*held/accepts, drift/t.edge)
			}
			t.weight *= t.fits[i] + otherwise
		}
		sum += t.weight
	}
	for j := range all {
		all[j].weight /= sum
	}
	if e.overloaded /= sum; refused {
		stray := survived*e.luck[i]/sum + e.overloaded
		if e.spells[i].meek && lasted.least < firstBackoff {
			stray = max(stray, 0.6)
		}
		e.stray = stray * clamp(e.spells[i].evidence, 1, 3)
	}
	return none * otherwise / sum
}

// chances works out how likely spell i is without a limiter, after so many that were chance.
func (e *inquiry) chances(i int, strays float64) {
	s := &e.spells[i]
	chance := min((strays+1+e.strays)/(e.totals[i]-e.trace.by(e.began)+e.seen+strays+10), 0.25)
	e.luck[i], e.other[i] = chance, chance*0.007*e.lasted(i).likely()/(1+e.strays)
	amid := e.trace.by(s.last) - e.trace.by(s.from-s.jitter()) // any of these might have been refused as well
	for n := 2.0; n <= min(s.evidence, 50); n++ {
		e.luck[i] *= min(chance*(amid+n)/n, 1)
	}
	e.luck[i] *= e.asked(i)
	if e.totals[i] == 0 {
		e.other[i] = chance / 2 // it was spent before the run
	}
	if !s.plain && len(e.guesses) == 0 {
		e.other[i] *= 5 // an outage
	}
}

// asked is how likely chance is to ask for the wait of spell i. It mostly asks for the same each time.
func (e *inquiry) asked(i int) float64 {
	switch s := &e.spells[i]; {
	case s.wait == 0 || i > 0 && s.wait == e.spells[i-1].wait:
		return 1
	case i == 0:
		return e.lasted(i).likely()
	}
	return 0.2 * e.lasted(i).likely()
}
