package gate

import (
	"cmp"
	"time"
)

const (
	// coldAfter is the idle time after which a scope starts with one request again.
	coldAfter = time.Minute
	// The bounds of a ramp's step. The first request of a cold scope gets the longest.
	minRampStep = 20 * time.Millisecond
	maxRampStep = 500 * time.Millisecond
	// serviceRamp is the longest that a cold scope holds a call that someone is waiting for. It is never over a tenth of its deadline.
	serviceRamp = 200 * time.Millisecond
	// slowReply is the latency from which an advertised quota opens a ramp at once.
	slowReply = 50 * time.Millisecond
	// quickestDoubling slows a ramp where replies are fast. All that is out when a hidden limit is met is refused.
	quickestDoubling = 40 * time.Millisecond
	// untriedDoubling takes its place once there are more than fewRequests out, and more than ever before.
	// It lasts for slowestDoubling round trips at most.
	untriedDoubling = 360 * time.Millisecond
	fewRequests     = 8
	slowestDoubling = 40
	// wideOpen is the width at which a ramp stops counting.
	wideOpen = 4096
)

// A ramp opens a scope up after a cold start or a pause. It lets one request
// out, and one more than before for each success, so it doubles in a round trip.
//
// Refusals come back quickly, so silence means slow successes: without replies
// it still widens, by one request at a time and about threefold in a step.
type ramp struct {
	Extra       float64 // requests allowed out at once, less one
	Out         int
	From        uint64 // the number of its first request; zero until that leaves
	First, Last Instant
	Heard       Instant       // when its latest success came back
	Quickest    time.Duration // and the least time that one took
	Step        time.Duration // zero for a cold start
	Before      int           // how many were out when the scope was last refused
}

func (r *ramp) restart() { *r = ramp{Step: r.Step, Before: max(r.Before, r.Out)} }

func (r *ramp) cool() { *r = ramp{} }

func (r *ramp) open() { r.Extra = wideOpen }

func (r *ramp) check(h *hearing, latency time.Duration) {
	if float64(r.Out) <= r.Extra || r.Extra >= wideOpen {
		return
	}
	step := r.Step
	switch {
	case step != 0:
	case latency == 0:
		step = maxRampStep
	default:
		step = clamp(latency/2, 5*minRampStep, maxRampStep)
	}
	next := max(r.Last+step/time.Duration(r.Out), r.Heard+min(step, slowReply))
	if r.Out < r.Before { // so many at once are known to do no harm
		next = r.Last + step*2/5/time.Duration(r.Out)
	}
	if !h.Job && r.Step == 0 {
		next = min(next, r.First+min(serviceRamp, cmp.Or(h.Patience, longest)/10))
	}
	if h.now < next {
		h.await(next-h.now, BasisRamp, true)
	}
}

func (r *ramp) spend(t *Ticket, now Instant) {
	if r.From == 0 {
		r.From, r.First = t.number, now
	}
	r.Extra = max(r.Extra, float64(r.Out))
	r.Out++
	r.Last = now
}

func (r *ramp) settle(t *Ticket, accepted, quota bool, now Instant) {
	if r.Out == 0 || t.number < r.From {
		return
	}
	r.Out--
	switch {
	case !accepted || r.Extra >= wideOpen:
	case quota:
		r.Extra++
	default:
		r.Heard, r.Quickest = now, min(now-t.sent, cmp.Or(r.Quickest, longest))
		// Replies that get slower show a queue at the server, which more requests would only lengthen.
		quickest := float64(max(r.Quickest, time.Millisecond))
		brisk := min(2*quickest/float64(now-t.sent), 1)
		doubling := quickestDoubling
		if r.Extra+1 >= float64(max(fewRequests, r.Before+1)) {
			doubling = min(untriedDoubling, slowestDoubling*time.Duration(quickest))
		}
		r.Extra = max(r.Extra+min(quickest/float64(doubling)*brisk*brisk*brisk, 1), 1)
	}
}
