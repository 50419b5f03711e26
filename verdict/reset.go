package verdict

import (
	"cmp"
	"slices"
	"time"
)

// A reset is one reading of when a quota is renewed.
type reset struct {
	in, step time.Duration
	at       time.Time
	basis    string
}

// readReset goes by the value's shape, since one header name means seconds
// from now on one server and seconds since 1970 on the next.
func (r *reading) readReset(text, basis string) (reset, bool) {
	if d, ok := parseDecimal(text); ok {
		unit := time.Second
		switch digits := d.magnitude(); {
		case digits < 10:
			return reset{in: d.times(unit), step: d.step(unit), basis: basis}, true
		case digits > 12:
			unit = time.Millisecond
		}
		at := parseEpoch(d, unit)
		return reset{r.until(at), d.step(unit), at, basis}, true
	}
	if in, step, ok := parseDuration(text); ok {
		return reset{in: in, step: step, basis: basis}, true
	}
	if clock, err := time.Parse(time.TimeOnly, text); err == nil { // a length, as .NET writes it
		return reset{in: clock.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)), step: time.Second, basis: basis}, true
	}
	if at, step, ok := parseInstant(text, r.now); ok {
		return reset{r.until(at), step, at, basis}, true
	}
	return reset{}, false
}

// setReset takes the longest of the resets. For pacing, a relative one stands
// in for an absolute one that is longer only because Date drops its fraction.
func (q *quota) setReset(resets ...reset) {
	if len(resets) == 0 {
		return
	}
	best := slices.MaxFunc(resets, func(a, b reset) int { return cmp.Compare(a.in, b.in) })
	q.latest, q.basis = best.in, best.basis
	for _, other := range resets {
		if !best.at.IsZero() && other.at.IsZero() && best.in-other.in <= time.Second {
			best = other
		}
	}
	q.Reset, q.ResetAt, q.Step = best.in, best.at, best.step
}
