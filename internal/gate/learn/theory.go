package learn

import (
	"math"
	"time"
)

// penalties is the share of limiters that stay shut for a set time, however soon they have room.
const penalties = 0.07

// A theory is a limiter with a size.
type theory struct {
	*replay
	count   float64 // what it surely holds
	edge    float64 // and where it most likely refuses
	blur    float64 // how far timing may move that
	speed   float64 // the requests a second that it allows
	penalty bool

	prior    float64 // how likely it is before anything has been seen
	familiar float64 // and how much more, for being like a guess in force
	weight   float64 // how likely it is now
	// fits is how likely it makes each spell, given that it accepted all before.
	fits [remembered]float64
}

// propose adds the size at which a limiter would have accepted all before spell i, and then refused at the level full.
func (e *inquiry) propose(all []theory, r *replay, i int, full float64, penalty bool) []theory {
	count := max(r.peak[i], 1)
	switch {
	case full <= max(count, r.next[i]):
		return all // it has accepted as much, before or after
	case r.peak[len(e.spells)] > 1.3*full+1, i+1 < len(e.spells) && r.peak[len(e.spells)-1] > 1.3*full+1:
		return all // or far more of late
	case r.size > 0 && math.Abs(count-r.size) > 1+r.size/5, count < 3 && penalty, count < 2 && r.kind != bucket && r.kind != inFlight:
		return all
	}
	return e.add(all, r, count, full, penalty)
}

// add adds a limiter that holds count, and is full somewhere between that and full.
func (e *inquiry) add(all []theory, r *replay, count, full float64, penalty bool) []theory {
	t := theory{replay: r, count: count, edge: (count + full) / 2, blur: 0.1, penalty: penalty, prior: r.prior * math.Log(full/count)}
	switch r.kind {
	case bucket:
		fills := count / r.rate // in seconds
		if fills < 0.03 && (count > 2 || r.rate > 250) || turns(1, r.rate) > longestWait {
			return all // so small a bucket would fit mere bunching, and so slow a one anything
		}
		t.speed, t.blur = r.rate, r.rate*r.jitter.Seconds()/5
		if t.prior /= 1 + fills*fills/1500 + 0.001/fills/fills; penalty {
			t.prior *= 0.2
		}
	case inFlight:
		t.prior *= min(400/count/count, 1)
		t.speed = count / max(e.latency, e.last().from-e.trace.when(e.trace.total()-count/2), time.Millisecond).Seconds()
	default:
		t.speed = count / r.period.Seconds()
		if t.blur += t.speed * r.jitter.Seconds(); r.kind == weighted {
			t.blur += 0.3
		}
	}
	if penalty {
		t.prior *= penalties * e.penalty.likely()
	}
	if g := t.among(e.former); g != nil && g.slack < 1 { // a young guess rests on the spells that are being weighed
		t.familiar = t.likeness(g, full)
	}
	if n := len(all) - 1; n >= 0 && all[n].replay == r && all[n].penalty == penalty && math.Abs(all[n].edge-t.edge) < t.blur+t.edge/400 {
		all[n].prior, all[n].familiar = all[n].prior+t.prior, all[n].familiar+t.familiar
		return all
	}
	return append(all, t)
}

// likeness is how likely a guess is to turn into t. A limit that changes, or was a little misjudged, mostly stays much as it was.
func (t *theory) likeness(g *guess, full float64) float64 {
	near := func(ratio, within float64) float64 {
		off := math.Log(ratio)
		return 1 / (math.Pi * (within + off*off/within))
	}
	switch faster := t.speed / g.rate; {
	case t.kind != bucket:
		return t.prior * 6 * (near(faster, 0.3) + near(faster, 0.02))
	case t.size > 0:
		return 3 * math.Log(full/t.count) * near(t.count/g.size, 0.15) * (near(faster, 0.5) + near(faster, 0.001)/600)
	default:
		return t.prior * 6 * near(t.count/max(g.size, 1), 0.15) * near(faster, 0.02)
	}
}

// holds is how likely the limiter is to have room at a level, after a flow of so many requests.
// Timing blurs that a little. Someone else who spends from the limit, which is as likely as shared, blurs it a lot.
func (t *theory) holds(level, flow, shared float64) float64 {
	flow = min(flow, t.edge-1)
	near, far := (level-t.edge)/(t.blur+flow/400), (level-t.edge)/(t.blur+(flow+1)/15)
	return 0.5 - (1-shared)/2*near/math.Sqrt(1+near*near) - shared/2*far/math.Sqrt(1+far*far)
}

// cost is what keeping to t comes to, in refusals, where the truth is rival.
// One that is too bold costs a refusal, and shows the truth. One that is too timid shows nothing, so half the speed counts as more than two.
func (t *theory) cost(rival *theory) float64 {
	slower := max(rival.speed/t.speed-1, 0)
	if rival.shape() != t.shape() && rival.shape() != pace {
		slower += 0.4
	}
	cost := 2.4 * min(slower, 1.5)
	if t.speed > rival.speed || t.shape() == window && (t.count > rival.count+1 || rival.kind == weighted) {
		cost += 1 + clamp(t.speed/rival.speed-1, 0, 5)/5
	}
	return cost
}

// choose returns the theory that costs least to keep to, or nil if that is none. They are in order of weight.
func choose(theories []theory, none float64) (best *theory) {
	const wrong = 3 // the cost of keeping to no limit where there is one, and the other way round
	least := wrong * (1 - none)
	for i := range theories {
		t := &theories[i]
		if t.weight <= theories[0].weight/30 {
			break
		}
		cost := wrong * none
		for j := 0; j < len(theories) && cost < least; j++ {
			cost += theories[j].weight * t.cost(&theories[j])
		}
		if cost < least {
			best, least = t, cost
		}
	}
	return best
}
