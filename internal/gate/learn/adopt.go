package learn

import (
	"math"
	"time"
)

// adopt returns the guess that keeps to t, with its account: what a test would cost, and what it may gain.
func (e *inquiry) adopt(t *theory, rivals []theory, none float64) guess {
	const farthest = 20   // the most by which the truth counts as faster
	var first, latest int // of the spells that it explains
	var explains float64
	for i := range e.spells {
		if t.fits[i] > e.otherwise(i) {
			if latest, explains = i, explains+1; explains == 1 {
				first = i
			}
		}
	}
	s := &e.spells[latest]
	g := guess{shape: t.shape(), count: t.count, rate: t.speed, jitter: s.jitter(), slack: 3*max(none-change*lifted, 0) + farthest*e.overloaded}
	for i := range rivals {
		g.slack += rivals[i].weight * clamp(rivals[i].speed/g.rate-1, 0, farthest)
	}

	shut := max(s.shut, s.last+s.wait)
	full := s.last // when the limit had all the room that it can have, so that more waiting was a loss
	switch g.shape {
	case pace:
		e.setPace(&g, t, s)
		full += turns(g.count+1, g.rate)
	case window:
		e.setWindow(&g, t, rivals, latest)
		if explains > 1 && t.period > shut-e.trace[0].at+time.Second { // its period has never passed, so it lets a count through and is then tested
			g.free, explains = e.totals[latest], 1
		}
		if none > 0.1 || explains < 2 { // it may have been a penalty, so the test is half-way to the shortest window
			g.trial = min(g.trial, seconds(math.Round(math.Sqrt(t.period.Seconds()))))
		}
		full = e.trace.when(e.totals[latest]+1-g.count) + t.period
	}
	if t.penalty {
		shut = max(shut, s.from+min(e.penalty.most, 2*e.penalty.least))
	}
	if g.price = refusalPrice + g.rate*(max(shut-full, 0)+3*s.rtt).Seconds(); s.dear() {
		g.price += dearPrice
	}
	if !g.cheapWindow() || s.wait == 0 { // a margin would lose more time than the refusals that it saves
		g.margin = e.margin(&g)
	}
	g.slack = max(g.slack+g.margin+g.price/e.routine(&g), e.youth(&g, explains, first, shut))
	if g.shape == pace {
		g.slack *= 0.78 // its test creeps up, and passes the rate before patience has run out
	}

	// If it was not behind the latest refusal, it carries on from where it was.
	if old := t.among(e.guesses); e.trace.total()-e.trace.by(s.end()+2*s.rtt) > 1 {
		if g.next = e.sent; old != nil {
			if g.next = old.next; !old.beaten(e.trace, e.sent) {
				g.kept = old.kept / old.patience() * g.patience()
			}
		}
	}
	return g
}

// routine is how many requests keep to a guess that nothing casts doubt on, before it is tested in case the limit has risen.
// Such tests take a fiftieth of the time at most, and come sooner while few requests have been refused.
func (e *inquiry) routine(g *guess) float64 {
	const fewRefused = 0.015
	refusals := 1.0
	for i := range e.spells {
		refusals += e.spells[i].refusals
	}
	return 50*(g.price-refusalPrice) + clamp(refusals/fewRefused-e.trace.total()+e.trace.by(e.began), 210, 600)
}

// youth is the share by which a guess may be too low because little stands behind it:
// so many spells, from the first of them until the latest was last known to be shut.
func (e *inquiry) youth(g *guess, spells float64, first int, shut instant) float64 {
	const farOut = 4
	youth := 1.2 * math.Pow(max(spells, 1), -4.4)
	if g.size > 0 { // a bucket is measured by the requests between them
		youth = max(youth, min(1.5/(e.trace.total()-e.totals[first]+1), 1))
	}
	age := (shut - e.spells[first].from + time.Second).Seconds()
	// It is tested before it has lasted a few times as long as it was seen for.
	if g.shape == pace || e.last().dear() {
		youth = max(youth, min(g.price/(4*g.rate*age), farOut))
	} else if g.cheapWindow() {
		youth = max(youth, min(g.price/(2*g.rate*age), farOut))
	}
	if g.cheapWindow() && e.last().wait > 0 && g.period >= 2*time.Second {
		// Its test costs one refusal and no time, and a count that has been seen for only seconds may be what someone else leaves for now.
		youth = max(youth, min(4/age, 0.6))
	}
	return youth
}

// setPace fills in a pace, which was last refused in s.
func (e *inquiry) setPace(g *guess, t *theory, s *spell) {
	if t.kind == bucket {
		g.count, g.size = max(0.75*t.count-1.2, 0), t.count
	} else {
		g.count = 0.15 * t.count // a weighted window has room after a pause too, for the calls that it held up
	}
	reserve := min(g.count/2, 0.5+2*g.rate*g.jitter.Seconds())
	g.next = min(s.last+turns(1+reserve, g.rate), e.sent+turns(reserve, g.rate))
}

// setWindow fills in a window, which was last refused in spell i.
func (e *inquiry) setWindow(g *guess, t *theory, rivals []theory, i int) {
	if g.period, g.trial = t.period, t.period/2; t.period >= 2*time.Second {
		g.trial = t.period - g.trial.Truncate(time.Second) // a wait in whole seconds then ends on time
	}
	// Tests take turns with a period that is only a little shorter, in case the right one has been ruled out by mistake.
	if old := t.among(e.former); old != nil && old.period == t.period && old.trial == g.trial && e.last().wait == 0 {
		g.trial = t.period * 17 / 20
	}
	slides, best := 0.0, 0.003
	for j := range rivals {
		rival := &rivals[j]
		if rival.kind == sliding && rival.period == t.period {
			slides += rival.weight
		}
		// A test tries the shorter window that promises most.
		if gain := rival.weight * (1 - t.speed/rival.speed); gain > best && rival.shape() == window && rival.period < t.period {
			g.trial, best = rival.period, gain
		}
	}
	if slides < 0.07 {
		g.free = e.totals[i]
	}
	// A count that has varied of late is being shared, and the other's share may come free.
	least, most := t.count+1, t.count+1
	for _, count := range t.first[max(len(e.spells)-4, 0):len(e.spells)] {
		if count > t.count/2 {
			least, most = min(least, count), max(most, count)
		}
	}
	g.slack += 0.2 * min((most-least)/t.count, 1)
}

// margin is the share of a limit to leave unused. Each refusal that came although the guesses
// were kept to widens it, the more the dearer and the sooner it was. Each other narrows it.
func (e *inquiry) margin(g *guess) (margin float64) {
	before := e.trace.by(e.began)
	for i := range e.spells {
		if e.spells[i].meek {
			margin = min(margin+0.014*min(math.Sqrt(g.price/(e.totals[i]-before+g.count+1)), 1)/(1+g.size/20), 0.13)
		} else {
			margin *= 0.5
		}
		before = e.totals[i]
	}
	return margin
}
