package gate

import (
	"math"
	"time"
)

// observe corrects the mirror by one reply.
func (q *quota) observe(r *report, now Instant) {
	first := q.Heard == 0
	q.Source, q.OnSuccess = r.source, q.OnSuccess || !r.refused
	q.measure(r)
	q.forgive(now)
	if first {
		q.Left, q.Began = r.Remaining-r.after, r.sent
		if q.Window > 0 {
			q.Log.add(r.units+r.after, q.Window, now)
		}
		if q.size()-r.Remaining > r.units+r.after {
			q.suspect(now)
		}
	}
	if r.refused && r.Remaining < r.units && r.sent > q.MisjudgedAt {
		q.Misjudged, q.MisjudgedAt = q.Misjudged+1, now
		q.suspect(now)
	}
	if !first && !r.stray {
		q.inferShape(r, now)
	}

	switch {
	case q.Shape == refilling:
		q.observeBucket(r)
	case r.sent < q.Rolled && r.early <= q.Rolled:
		return // it describes a window that has ended
	default:
		q.observeWindow(r, first, now)
	}
	q.Heard = max(q.Heard, r.sent, 1)
}

// measure learns the quota's size and period.
func (q *quota) measure(r *report) {
	if r.Limit > 0 {
		if q.Limit != r.Limit {
			q.Most = 0
		}
		q.Limit = r.Limit
	}
	if !r.refused {
		q.Most = max(q.Most, r.Remaining+r.units)
	}
	if r.Refills {
		q.Shape, q.Declared = refilling, true
	}
	switch {
	case r.Window > 0:
		q.Window, q.Timed = r.Window, true
	case r.late != 0 && r.Reset > q.Window:
		q.Window = min(r.Reset, longest)
		q.Timed = q.Timed || r.Remaining+r.units >= q.size()
	case r.late != 0 && r.Remaining+r.units >= q.size():
		q.Timed = true
	}
}

// suspect stops trusting the count for a few windows.
func (q *quota) suspect(now Instant) { q.WaryUntil = now + min(3*max(q.Window, time.Second), longest) }

// forgive lets old misjudgements fade.
func (q *quota) forgive(now Instant) {
	if q.Misjudged > 0 && now-q.MisjudgedAt > 50*min(max(q.Window, time.Second), time.Hour) {
		q.Misjudged, q.MisjudgedAt = math.Floor(q.Misjudged/2), now
	}
}

// inferShape looks for what a sliding window could not have said.
func (q *quota) inferShape(r *report, now Instant) {
	if q.Shape == refilling || r.refused {
		return
	}
	used := q.size() - r.Remaining
	fresh := used <= r.units+r.after+r.doubt+q.size()/10
	// A window's reset stands still until it comes. A bucket's moves away with each request.
	if q.Reset != 0 && r.sent+q.slack()+overtaking < q.Early && r.early > q.Reset && r.sent >= q.Heard {
		q.Shape = refilling
		return
	}
	// Nor does a window give back a little at a time before its first unit is due.
	level := r.Remaining + r.spent
	if q.BaseAt == 0 || fresh && level > q.Base || r.sent-q.BaseAt > q.Window/2 {
		q.Base, q.BaseAt = level+r.after, now
	}
	quiet := q.Shape == fixed || q.Credit == 0
	if quiet && q.Unit == requests && r.sent >= q.BaseAt && level-r.doubt >= q.Base+2 {
		q.Shape = refilling
		return
	}
	// More has come back than was sent a window ago: all of it came back at once.
	if q.Shape == sliding && r.sent >= q.Heard {
		own := q.Log.between(r.sent-q.Window+q.Window/logSlots+2*q.slack(), r.sent-1)
		if used+r.doubt < own*0.9 || !q.Timed && fresh && r.sent >= q.Reset && q.Reset != 0 {
			q.Shape, q.Log = fixed, sendLog{}
		}
	}
}

// observeWindow keeps Left between what the reply proves it to be at least and at most.
func (q *quota) observeWindow(r *report, first bool, now Instant) {
	if r.late != 0 && r.late < q.Early {
		return // overtaken by a reply from the next window
	}
	least, most := r.Remaining-r.after-r.doubt, r.Remaining+r.credit
	renewed := least >= q.Left+max(1, q.size()/2)
	moved := r.late != 0 && (q.Reset == 0 || r.early > q.Reset || r.sent >= q.Reset)
	if q.Shape == fixed && q.Reset != 0 && (moved || renewed) {
		// The window ended before the mirror expected.
		q.Rolled, q.Began, q.Floor, q.Straddling, q.BaseAt = r.sent, r.sent, 0, 0, 0
		q.Left, most, moved = least, r.Remaining, true
	}
	switch {
	case moved:
		q.Early, q.Reset, q.Straddling = r.early, r.late, 0
	case r.late != 0:
		// Of several rounded resets for one window, the earliest is still safe.
		q.Early, q.Reset = max(q.Early, r.early), min(q.Reset, r.late)
	}

	if most < q.Left-tiny && !first {
		q.suspect(now)
	}
	if q.wary(now) || q.Unit != requests {
		if inOrder := r.Remaining - r.after + r.credit; r.sent >= q.Heard {
			if inOrder < q.Left-r.doubt-tiny && q.Unit == requests {
				q.suspect(now)
			}
			q.Left = inOrder
		}
	}
	q.Left = min(max(q.Left, least), most)
	if q.Shape == sliding && q.Timed && q.Unit == requests {
		q.Left = min(q.Left, q.size()-q.Log.Total)
	}
	if r.Remaining < 1 && r.late != 0 {
		q.Floor = max(q.Floor, q.Early)
	}
}

// observeBucket takes the level from the latest reply, and fits the rate of refill to it.
func (q *quota) observeBucket(r *report) {
	if r.sent < q.Heard {
		return
	}
	q.Left = min(r.Remaining-r.after-r.doubt/2+r.credit, q.size())
	q.Early, q.Reset = r.early, r.late
	if r.Remaining < 1 && !q.Declared {
		q.Floor = r.early // it is called a window, so its reset is an announced wait
	}
	switch {
	case r.Rate > 0:
		q.Rate = r.Rate
	case r.late != 0:
		// Remaining is rounded down and the reset up, so the rate is only bracketed.
		missing := q.size() - r.Remaining
		if r.Window > 0 && q.Limit > 0 {
			q.Rate = q.Limit / r.Window.Seconds()
		}
		if soonest := r.early - r.sent; soonest > 0 {
			q.Rate = min(q.Rate, missing/soonest.Seconds())
		}
		if r.refused {
			r.units = 0
		}
		q.Rate = max(q.Rate, max(missing-1, min(r.units, missing))/r.Reset.Seconds())
	}
}
