package gate

import "time"

// This file works out a limit that the server does not advertise.
//
// Traffic against such a limit falls into cycles: some requests are accepted,
// one is refused, and after a gap the next is accepted. At each refusal the
// limiter is known to be empty, so a cycle measures what it gave out in between.
//
// Two kinds of limiter need different treatment. A window stays shut for much
// longer than the time between requests, and then takes a whole count at once:
// the best client sends that count and waits. A bucket reopens almost at once,
// for one request: the best client keeps a steady pace.

// A mode is how a scope is being paced.
type mode int

const (
	unlimited mode = iota
	// measuring sends as fast as it can up to Count, then feels its way to a refusal.
	measuring
	// counted keeps to Count requests in every Period.
	counted
	// paced keeps just under Rate, and then speeds up until it is refused again.
	paced
)

// An estimate is what has been learned of the limit.
type estimate struct {
	Mode mode

	Count  float64
	Period time.Duration
	Short  time.Duration // a period known to be too short
	ByRule bool          // a slower run took the same count, so it is a window whatever its hints look like

	Rate   float64
	Sample run // the evidence for Rate
	// Sprint is the fastest run seen from a rested limiter: about its burst.
	Sprint run

	// Agreed counts the cycles in a row that confirmed the estimate. Each puts off the next test of it.
	Agreed int
	// Futile counts those in which slowing down did not make refusals rarer.
	Futile int
	// Loss is how long a refusal keeps the scope waiting.
	Loss time.Duration
}

// A run is a number of requests accepted in a length of time.
type run struct {
	N float64
	T time.Duration
}

func (r run) rate() float64 { return r.N / max(r.T, time.Microsecond).Seconds() }

// A cycle is one run up to a refusal, and the gap after it.
type cycle struct {
	run
	Gap    time.Duration // from the first refusal to the next request
	Shut   time.Duration // how much of Gap the limiter is known to have been shut
	Hinted bool
	Rested bool    // it began after a rest, with whatever the limiter had saved up
	Tail   run     // the last part of the run
	Pace   float64 // what it was being paced at when it ended
	Trial  bool    // it began early on purpose, to test the period
}

func (c cycle) length() time.Duration { return c.T + c.Gap }

// windowLike reports whether the limiter stayed shut for longer than a bucket would have.
func (c cycle) windowLike() bool {
	return c.N > 2 && c.Shut.Seconds()*c.N > 2*c.length().Seconds()
}

// learn returns the estimate that follows from e and one more cycle.
func learn(e estimate, c cycle) estimate {
	e.Loss = c.Gap
	switch {
	case c.N < 1:
		return e // refused from the start: that says nothing of how much fits
	case e.Mode == unlimited:
		e = estimate{Sprint: c.run, Loss: c.Gap}
		if c.windowLike() {
			return e.window(c, measuring)
		}
		// What was saved up may be most of the count, or the gap may have been
		// far longer than needed. This is only somewhere to start from.
		e.Mode, e.Rate = paced, c.N/c.length().Seconds()
		return e
	case e.Mode == paced:
		return e.learnPace(c)
	default:
		return e.learnCount(c)
	}
}

// window takes the count and period from a cycle.
func (e estimate) window(c cycle, m mode) estimate {
	e.Mode, e.Count, e.Agreed = m, c.N, 0
	e.Short = c.T + c.Shut
	// The period lies between Short and the whole cycle. It is most often a
	// whole number of seconds. Where the bracket is wide, aim low: too short
	// costs a refusal that narrows it, while too long would never be found out.
	e.Period = c.length()
	if whole := e.Period.Truncate(time.Second); c.Hinted && whole > e.Short {
		e.Period = whole
	} else if wide := e.Period - e.Short; !c.Hinted {
		e.Period = e.Short + min(wide, max(wide/3, e.Short/25))
	}
	return e
}

func (e estimate) learnCount(c cycle) estimate {
	same := c.N >= e.Count*0.9 && c.N <= e.Count*1.1+1
	switch {
	case c.Trial && e.Mode == counted:
		// Part of a second count fitted into the period, so the limit has risen.
		e.Mode, e.Count, e.Agreed = measuring, e.Count+c.N, 0
	case e.Mode == counted && c.N == e.Count && c.length() <= e.Period+max(time.Second, e.Period/2) && c.T+c.Shut <= e.Period:
		e.Agreed++ // a trial was refused at once
	case e.Mode == counted && c.N == e.Count:
		short := e.Short
		e = e.window(c, counted)
		e.Period = max(e.Period, short)
	case e.Mode == counted && c.N < e.Count && c.Gap < e.Period/4:
		// It ran a little ahead of a sliding window.
		e.Period += max(c.Shut, e.Period/100)
	case !c.windowLike() && !(e.ByRule && c.N > 2):
		e.Mode, e.Rate, e.Sample, e.Agreed = paced, c.N/c.length().Seconds(), run{c.N, c.length()}, 0
	case same && e.Mode == measuring:
		e = e.window(c, counted)
	default:
		e = e.window(c, measuring)
	}
	return e
}

// carried is how many requests' worth of old evidence counts beside a new
// cycle. A cycle can be out by one request, so a short one is not believed alone.
const carried = 8

func (e estimate) learnPace(c cycle) estimate {
	if e.Sprint.N > 3 && c.N >= e.Sprint.N*0.95 && c.N <= e.Sprint.N*1.05 && c.T > 2*e.Sprint.T && c.Hinted {
		e.ByRule = true
		return e.window(c, measuring)
	}
	if c.windowLike() && c.Shut > c.length()/4 {
		return e.window(c, measuring)
	}
	if c.Rested {
		// It spent savings, so its rate means nothing. They were smaller than was thought.
		e.Sprint, e.Rate, e.Agreed = run{min(e.Sprint.N, c.N), e.Sprint.T}, e.Rate*0.9, 0
		return e
	}

	// The limiter gave out at least what was accepted from one refusal to the next.
	whole := run{c.N, c.length()}
	if e.Sample.N > 0 && c.N < 4*carried {
		keep := min(e.Sample.N, carried) / e.Sample.N
		whole = run{whole.N + keep*e.Sample.N, whole.T + scale(e.Sample.T, keep)}
	}
	rate := whole.rate()
	// It gave more if it overflowed during the gap or a slow start. Then a run
	// and the sprint both went from full to empty, and differ only by the refill.
	for _, r := range [...]run{c.run, c.Tail} {
		if extra := (run{r.N - e.Sprint.N - 1, r.T - e.Sprint.T}); extra.N >= 3 && extra.T > e.Sprint.T/2 {
			rate = max(rate, min(extra.rate(), r.rate()))
		}
	}

	switch change := rate / e.Rate; {
	case c.N < 100 && e.Sample.N > 0 && change < 0.995 && rate > 0.6*c.Pace:
		e.Futile++
	case c.N >= 100 || change > 1.05:
		e.Futile = 0
	}
	if change := rate / e.Rate; change > 0.85 && change < 1.15 && e.Sample.N > 0 {
		e.Agreed++
	} else {
		e.Agreed = 0
	}
	e.Rate, e.Sample = rate, whole
	return e
}

// speed returns the pace to keep after n requests have been accepted since the
// last refusal: a little under the estimate for a while, then faster and faster
// so as to find a limit that has risen.
func (e estimate) speed(n float64) float64 {
	if e.Sample.N == 0 {
		// There is only a first guess, so look for the limit briskly.
		return e.Rate * (1.2 + n/max(e.Sprint.N, 4))
	}
	// A refusal should be rare, and its wait a small part of the time.
	level := float64(int(1) << min(e.Agreed, 3))
	span := level * max(min(40, 4*e.Sample.N), 4*e.Rate*e.Loss.Seconds())
	x := n / span
	return e.Rate * (0.97 + 0.06*x*x*x)
}

// trialEvery is how many full counts go by between tests of a shorter period.
func (e estimate) trialEvery() float64 {
	return max(1, min(float64(int(1)<<min(e.Agreed, 8)), 200/e.Count))
}
