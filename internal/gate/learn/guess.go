package learn

import (
	"math"
	"time"
)

// guesses are what requests keep to.
type guesses struct {
	pace    pace
	windows [2]window // the shorter first
	slots   slots
	// changed says that the last cycles made no sense, so those before are no guide.
	changed bool
	record
}

// A record is how the guesses have fared.
type record struct {
	// bare says that the limit speaks in replies that are in doubt.
	bare bool
	// doubt counts recent refusals that turned out to be chance. The more there are, the more a guess needs.
	doubt float64
	// misses counts the refusals outside a test since the last long run without one. before is the speed at the first.
	misses int
	before float64
	missed float64 // the requests accepted before the latest
}

// proven is the count of misses that a guess starts again from when it has worked.
const proven = -2

// clean reports a good run of requests before the refusal that ended c.
func (r *record) clean(c *cycle) bool { return c.total()-max(r.missed, c.opened.n) > 40 }

func (g *guesses) suspect(by float64) { g.doubt = min(g.doubt+by, 4) }

func (g *guesses) testing() bool {
	return g.pace.speed > g.pace.rate || g.windows[0].testing() || g.windows[1].testing() || g.slots.trying > g.slots.most
}

func (g *guesses) on() bool { return g.pace.on() || g.windows[0].on() || g.slots.on() }

// Rate returns the learned limit in requests a second, or zero.
func (g *guesses) Rate() float64 {
	rate := g.pace.rate
	for i := range g.windows {
		if w := &g.windows[i]; w.on() && (rate == 0 || w.rate() < rate) {
			rate = w.rate()
		}
	}
	return rate
}

// distrust has every guess tested at once.
func (g *guesses) distrust() {
	for _, a := range g.accounts() {
		if a.price > 0 {
			a.slack, a.kept = 1, math.MaxInt32
		}
	}
}

// knows reports whether f has the shape of a guess that is being kept to.
func (g *guesses) knows(f *fit) bool {
	switch f.kind {
	case windowKind:
		return g.window(f.period) != nil
	case slotsKind:
		return g.slots.on() && math.Abs(f.count-float64(g.slots.most)) <= 1
	case weightedKind:
		return g.pace.on() && g.pace.period == f.period
	}
	return g.pace.on() && g.pace.period == 0 && math.Abs(f.count-g.pace.burst) < 0.6+g.pace.burst/10
}

func (g *guesses) window(period time.Duration) *window {
	for i := range g.windows {
		if w := &g.windows[i]; w.on() && w.period == period {
			return w
		}
	}
	return nil
}

// refit returns the guesses that follow from the cycles.
func (l *Learner) refit(cycles []cycle) (g guesses) {
	last, old := len(cycles)-1, &l.guesses
	c := &cycles[last]
	if g.record = old.record; !old.on() && !g.suggests(cycles) {
		return g
	}
	if old.testing() && g.clean(c) {
		g.misses, g.doubt = proven, g.doubt/2
	} else if c.heldShut() {
		g.misses = proven
	}
	fits, unexplained := l.explain(cycles)
	switch {
	case !old.on():
	case last > 0 && unexplained.has(last) && unexplained.has(last-1), !unexplained.has(last) && old.overturnedBy(fits):
		g.changed = true
		g.suspect(0.5)
		return g
	case unexplained.has(last):
		fared := g.record
		g = *old
		if g.record = fared; !old.testing() {
			g.miss(c)
		} else if g.pace.on() {
			g.pace.refusedBy(c, true)
		}
		return g
	}
	for i := range fits {
		g.adopt(&fits[i], old, c, l.trace, i == 0)
	}
	g.bare = old.bare && old.on() || !c.plain
	rough := old.pace.dear > 0 && old.pace.slack > 0.1 // it was as likely to be refused as a test is
	if !rough && old.on() && !old.testing() && fits[0].kind != slotsKind && (old.knows(&fits[0]) || !g.windows[0].on()) {
		g.miss(c)
	}
	return g
}

// adopt keeps to f, carrying over the account of the old guess of its kind. refused says that f explains c.
func (g *guesses) adopt(f *fit, old *guesses, c *cycle, t trace, refused bool) {
	switch {
	case f.kind == slotsKind && !g.slots.on():
		g.slots = old.slots
		g.slots.adopt(f, c, refused)
	case f.kind == windowKind && !g.windows[1].on() && g.window(f.period) == nil:
		var w window
		if same := old.window(f.period); same != nil {
			w = *same
		}
		if w.adopt(f, c, t, refused); !g.windows[0].on() || w.period < g.windows[0].period {
			w, g.windows[0] = g.windows[0], w
		}
		g.windows[1] = w
	case f.paces() && !g.pace.on():
		g.pace = old.pace
		g.pace.adopt(f, c, refused)
	}
}

// overturnedBy reports fits that only make sense if the rate has changed.
func (g *guesses) overturnedBy(fits []fit) bool {
	f := &fits[0]
	if !g.pace.on() || g.knows(f) {
		return false
	}
	// Either it takes all that went before for savings, or another pace explains that.
	return f.count > 3*g.pace.burst+100 && max(f.shut, f.gap) < f.period/20 ||
		f.paces() && len(fits) > 1 && fits[1].paces() && fits[1].explains.several() && fits[1].explains < f.explains&-f.explains
}

// suggests reports whether cycles that nothing paced look like a limit at all.
// A limit refuses the next request too, or refuses at the same place again. Chance does neither.
func (g *guesses) suggests(cycles []cycle) bool {
	c := &cycles[len(cycles)-1]
	if len(cycles) == 1 {
		return c.opened.n == 0 && c.plain && (c.streak || c.accepted < fewest && c.closed() < time.Second/2)
	}
	last := &cycles[len(cycles)-2]
	switch apart := math.Abs(c.accepted - last.accepted); {
	case c.told() && c.wait == last.wait && c.closed() <= 0 && c.accepted < 8 && len(cycles) < 4 && apart > 0.5:
		// A few bad rows look like this too, and a wait that says so little is cheap to meet again.
	case c.told() && c.wait == last.wait && g.doubt < 1 && apart <= c.accepted/5 && c.accepted >= 8 && c.ended-c.opened.at < c.wait/4:
		return true // nearly all the time goes in waiting, so a pace has little to lose
	case c.streak && last.streak:
		return true
	case apart <= 0.5+c.accepted/200, c.streak && apart <= c.accepted/20, c.inFlight > 0 && c.inFlight == last.inFlight && (c.streak || c.accepted <= 2*float64(c.inFlight)):
		g.doubt = max(g.doubt-1, 0)
		return g.doubt == 0
	case !c.streak:
		g.suspect(0.5)
	}
	return false
}

// miss notes a refusal that came although the guesses were kept to, and leaves
// more room. If slowing down a good deal has not helped, the refusals are chance.
func (g *guesses) miss(c *cycle) {
	n := c.total()
	if g.missed != 0 && n-g.missed < 2 {
		return // it is the same one
	}
	for _, a := range g.accounts()[:3] {
		a.miss(c)
	}
	speed := g.Rate() * (1 - max(g.pace.margin, g.windows[0].margin))
	if g.clean(c) {
		g.misses = proven
	}
	if g.missed, g.misses = n, g.misses+1; g.misses <= 1 {
		g.before = speed
	}
	// Where the limiter saves nothing, timing alone brings refusals.
	if roomy := g.pace.burst >= fewest || g.windows[0].on(); g.misses >= 2 && roomy || g.misses >= 4 && speed < 0.8*g.before {
		g.drop()
	}
}

func (g *guesses) drop() {
	*g = guesses{changed: true, record: record{doubt: g.doubt, bare: g.bare}}
	g.suspect(1.5)
}

// Disown notes that a refused request has turned out to be at fault. Guesses that have not proved themselves may rest on it.
func (g *guesses) Disown() {
	if g.on() && g.misses >= 0 {
		g.drop()
	}
}

func (g *guesses) accounts() []*account {
	return []*account{&g.pace.account, &g.windows[0].account, &g.windows[1].account, &g.slots.account}
}
