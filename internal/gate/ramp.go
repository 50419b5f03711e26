package gate

import "time"

const (
	// coldAfter is the idle time after which a scope starts with one request again.
	coldAfter = time.Minute
	// A ramp that has heard nothing for a step doubles: refusals come back
	// quickly, so silence means slow successes.
	minRampStep = 100 * time.Millisecond
	maxRampStep = 500 * time.Millisecond
	// wideOpen is the width at which a ramp stops counting.
	wideOpen = 4096
)

// A ramp opens a scope up after a cold start or a pause. It lets one request
// out, and two more than before for each success, so it triples in a round trip.
type ramp struct {
	Extra int // requests allowed out at once, less one
	Out   int
	Grown Instant
	Step  time.Duration
}

func (r *ramp) restart() { r.Extra, r.Out = 0, 0 }

func (r *ramp) open() { r.Extra = wideOpen }

func (r *ramp) check(d *Decision, poll time.Duration, now Instant) {
	if r.Out <= r.Extra || r.Extra >= wideOpen {
		return
	}
	step := r.Step
	if step == 0 {
		step = maxRampStep
	}
	if now-r.Grown >= step {
		r.Extra = 2*r.Extra + 1
		return
	}
	d.poll(min(poll, r.Grown+step-now), BasisRamp)
}

func (r *ramp) spend(now Instant) {
	r.Out++
	r.Grown = now
}

func (r *ramp) settle(accepted bool) {
	if r.Out == 0 {
		return
	}
	r.Out--
	if accepted && r.Extra < wideOpen {
		r.Extra += 2
	}
}
