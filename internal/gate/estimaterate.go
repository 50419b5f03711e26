package gate

import (
	"math"
	"time"
)

// The estimate of a bucket: a rate, and the burst that it can save up.

// opening is the part of a guessed count to send at once after a long wait. A
// bucket would overflow otherwise, and a window shows itself by taking the same count again.
const opening = 0.7

// guess is somewhere to start pacing from. What was saved up may be most of the
// cycle's count, or its gap may have been far longer than needed.
func guess(sprint [3]run, c cycle) estimate {
	return estimate{Mode: paced, Rate: c.N / c.length().Seconds(), Stride: max(c.N, 2), Sprint: sprint, Loss: c.Gap}
}

// carried is how many requests' worth of old evidence counts beside a new
// cycle. A cycle can be out by one request, so a short one is not believed alone.
const carried = 8

func (e estimate) learnPace(c cycle) estimate {
	sameCount := e.sameCount(c)
	if c.windowLike() || sameCount {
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
	// Under a window, or with no burst to speak of, that bound stays well short. So edge towards the pace that was refused.
	if e.Agreed >= 2 && c.N >= longRun && c.Gap.Seconds()*rate > e.Sprint[0].N/2 {
		rate = max(rate, min(e.Rate*1.04, c.Pace*0.93))
	}
	// Both are only lower bounds, and a poor one when the run is short. So a
	// fall is believed in steps: the first miss may be a pace slightly too high.
	if e.Agreed == 0 && rate < e.Rate/5 && e.Sample.N > 2*e.Sprint[0].N && e.Rate > 3*e.Sample.rate() {
		// The last run was taken for refill, and was savings: the burst is larger than the sprint showed.
		e.Sprint = [3]run{{N: e.Sample.N}}
	} else if floor := e.Rate * (0.9 - 0.25*float64(e.Misses)); rate < floor && e.Sample.N > 0 {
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

// sameCount reports a run that took no more than the sprint did, though a bucket
// would have refilled meanwhile: exactly as many, or about as many in much more time.
func (e estimate) sameCount(c cycle) bool {
	sprint := e.Sprint[0]
	apart := math.Abs(c.N - sprint.N)
	exactly := sprint.N >= 10 && apart <= sprint.N/100 || sprint.N >= 20 && apart <= 1
	about := c.Hinted && sprint.N > 3 && apart <= sprint.N/20 && 2*c.T > 3*sprint.T
	return c.Gap > c.T/2 && (exactly || about)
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
		return e.Rate * (1.2 + 1.1*n/e.Stride)
	}
	// The better the estimate has held, the rarer a refusal should be, and the
	// smaller the part of the time that goes in waiting after one.
	trust := float64(min(e.Agreed, 3))
	span := max(min(30+45*trust, 4*e.Sample.N*(1+trust)), 5*e.Rate*e.Loss.Seconds()*math.Exp2(trust))
	x := n / span
	return e.Rate * (0.975 + 0.05*math.Pow(x, 4) + 2*max(x-1.3, 0))
}
