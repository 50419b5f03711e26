package quota

import "time"

// A bucket takes units to come back at a steady rate.
type bucket struct {
	Left   float64
	At     Instant // when Left was last brought up to date
	Rate   float64 // a second
	Credit float64 // all that has come back

	Declared bool // the server said that it refills
	Fills    bool // its reset is the time until it is full
	Fades    bool // it is a window's count that fades through the next: nothing is back at the reset
	Emptied  bool // Rate has been too high

	Base float64 // what had been spent when a window that fades began
	// Proof is remaining plus spent at the trial that showed a bucket. If it runs out with no more than that, it was none.
	Proof float64
}

func (q *Quota) becomeBucket(b bucket, r *reading, now Instant) {
	b.Left, b.At, r.credit = r.Remaining-r.after, now, 0
	q.Refills, q.Bucket, q.Window = true, b, window{Period: q.Window.Period}
}

// growth is the step by which Rate rises. Emptying the bucket brings a wait, so it is small once that has happened.
func (b *bucket) growth() float64 {
	if b.Emptied {
		return 1.0005
	}
	return 1.1
}

func (q *Quota) give(units float64) {
	b := &q.Bucket
	units = max(min(units, q.size()-b.Left), 0)
	b.Left, b.Credit = b.Left+units, b.Credit+units
}

func (q *Quota) refill(now Instant) {
	if b := &q.Bucket; now > b.At {
		q.give(b.Rate * (now - b.At).Seconds())
		b.At = now
	}
}

func (q *Quota) bucketOpens(need float64, last bool, now Instant) Opening {
	b, size := &q.Bucket, q.size()
	// A bucket refills as fast half full as empty, so a reserve costs nothing in the long run.
	reserve := min(size*(0.03+0.1*q.Misses)+1, (size-1)/2)
	switch {
	case b.Declared:
	case b.Fades:
		reserve = 1.5 + q.Misses // here a reserve is lost in every period
	case last && b.Fills && b.Rate*q.Step.Seconds() < size/10:
		reserve = 0 // it is full again after the wait that this brings, so only the rounding can be lost
	default:
		reserve = max(reserve, 1) // spending the last unit would bring a wait until the reset
	}
	switch short := min(need+reserve, size) - b.Left; {
	case short <= tiny:
		return Opening{}
	case b.Rate > 0:
		return Opening{At: b.At + seconds(short/b.Rate) + 1, Guess: b.Left >= need}
	case q.Reset > q.Sent:
		return Opening{At: q.Reset}
	default:
		return Opening{At: min(q.Sent, now) + time.Second, Guess: true}
	}
}

func (q *Quota) readBucket(r *reading, now Instant) (closed Instant) {
	b := &q.Bucket
	if r.stray {
		r.credit = b.Credit
	}
	level := r.Remaining - r.after + b.Credit - r.credit
	if r.refused {
		level -= min(r.units, b.Credit-r.credit) // its refund is no news
	}
	allBack := !r.look && level-r.doubt-b.Left > q.size()/2+1 && r.Reset > 2*r.Step+q.Longest/2 // with the next reset a whole period off
	noneBack := r.Remaining < 1 && r.spent <= b.Proof
	if !b.Declared && !r.stray && (allBack || noneBack) {
		q.Refills, q.Bucket, q.Heard, r.stray, r.lastSend = false, bucket{}, 0, true, q.Sent
		q.Window.Renewed = true
		return q.readWindow(r, now)
	}
	// Remaining is rounded down, so the level may be nearly a unit more.
	b.Left = min(b.Left, level+1-tiny, q.size())
	if r.Remaining < 1 && !b.Declared && r.late != 0 {
		closed = r.late // it is called a window, so its reset is an announced wait
	}
	if r.sent >= q.Heard {
		b.Left = max(b.Left, min(level-r.doubt, q.size()))
		q.noteReset(r, now)
		q.fitRate(r)
	}
	return closed
}

// fitRate keeps the rate of refill within what a reply allows.
func (q *Quota) fitRate(r *reading) {
	b := &q.Bucket
	switch {
	case r.Rate > 0:
		b.Rate = r.Rate
		return
	case b.Fades:
		// What fades through this window is what was spent in the last.
		if r.ends > q.Ends {
			if b.Base != 0 {
				b.Rate = min(max(r.spent-b.Base, 1), q.size()) / q.Window.Period.Seconds()
			}
			b.Base = r.spent
		}
		return
	}

	switch {
	case r.refused || r.Remaining < 1 && !b.Fills:
		b.Rate, b.Emptied = b.Rate*0.85, true
	case r.held && !b.Fills && r.Remaining+r.units >= q.size():
		b.Rate *= b.growth() // it was full, so it has been running over
	}
	if b.Fills && r.late != 0 {
		// The reset is rounded up, so it too only brackets the rate.
		missing := q.size() - r.Remaining
		if soonest := r.early - r.sent; soonest > 0 && missing > 0 {
			b.Rate = min(b.Rate, missing/soonest.Seconds())
		}
		if !r.refused {
			missing = max(missing, min(r.units, missing)+1)
		}
		b.Rate = max(b.Rate, (missing-1)/r.Reset.Seconds())
	}
}
