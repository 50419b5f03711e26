package quota

import (
	"cmp"
	"math"
)

// others is what someone else spends from a window. They are left as much as they took in the last period.
type others struct {
	Used   float64 // the least that they have had in use in this period
	Share  float64 // what is left to them, or zero if there is nobody
	Last   float64 // what they took lately
	Slides bool    // the window was still crowded after a reset

	Since     Instant // when this period began
	Peak, Own float64 // the most in use during it, and the most by heed
}

// spare is how much to leave unspent, beyond what they are known to have.
func (q *Quota) spare() float64 {
	o := &q.Window.Others
	// A unit too many is a refusal, and a unit too few is a part of the window.
	return math.Floor(max(o.Share-o.Used, 0) + min(q.size()/128, 2, 10*o.Last))
}

// turnOthers begins a new period, if it is time. Their share allows for its growing as it has.
func (q *Quota) turnOthers(now Instant) {
	if o := &q.Window.Others; o.Since != 0 && q.Window.Period > 0 && now >= o.Since+q.Window.Period {
		took := max(o.Peak-o.Own, o.Used)
		last := max(took, 0.8*o.Last)
		if *o = (others{Share: last + min(2*max(took-o.Last, 0), q.size()/8), Last: last, Slides: o.Slides}); last < 0.1 {
			*o = others{}
		}
	}
}

// readOthers puts down to someone else what is in use and cannot be heed's own.
func (q *Quota) readOthers(r *reading, used float64) {
	w, o, size := &q.Window, &q.Window.Others, q.size()
	if r.sent >= q.Heard && r.doubt == 0 {
		o.Used = min(o.Used, used)
	}
	if o.Used = max(o.Used, used-r.used-r.after); o.Share == 0 {
		if o.Used < 1 {
			return
		}
		o.Share = size / 3 // until it has been measured
	}
	if r.sent > q.Reset && q.Heard != 0 {
		o.Slides = used > size/2
	}
	o.Since, o.Peak, o.Own = cmp.Or(o.Since, r.sent), max(o.Peak, used), max(o.Own, r.used)
	if used = size - w.Low; q.Open <= tiny && used > max(size-o.Share, 0)/2 && w.Period > 0 {
		// Every request has been answered, so their part so far is known, and tells their part of the rest.
		theirs := max(used-w.Log.Since(r.sent-w.Period+w.Period/100+q.slack()), 0)
		o.Share = min(o.Share, size*(theirs/used+q.Lag.Seconds()/w.Period.Seconds()/2))
	}
}
