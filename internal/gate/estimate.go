package gate

import (
	"math"
	"time"
)

// This file works out a limit that the server does not advertise.
//
// Traffic against such a limit falls into cycles: some requests are accepted,
// one is refused, and after a gap the next is accepted. At each refusal the
// limiter is known to be empty, so a cycle measures what it gave out in between.
//
// Two kinds of limiter need different treatment. A window stays shut for much
// longer than the time between requests, and then takes a whole count again:
// the best client sends that count and waits. A bucket reopens almost at once,
// for one request: the best client keeps a steady pace.

// A mode is how a scope is being paced.
type mode int

const (
	unlimited mode = iota
	// counted keeps to Count requests in every Period, and now and then tries a shorter one.
	counted
	// paced keeps just under Rate, and then speeds up until it is refused again.
	paced
)

// An estimate is what has been learned of the limit.
type estimate struct {
	Mode mode

	Count   float64
	Period  time.Duration
	Short   time.Duration // a period known to be too short
	Hinted  bool
	Proven  bool // more than one refusal has shown it
	Changes int  // how often Count has been revised of late

	Rate   float64
	Sample run     // the evidence for Rate; empty while that is a first guess
	Stride float64 // the requests in which a guess is doubled
	Best   float64 // the highest Rate since the last long run
	Slide  int     // and the cycles since then
	// Sprint is the first run, which emptied a rested limiter, and two of its tails.
	Sprint [3]run

	// Agreed counts the cycles in a row that confirmed the estimate. Each puts off the next test of it.
	Agreed int
	// Misses counts those that fell far short of it. One alone may be bad luck.
	Misses int
	// Interrupted is set when the last cycle was put down to an outage. Two running are not.
	Interrupted bool
	// Loss is the time that a test of the estimate costs.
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
	Trial  bool    // it began early on purpose, to test the period
	Tails  [3]run  // the end of the run, over stretches of different lengths
	Pace   float64 // what it was being paced at when it ended
}

func (c cycle) length() time.Duration { return c.T + c.Gap }

func (c cycle) sprint() [3]run { return [3]run{c.run, c.Tails[0], c.Tails[1]} }

// windowLike reports whether the limiter stayed shut for longer than a bucket would have.
func (c cycle) windowLike() bool {
	return c.N >= 2 && c.Shut.Seconds()*c.N > 1.5*c.length().Seconds() && c.Shut > c.length()/8
}

const (
	longWait = 10 * time.Minute
	fewest   = 8
	maxSlide = 12
)

// learn returns the estimate that follows from e and one more cycle.
func learn(e estimate, c cycle) estimate {
	switch {
	case c.N < 1:
		return e // refused from the start: that says nothing of how much fits
	case c.Hinted && c.Gap > longWait:
		return estimate{} // a ban or a daily quota is no guide to a pace, and asking again costs one refusal in a long while
	case e.Mode == counted:
		e = e.learnCount(c)
		e.Proven = e.Mode == counted
		return e
	case e.Mode == paced:
		return e.learnPace(c)
	case c.windowLike():
		return estimate{Sprint: c.sprint()}.window(c)
	case c.N < fewest && e.Sprint[0].N == 0:
		return estimate{Sprint: c.sprint(), Loss: c.Gap} // too little to go by, and cheap to see again
	case c.N < fewest && c.N < e.Sprint[0].N:
		return guess(e.Sprint, c)
	default:
		return guess(c.sprint(), c)
	}
}

// opening is the part of a guessed count to send at once after a long wait. A
// bucket would overflow otherwise, and a window shows itself by taking the same count again.
const opening = 0.7

// guess is somewhere to start pacing from. What was saved up may be most of the
// cycle's count, or its gap may have been far longer than needed.
func guess(sprint [3]run, c cycle) estimate {
	return estimate{Mode: paced, Rate: c.N / c.length().Seconds(), Stride: max(c.N, 2), Sprint: sprint, Loss: c.Gap}
}

// window takes the count and period from a cycle. The period lies between the
// time for which the limiter was seen shut and the whole cycle.
func (e estimate) window(c cycle) estimate {
	e.Mode, e.Count, e.Hinted, e.Agreed, e.Misses, e.Loss = counted, c.N, c.Hinted, 0, 0, 0
	e.Short, e.Period = c.T+c.Shut, c.length()
	if whole := e.Period.Truncate(time.Second); c.Hinted && whole > e.Short-margin(whole) {
		e.Period = whole
	}
	return e
}

func (e estimate) learnCount(c cycle) estimate {
	switch whole := c.N == e.Count; {
	case c.N == 1 && !c.Trial && (!e.Proven || e.Count <= 2 || e.Misses > 0), e.Changes > 6 && !c.windowLike():
		e = guess(e.Sprint, c) // it takes them one at a time, or no count has held
	case c.Trial || c.N > e.Count:
		// Part of a second count fitted into the period, so the limit has risen.
		e.Count, e.Agreed = e.Count+math.Mod(c.N, e.Count), 0
		e.Changes++
	case whole && !e.Proven:
		// The same count twice. This cycle began at an opening, so it is the better measure.
		short := e.Short
		if e = e.window(c); !c.Hinted && short < e.Period {
			e.Short = max(e.Short, short)
		}
	case whole && c.T < e.Period && c.T+c.Shut <= e.Period+margin(e.Period):
		// A trial was refused at once.
		e.Short, e.Loss, e.Changes = max(e.Short, c.T), max(c.length()-e.Period, 0), e.Changes/2
		e.Agreed++
	case whole:
		e = e.window(c) // the period was too short
	case c.N < e.Count/2 && e.Proven && e.Misses == 0:
		// It may only have run a little ahead of a sliding window, or of a trial that seemed to hold.
		e.Period += max(c.Shut, e.Period/100)
		e.Misses++
	case c.windowLike():
		e = e.window(c) // the limit has fallen, or someone else has some of it
		e.Changes++
	case c.N < e.Count/2 && (!e.Proven || c.Shut > e.Period/4):
		e = guess(e.Sprint, c) // the count was a bucket's savings
	default:
		e.Count, e.Agreed = max(c.N, math.Floor(e.Count*0.9)), 0
		e.Changes++
	}
	return e
}

// trial returns a shorter period to try, and how many full counts to send
// between such tests. A test is refused at once if the estimate is right, and
// mostly costs no time, since the scope was waiting anyway.
func (e estimate) trial() (period time.Duration, every float64) {
	switch {
	case !e.Proven:
		return time.Microsecond, 1 // one refusal is no reason to wait for a second
	case !e.Hinted && e.Period > e.Short+e.Short/20:
		return roundest(e.Short, e.Period), 1
	case e.Hinted && e.Agreed == 0 && e.Changes == 0 && e.Period >= 2*time.Second && e.Short < e.Period-time.Second:
		return e.Period - time.Second, 1
	}
	every = max(min(math.Exp2(float64(e.Agreed+max(e.Changes-3, 0))), 120/e.Count), 30*e.Loss.Seconds()/e.Period.Seconds(), 1)
	if half := (e.Period / 2).Truncate(time.Second); half > 0 {
		return e.Period - half, every // a wait in whole seconds then ends on time
	}
	return e.Period / 2, every
}

// roundest returns a period between low and high. People choose round ones; failing that it bisects.
func roundest(low, high time.Duration) time.Duration {
	for _, unit := range [...]time.Duration{time.Hour, time.Minute, 10 * time.Second, 5 * time.Second, time.Second} {
		if period := ((low + high) / 2).Round(unit); period > low && period < high-high/50 && unit > high/12 {
			return period
		}
	}
	if high%time.Second == 0 {
		return max(high-high/22, (low+high)/2) // it is round already, so check just below it
	}
	return (low + high) / 2
}

// carried is how many requests' worth of old evidence counts beside a new
// cycle. A cycle can be out by one request, so a short one is not believed alone.
const carried = 8

func (e estimate) learnPace(c cycle) estimate {
	apart := math.Abs(c.N-e.Sprint[0].N) / max(e.Sprint[0].N, 1)
	sameCount := c.Gap > c.T/2 && (c.Hinted && e.Sprint[0].N > 3 && apart <= 0.05 && 2*c.T > 3*e.Sprint[0].T || e.Sprint[0].N >= 10 && apart <= 0.01)
	if c.windowLike() || sameCount {
		// If a slower run took no more than the sprint, it is the count that is limited.
		e.Proven = sameCount
		return e.window(c)
	}
	if e.Loss = c.Gap; c.Rested {
		// It spent savings, so its rate means nothing. They were smaller than was thought.
		if e.Rate, e.Agreed = e.Rate*0.9, 0; c.N < e.Sprint[0].N {
			e.Sprint = [3]run{c.run}
		}
		return e
	}
	if e.Sample.N == 0 && c.N < opening*e.Stride {
		slow := e.Sprint[0].T > c.Gap/3
		if slow && e.Misses == 0 && c.N < e.Stride/4 {
			// A sliding window gives back a slow sprint as slowly as it was sent. Give it one more try.
			e.Misses++
			return e
		}
		if slow && c.Hinted && c.Gap >= time.Second/2 && c.N > 2 {
			return guess([3]run{c.run}, c) // not even the opening fitted
		}
	}

	// The limiter gave out at least what was accepted from one refusal to the next.
	whole := run{c.N, c.length()}
	if e.Sample.N > 0 && c.N < 4*carried {
		keep := min(e.Sample.N, carried) / e.Sample.N
		whole = run{whole.N + keep*e.Sample.N, whole.T + scale(e.Sample.T, keep)}
	}
	rate := whole.rate()
	// It gave more if it overflowed, in the gap or while the pace was too low.
	for _, r := range [...]run{c.run, c.Tails[0], c.Tails[1], c.Tails[2]} {
		rate = max(rate, min(e.refill(r), c.Pace))
	}
	// Both are only lower bounds, and a poor one when the run is short. So a
	// fall is believed in steps: the first miss may be a pace slightly too high.
	if floor := e.Rate * (0.9 - 0.25*float64(e.Misses)); rate < floor && e.Sample.N > 0 {
		rate, whole = floor, run{whole.N, seconds(whole.N / floor)}
		e.Misses++
	} else {
		e.Misses = 0
	}

	change := rate / e.Rate
	if e.Agreed++; change < 0.92 || change > 1.15 || e.Sample.N == 0 {
		e.Agreed = 0
	}
	// With a stranger on a small bucket, too, slowing down makes refusals no rarer. So a long slide is undone.
	if e.Slide++; c.N >= longRun || rate >= e.Best {
		e.Best, e.Slide = rate, 0
	} else if e.Slide >= maxSlide {
		rate, e.Best, e.Slide = e.Best, e.Best*0.8, 0
	}
	e.Rate, e.Sample = rate, whole
	return e
}

// refill returns the rate that a stretch of accepted requests proves. It cannot
// have drawn more from savings than the hardest part of the sprint did, which
// emptied them, so the difference between the two came from the refill.
func (e estimate) refill(r run) float64 {
	rate := math.Inf(1)
	for _, s := range e.Sprint {
		if r.T < 2*s.T {
			s.T = 0 // too alike to compare: count all of it as savings
		}
		if s.N > 0 {
			rate = min(rate, run{r.N - s.N, r.T - s.T}.rate())
		}
	}
	if r.N < e.Sprint[0].N+2 || math.IsInf(rate, 1) {
		return 0
	}
	return rate
}

// speed returns the pace to keep after n requests have been accepted since the
// last refusal: a little under the estimate for a while, then faster and faster
// so as to find a limit that has risen.
func (e estimate) speed(n float64) float64 {
	if e.Sample.N == 0 {
		// There is only a first guess, so look for the limit briskly.
		if e.Sprint[0].N < fewest {
			return e.Rate * 1.2 * math.Exp2(n/e.Stride)
		}
		return e.Rate * (1.2 + n/e.Stride)
	}
	// The better the estimate has held, the rarer a refusal should be, and the
	// smaller the part of the time that goes in waiting after one.
	trust := float64(min(e.Agreed, 3))
	span := max(min(30+45*trust, 4*e.Sample.N*(1+trust)), 5*e.Rate*e.Loss.Seconds()*math.Exp2(trust))
	x := n / span
	return e.Rate * (0.975 + 0.05*math.Pow(x, 4) + math.Pow(x/1.6, 12))
}
