package gate

import (
	"math"
	"time"
)

// observe corrects the mirror by one reply.
func (q *quota) observe(r *report, now Instant) {
	first := q.Heard == 0
	q.Source, q.OnSuccess = r.source, q.OnSuccess || !r.refused
	if r.Reset > q.Longest+q.Longest/8+r.Step {
		q.Lengthened++
	}
	q.Lag, q.Longest = now-r.sent, max(q.Longest, r.Reset)
	q.measure(r)
	q.forgive(now)
	if first {
		q.Left, q.Low, q.Used, q.Began = r.Remaining-r.after, r.Remaining, r.units+r.after, r.sent
		q.Peg, q.PegLeft = [2]Instant{r.early, r.late}, r.Remaining
		if q.Window > 0 {
			q.Log.add(r.units, q.Window, r.sent)
			q.Log.add(r.after, q.Window, max(r.sent, r.lastSend))
		}
	}
	if r.refused && r.Remaining < r.units && r.sent > q.MisjudgedAt {
		q.Misjudged, q.MisjudgedAt = q.Misjudged+1, now
		q.suspect(now)
		if q.Trimmed && q.Misjudged > 1 {
			q.Window, q.Trimmed = q.Window+time.Second, false
		}
	}
	if !first && !r.stray {
		q.inferShape(r, now)
	}

	switch {
	case q.Shape == refilling:
		q.observeBucket(r, now)
	case r.sent < q.Rolled && r.early <= q.Rolled:
		return // it describes a window that has ended
	default:
		q.observeWindow(r, now)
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
	// The reset of a quota that was empty is its period, unless windows are on
	// the clock. Then it is what is left of one, which is seldom a round figure.
	empty := r.Remaining+r.units >= q.size() && (r.Reset+r.Step)%(250*time.Millisecond) <= 2*r.Step
	coarse := !r.ResetAt.IsZero() && r.Step >= time.Second
	switch {
	case r.Window > 0:
		q.Window, q.Timed = r.Window, true
		return
	case r.late == 0:
		return
	case q.Trimmed && r.Reset == q.Window+r.Step:
		// This is the rounding that has been allowed for.
	case r.Reset > q.Window:
		q.Window, q.Excess, q.Trimmed = min(r.Reset, longest), 0, false
		q.Timed = q.Timed && r.Reset%time.Second == 0
		if coarse && r.Reset > r.Step && (r.Reset <= 4*r.Step || r.Reset%(5*r.Step) == r.Step) {
			q.Excess = r.Step
		}
	case empty && q.Renewed && r.Reset == q.Window && q.Excess > 0 && q.Window > 4*q.Excess:
		q.trim() // twice running, so it is 60 seconds and not 61
	}
	q.Timed = q.Timed || empty && r.Reset+r.Step >= q.Window
}

func (q *quota) trim() { q.Window, q.Excess, q.Trimmed = q.Window-q.Excess, 0, true }

// suspect stops trusting the count for a few windows, and for longer the more often it has been wrong.
func (q *quota) suspect(now Instant) {
	q.WaryUntil = now + scale(max(q.Window, time.Second), 3*math.Exp2(2*min(q.Misjudged, 5)))
}

// forgive lets old misjudgements fade.
func (q *quota) forgive(now Instant) {
	if q.Misjudged > 0 && now-q.MisjudgedAt > 50*min(max(q.Window, time.Second), time.Hour) {
		q.Misjudged, q.MisjudgedAt = math.Floor(q.Misjudged/2), now
	}
}

// renew starts a fixed window that a reply has shown to be under way.
func (q *quota) renew(r *report) {
	q.roll(r.units+r.after+r.doubt, r.sent)
	q.Began, q.Left = r.sent, r.Remaining-r.after-r.doubt
	r.credit = 0
}

// observeWindow keeps Left between what the reply proves it to be at least and at most.
func (q *quota) observeWindow(r *report, now Instant) {
	least := r.Remaining - r.after - r.doubt
	if r.sent < q.Heard {
		least = min(least, q.Left) // a later request has reported since, and someone else may have spent in between
	}
	if q.Shape == fixed && q.Reset != 0 {
		if r.late != 0 && r.late < q.Early {
			return // overtaken by a reply from the next window
		}
		if r.early > q.Reset || least >= q.Left+max(2, q.size()/2) && r.sent >= q.Early-q.slack() {
			q.renew(r) // the window ended before the mirror expected
		}
	}
	switch {
	case r.late == 0:
	case r.early <= q.Reset && r.late >= q.Early && (q.Shape == fixed || now < min(q.Early, r.early)):
		// Of several rounded resets for one window, the earliest is still safe.
		q.Early, q.Reset = max(q.Early, r.early), min(q.Reset, r.late)
	case r.late > q.Reset:
		q.Early, q.Reset = r.early, r.late
	}

	own := q.Used
	if q.Shape == sliding {
		own = max(q.Log.Total, r.logged+r.after) * 1.02 // a few may have been slow to arrive
	}
	most := r.Remaining + r.credit
	if q.Unit == requests && (q.size()-r.Remaining > own+tiny && q.Window > 0 || most < q.Left-tiny && (q.Shape == fixed || !q.Timed)) {
		q.suspect(now)
	}
	if q.wary(now) || q.Unit != requests {
		most -= r.after // take it that the replies come in order; any surplus shows once they are all in
	}
	if q.Low = min(q.Low, r.Remaining); r.last {
		least = max(least, q.Low)
	}
	q.Left = max(min(q.Left, most), least)
	if q.Shape == sliding && q.Timed && q.Unit == requests {
		if r.last && r.sent >= q.Heard {
			q.Log.drop(q.Log.Total - (q.size() - q.Low)) // the server has given these back already
		}
		q.Left = min(q.Left, q.size()-q.Log.Total)
	}
	if r.Remaining < 1 {
		q.Floor = max(q.Floor, q.announced(r, now))
	}
}

// announced returns the end of the wait that a spent window asks for. It is
// rounded up, and is taken to be less only where the log shows when it really ends.
func (q *quota) announced(r *report, now Instant) Instant {
	if q.Shape == fixed {
		return r.early // its end is worked out from all its replies
	}
	if q.Timed && !q.wary(now) && q.Log.frees(1)+q.Window+q.slack() >= r.early {
		return r.early
	}
	return min(r.late, max(q.Reset, r.early))
}

// observeBucket does the same for a bucket, and fits the rate of refill to the reply.
func (q *quota) observeBucket(r *report, now Instant) {
	// Remaining is rounded down, so the level may be nearly a unit more.
	inOrder := r.Remaining - r.after + r.credit
	q.Left = min(q.Left, inOrder+1-tiny, q.size())
	if q.Low = min(q.Low, r.Remaining); r.last {
		q.Left = max(q.Left, q.Low)
	}
	if r.Remaining < 1 && !q.Declared {
		q.Floor = max(q.Floor, r.late) // it is called a window, so its reset is an announced wait
	}
	if r.sent < q.Heard {
		return
	}
	q.Left = max(q.Left, min(inOrder-r.doubt, q.size()))
	q.Early, q.Reset = r.early, r.late
	if r.Rate > 0 {
		q.Rate = r.Rate
		return
	}

	// What has come back over a stretch of replies is a lower bound on the rate.
	level := r.Remaining + r.spent
	switch {
	case r.refused:
		q.Rate, q.BaseAt, r.units = q.Rate*0.8, 0, 0
	case q.BaseAt == 0 || r.sent-q.BaseAt > 4*max(q.Longest, q.Lag):
		q.Base, q.BaseAt = level+min(r.after, r.doubt)+1, r.sent
	case r.sent > q.BaseAt+overtaking && q.Unit == requests && r.Step >= time.Second:
		q.Rate = max(q.Rate, (level-r.doubt-q.Base)/(now-q.BaseAt).Seconds())
	}
	if r.Window > 0 && q.Limit > 0 {
		q.Rate = q.Limit / r.Window.Seconds()
	}
	if r.late != 0 {
		// The reset is rounded up, so it too only brackets the rate.
		missing := q.size() - r.Remaining
		if soonest := r.early - r.sent; soonest > 0 {
			q.Rate = min(q.Rate, missing/soonest.Seconds())
		}
		q.Rate = max(q.Rate, max(missing-1, min(r.units, missing))/r.Reset.Seconds())
	}
}
