package gate

import "time"

// The estimator, [learn], works out a limit that the server does not advertise.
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
	Gap      time.Duration // from the first refusal to the next request
	Shut     time.Duration // how much of Gap the limiter is known to have been shut
	Hinted   bool
	Rested   bool    // it began after a rest, with whatever the limiter had saved up
	Trial    bool    // it began early on purpose, to test the period
	Tested   bool    // it was the next that did so, and was refused at once
	InPeriod float64 // accepted in the estimated period up to the refusal
	Tails    [3]run  // the end of the run, over stretches of different lengths
	Pace     float64 // what it was being paced at when it ended
}

func (c cycle) length() time.Duration { return c.T + c.Gap }

func (c cycle) sprint() [3]run { return [3]run{c.run, c.Tails[0], c.Tails[1]} }

// windowLike reports whether the limiter stayed shut for longer than a bucket would have.
func (c cycle) windowLike() bool {
	return c.N >= 2 && c.Shut.Seconds()*c.N > 1.5*c.length().Seconds() && c.Shut > c.length()/8
}

const (
	// longWait is the announced wait from which nothing is learned.
	longWait = 10 * time.Minute
	// fewest is the shortest first run worth pacing by.
	fewest = 8
	// maxSlide is how many short cycles may lower the rate before it is put back.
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
