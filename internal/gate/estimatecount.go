package gate

import (
	"math"
	"time"

	"github.com/heed/heed/internal/gate/sendlog"
)

// The estimate of a window: a count and a period.

// window takes the count and period from a cycle. The period lies between the
// time for which the limiter was seen shut and the whole cycle.
func (e estimate) window(c cycle) estimate {
	e.Mode, e.Count, e.Hinted, e.Agreed, e.Misses, e.Loss = counted, c.N, c.Hinted, 0, 0, 0
	e.Short, e.Period = c.T+c.Shut, c.length()
	if whole := e.Period.Truncate(time.Second); c.Hinted && whole > e.Short-sendlog.Margin(whole) {
		e.Period = whole
	}
	return e
}

func (e estimate) learnCount(c cycle) estimate {
	switch whole := c.N == e.Count; {
	case c.N == 1 && !c.Trial && (!e.Proven || e.Count <= 2 || e.Misses > 0), e.Changes > 6 && !c.windowLike():
		e = guess(e.Sprint, c) // it takes them one at a time, or no count has held
	case c.Trial && c.InPeriod <= e.Count:
		e.Agreed++ // no more than the count fitted
	case c.Trial || c.N > e.Count:
		// Part of a second count fitted into the period, so the limit has risen.
		e.Count, e.Agreed = max(min(math.Round(c.InPeriod), e.Count+c.N), e.Count), 0
		e.Changes++
	case whole && !e.Proven:
		// The same count twice. This cycle began at an opening, so it is the better measure.
		short := e.Short
		if e = e.window(c); !c.Hinted && short < e.Period {
			e.Short = max(e.Short, short)
		}
	case whole && c.Tested && c.T+c.Shut <= e.Period+sendlog.Margin(e.Period)+c.T/20:
		e.Short, e.Loss, e.Changes = max(e.Short, min(c.T, e.Period)), max(c.length()-e.Period, 0), e.Changes/2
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
	case !e.Proven:
		// The first run took in more than one window, so it says nothing of the period either.
		e = e.window(c)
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
	every = max(min(math.Exp2(float64(e.Agreed/3)), 120/e.Count), 30*e.Loss.Seconds()/e.Period.Seconds(), 1)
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
