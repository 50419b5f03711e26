package learn

import "github.com/heed/heed/internal/gate/codec"

// Version is that of the stored form. A record of another version is dropped.
const Version = 1

// Code reads or writes all that has been learned.
func (l *Learner) Code(c *codec.Codec) {
	l.codeGuesses(c)
	var last point
	for i := range codec.List(c, (*[]point)(&l.trace)) {
		p := &l.trace[i]
		step := point{p.at - last.at, p.n - last.n}
		step.code(c)
		if last = (point{last.at + step.at, last.n + step.n}); c.Reading() {
			*p = last
		}
	}
	for i := range codec.List(c, &l.cycles) {
		l.cycles[i].code(c)
	}
	l.this.code(c)
	c.Require(len(l.cycles) <= kept && (len(l.trace) > 0 || l.this.opened.at == 0))
	c.Ints(&l.inFlight, &l.sent, &l.strikes.upTo)
	c.Floats(&l.busiest, &l.strikes.level)
	c.Times(&l.latency)
	codec.Section(c, Version, &l.undo, l.undo.this.shut == 0, func() {
		l.undo.codeGuesses(c)
		l.undo.this.code(c)
	})
}

func (g *guesses) codeGuesses(c *codec.Codec) {
	p, s := &g.pace, &g.slots
	codec.Section(c, Version, p, !p.on(), func() {
		p.codeAccount(c)
		c.Floats(&p.rate, &p.burst, &p.speed)
		c.Times(&p.period, &p.dear, &p.next)
		p.step.code(c)
		p.began.code(c)
	})
	for i := range g.windows {
		w := &g.windows[i]
		codec.Section(c, Version, w, !w.on(), func() {
			w.codeAccount(c)
			c.Floats(&w.count, &w.began, &w.free)
			c.Times(&w.period, &w.shortest, &w.shut, &w.trying)
			c.Ints(&w.passes)
		})
	}
	codec.Section(c, Version, s, !s.on(), func() {
		s.codeAccount(c)
		c.Ints(&s.most, &s.trying)
	})
	c.Floats(&g.doubt, &g.before, &g.missed)
	c.Ints(&g.misses)
	c.Bools(&g.bare, &g.changed)
}

func (y *cycle) code(c *codec.Codec) {
	y.opened.code(c)
	c.Floats(&y.accepted)
	c.Times(&y.ended, &y.shut, &y.reopened, &y.rtt, &y.wait)
	c.Ints(&y.refusals, &y.inFlight)
	c.Bools(&y.plain, &y.uncertain, &y.streak)
}

func (a *account) codeAccount(c *codec.Codec) { c.Floats(&a.slack, &a.kept, &a.price, &a.margin) }

func (p *point) code(c *codec.Codec) {
	c.Times(&p.at)
	c.Floats(&p.n)
}
