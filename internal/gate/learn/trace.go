package learn

import (
	"math"
	"slices"
	"time"
)

// A point says that n requests had been accepted by a time. A request counts as accepted from when it leaves until it is refused.
type point struct {
	at instant
	n  float64
	// vague is how many requests the line from the point before may be out by.
	vague int
}

// A trace is the accepted traffic, oldest first. Requests are taken to be evenly spread between two points.
type trace []point

func (t trace) total() float64 {
	if len(t) == 0 {
		return 0
	}
	return t[len(t)-1].n
}

// after returns the index of the first point that is later than a time.
func (t trace) after(at instant) int {
	low, high := 0, len(t)
	for low < high {
		if mid := (low + high) / 2; t[mid].at > at {
			high = mid
		} else {
			low = mid + 1
		}
	}
	return low
}

// by returns how many requests had been accepted by a time.
func (t trace) by(at instant) float64 {
	i := t.after(at)
	if i == 0 || i == len(t) {
		return t[max(i-1, 0)].n
	}
	a, b := t[i-1], t[i]
	return a.n + math.Floor((b.n-a.n)*float64(at-a.at)/float64(b.at-a.at))
}

// vague returns how many requests may have left on either side of a time.
func (t trace) vague(at instant) float64 {
	if i := t.after(at); i > 0 && i < len(t) {
		return float64(t[i].vague)
	}
	return 0
}

// when returns the time at which the nth request left, or zero if that is not on record.
func (t trace) when(n float64) instant {
	i, _ := slices.BinarySearchFunc(t, n, func(p point, n float64) int { return int(math.Floor(p.n - n)) })
	if i == 0 || i == len(t) {
		return 0
	}
	a, b := t[i-1], t[i]
	return a.at + time.Duration(float64(b.at-a.at)*(n-a.n)/(b.n-a.n))
}

// add counts n requests that leave. Those within a millisecond share a point.
func (t trace) add(n float64, at instant) trace {
	if len(t) == 0 {
		t = append(t, point{at: at - 1, n: 0})
	}
	p := point{at: at, n: t.total() + n}
	if len(t) > 2 && at-t[len(t)-2].at < time.Millisecond {
		t = t[:len(t)-1]
	}
	return append(t, p)
}

// takeBack uncounts n requests that left at a time.
func (t trace) takeBack(n float64, at instant) trace {
	for i := len(t) - 1; i > 0; i-- {
		if t[i].at >= at || i == len(t)-1 {
			if t[i].at == at && t[i].n-n > t[i-1].n {
				t[i].at = max(t.when(t[i].n-n), t[i-1].at+1) // the point now stands for the request before
			}
			t[i].n = max(t[i].n-n, t[0].n)
		} else if i+1 < len(t) {
			t[i].n = min(t[i].n, t[i+1].n)
		}
	}
	return slices.CompactFunc(t, func(a, b point) bool { return a.n == b.n })
}

// thin drops the point that matters least: one that is nearly in line with its neighbours, and far from the next refusal.
// Those since binding matter most, because they say when the next requests may leave.
func (t trace) thin(spells []spell, binding instant) trace {
	const first = 12 // these stay: a window may have begun with them, and a sliding one gives them back as unevenly as they left
	least, cheapest := first+1, math.Inf(1)
	to := t[len(t)-1]
	for i := len(t) - 2; i > first; i-- {
		a, p, b := t[i-1], t[i], t[i+1]
		if n := len(spells); n > 0 && p.at <= spells[n-1].end() {
			spells, to = spells[:n-1], p
			continue
		}
		// Twice the area of their triangle gives the error in requests, and in time.
		area := math.Abs((b.n-a.n)*float64(p.at-a.at) - (p.n-a.n)*float64(b.at-a.at))
		cost := area / float64(b.at-a.at+1) / (to.n - p.n + 10)
		if b.n-a.n > 1 {
			cost += area / (b.n - a.n) / float64(to.at-p.at+time.Second)
		}
		if p.at > binding {
			cost *= 30
		}
		if cost < cheapest {
			least, cheapest = i, cost
		}
	}
	a, p, b := t[least-1], t[least], &t[least+1]
	off := math.Abs(a.n + (b.n-a.n)*float64(p.at-a.at)/float64(b.at-a.at+1) - p.n)
	b.vague = max(b.vague, p.vague, int(off+0.5)+min(b.vague, p.vague)/2)
	return slices.Delete(t, least, least+1)
}

// turns is the time that n requests take at a rate.
func turns(n, rate float64) time.Duration { return seconds(n / rate) }

func seconds(s float64) time.Duration {
	return time.Duration(clamp(s, -1e6, 1e6) * float64(time.Second))
}

func clamp[T float64 | int | time.Duration](v, low, high T) T { return max(low, min(v, high)) }
