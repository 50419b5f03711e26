package learn

import "github.com/heed/heed/internal/gate/codec"

// Version is that of the stored form. A record of another version is dropped.
const Version = 4

// Code reads or writes all that has been learned.
func (l *Learner) Code(c *codec.Codec) {
	c.Bools(&l.shut, &l.relents, &l.sluggish, &l.reading.Chance, &l.reading.Fits, &l.reading.Limit)
	c.Ints(&l.inFlight, &l.busiest, &l.lucky)
	c.Times(&l.began, &l.sent, &l.prompt, &l.lag, &l.latency, &l.reading.Backoff)
	c.Floats(&l.depth, &l.strays, &l.seen, &l.stray)
	var last point
	for i := range codec.List(c, (*[]point)(&l.trace)) {
		p := &l.trace[i]
		step := point{at: p.at - last.at, n: p.n - last.n}
		c.Times(&step.at)
		c.Floats(&step.n)
		if last = (point{at: last.at + step.at, n: last.n + step.n}); c.Reading() {
			p.at, p.n = last.at, last.n
		}
		c.Ints(&p.vague)
	}
	for i := range codec.List(c, &l.spells) {
		s := &l.spells[i]
		c.Times(&s.from, &s.last, &s.shut, &s.wait, &s.rtt)
		c.Floats(&s.refusals, &s.evidence)
		c.Ints(&s.inFlight, &s.beside, &s.busiest)
		c.Bools(&s.plain, &s.uncertain, &s.held, &s.meek, &s.test)
	}
	for _, guesses := range [...]*[]guess{&l.guesses, &l.former} {
		for i := range codec.List(c, guesses) {
			g := &(*guesses)[i]
			codec.Signed(c, &g.shape)
			c.Floats(&g.count, &g.size, &g.rate, &g.slack, &g.margin, &g.price, &g.kept, &g.free)
			c.Times(&g.period, &g.jitter, &g.next, &g.trial)
		}
	}
	c.Require(len(l.spells) <= remembered && (len(l.trace) > 0 || len(l.spells) == 0))
}
