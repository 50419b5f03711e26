package gate

// A shape is how a quota's units come back. Servers rarely say, so it is
// inferred from their replies.
type shape int

const (
	// sliding gives each unit back a window after it was spent. It is assumed
	// until disproved, because a client that keeps to it keeps to the others.
	sliding shape = iota
	// fixed gives them all back at the reset.
	fixed
	// refilling gives them back at a steady rate.
	refilling
)

// inferShape looks for what the assumed shape could not have said.
func (q *quota) inferShape(r *report, now Instant) {
	if q.Lengthened > 3 {
		q.Shape, q.Lengthened = refilling, 0 // a window's reset is never longer than its period
	}
	switch {
	case q.Declared || r.sent < q.Heard:
	case q.Shape == refilling:
		// A bucket that is nearly empty cannot be about to be full.
		if r.late != 0 && r.Remaining < q.size()/4 && r.Reset+r.Step < q.Longest/4 {
			q.Shape, q.Log, q.Rate, q.Longest, q.Lengthened = sliding, sendLog{}, 0, 0, 0
		}
	case r.refused:
	case q.resetRecedes(r, now) || q.trickles(r, now) || q.neverFills(r):
		q.Shape = refilling
	case q.trimmedByProbe(r):
		q.advance(0, now)
	case q.Shape == sliding && q.allCameBack(r):
		q.Shape = fixed
		q.renew(r)
	}
}

// fresh reports that hardly anything was in the quota but the request and those that left with it.
func (q *quota) fresh(r *report) bool {
	return q.size()-r.Remaining <= r.units+r.after+r.doubt+q.size()/10
}

// resetRecedes reports a reset that moves away as the quota is spent. A window's stands still until it comes.
func (q *quota) resetRecedes(r *report, now Instant) bool {
	if min(now, r.sent+q.slack()+overtaking/4) < q.Peg[0] {
		return r.early > q.Peg[1] && r.Remaining < q.PegLeft
	}
	q.Peg, q.PegLeft = [2]Instant{r.early, r.late}, r.Remaining
	return false
}

// trickles reports units coming back a few at a time, before a window would have given any.
func (q *quota) trickles(r *report, now Instant) bool {
	level := r.Remaining + r.spent
	if q.BaseAt == 0 || q.fresh(r) && level > q.Base || r.sent-q.BaseAt > q.Window/2 {
		q.Base, q.BaseAt = level+r.after, now
	}
	noneDue := q.Shape == fixed || !q.Renewed && now < q.Began+q.Window-q.Excess-q.slack()
	return noneDue && q.Unit == requests && r.sent >= q.BaseAt && level-r.doubt >= q.Base+2
}

// neverFills reports a quota that is no fuller after a rest than at first, and far from its limit: a smaller bucket.
func (q *quota) neverFills(r *report) bool {
	return q.Renewed && r.doubt == 0 && r.Remaining+r.units == q.Most && q.Most <= 0.7*q.Limit && r.Reset <= 2*r.Step
}

// trimmedByProbe reads the reply to the unit that was held back, which shows
// whether any of this window's have come back before the reset.
func (q *quota) trimmedByProbe(r *report) bool {
	age := r.sent - q.Began
	if q.Excess == 0 || !q.Renewed || !r.last || age < q.Window-q.Excess || age >= q.Window || q.Log.frees(1) < q.Began {
		return false
	}
	if q.size()-r.Remaining < q.Log.Total && (!q.fresh(r) || q.size() < 10) {
		q.trim()
		return true
	}
	q.Excess = 0
	return false
}

// allCameBack reports that more has come back than was sent a window ago.
func (q *quota) allCameBack(r *report) bool {
	recent := q.Log.between(r.sent-q.Window+q.Excess+q.Window/logSlots+2*q.slack(), r.sent-1)
	return q.size()-r.Remaining+r.doubt < recent*0.9 || !q.Timed && q.fresh(r) && q.Reset != 0 && r.sent >= q.Reset
}
