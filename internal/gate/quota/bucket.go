package quota

import "time"

// A bucket takes units to come back at a steady rate.
type bucket struct {
	Left   float64
	At     Instant // when Left was last brought up to date
	Rate   float64 // a second
	Credit float64 // all that has come back

	Since   Instant // when it was last full
	Base    float64 // and what had been spent by then
	Edge    Instant // when a reply last showed it full or empty
	Emptied int     // how often it was empty
}

func (q *Quota) becomeBucket(s shape, rate float64, r *reading, now Instant) {
	q.Shape, q.Window, r.credit = s, window{Period: q.Window.Period}, 0
	q.Bucket = bucket{Left: r.Remaining - r.after - r.doubt, At: now, Rate: rate, Base: q.Spent, Since: q.Heard, Edge: q.Heard}
}

func (q *Quota) give(units float64) {
	b := &q.Bucket
	if room := max(q.size()-b.Left, 0); units > room {
		units, b.Base, b.Since = room, q.Spent, b.At
	}
	b.Left, b.Credit = b.Left+units, b.Credit+units
}

func (q *Quota) bucketLeft(now Instant) float64 {
	if b := &q.Bucket; now > b.At {
		q.give(b.Rate * (now - b.At).Seconds())
		b.At = now
	}
	return q.Bucket.Left
}

// reserve is what is kept in a bucket against errors in the count. last marks a job's last request.
func (q *Quota) reserve(last bool) float64 {
	b, size := &q.Bucket, q.size()
	// A bucket refills as fast half full as empty, so a reserve is lost only once in a run, and can grow with it.
	reserve := 1 + min(size*0.03, b.Rate/50) + (q.Spent-b.Base)*0.003 + float64(b.Emptied)*(1+b.Rate*q.Lag.Seconds()/4)
	switch {
	case q.Shape == declared:
		return min(reserve, (size-1)/2)
	case q.Shape == fading:
		return 1.5 + b.Rate/50 // here it is lost in every period
	case q.Shape == filling && last && b.Rate*q.Step.Seconds() < size/10:
		return 0 // it is full again after the wait that this brings, so only the rounding can be lost
	case q.Shape == trickling:
		reserve++ // its rate is only measured
	}
	return max(min(reserve+0.2, size/2), 1) // spending the last unit would bring a wait until the reset
}

// bucketOpens returns when so many more units will be back.
func (q *Quota) bucketOpens(short float64) Opening {
	b := &q.Bucket
	if b.Rate == 0 {
		return Opening{At: q.Sent + time.Second, Guess: true}
	}
	at := b.At + seconds(short/b.Rate) + 1
	if q.Shape == fading || q.Shape == trickling { // however low the rate seems, there is room soon after the reset
		at = min(at, max(q.Reset, q.Sent)+q.Step+seconds(2*q.Window.Period.Seconds()/q.size()))
	}
	return Opening{At: at, Guess: q.Shape != declared}
}

// level is what a reply says is left, brought up to date.
func (q *Quota) level(r *reading) float64 {
	credit := max(q.Bucket.Credit-r.credit, 0) // the count may have begun again since it left
	if r.refused {
		credit -= min(r.units, credit) // its refund is no news
	}
	return r.Remaining - r.after + credit
}

func (q *Quota) readBucket(r *reading, now Instant) (closed Instant) {
	b, level, counted := &q.Bucket, q.level(r), q.Bucket.Left
	if q.Shape == filling { // Remaining is rounded down, and it may have run over since
		b.Left, level = min(b.Left, level+1-tiny), min(level, q.size()-r.after)
	} else if b.Left >= level+1 {
		b.Left = level + 0.5
	}
	if r.sent >= q.Heard {
		b.Left = max(b.Left, min(level-r.doubt, q.size()))
	}
	q.fitRate(r, b.Left-counted, now)
	if q.noteReset(r, now); r.Remaining < 1 && q.Shape != declared {
		return r.late // it is called a window, so its reset is an announced wait
	}
	return 0
}

// fitRate corrects the rate of refill by what the count has gained from a reply.
func (q *Quota) fitRate(r *reading, gained float64, now Instant) {
	b, missing := &q.Bucket, q.size()-r.Remaining
	switch {
	case r.Rate > 0:
		b.Rate = r.Rate
		return
	case q.Shape == fading:
		if r.ends > q.Ends || b.Rate == 0 { // what is in use as a window begins has faded by its end
			b.Rate = max(missing-r.units, 1) / min(r.Reset+q.Step, q.Window.Period).Seconds()
		}
		return
	case q.Shape == declared || b.Rate == 0 || !r.held:
	case r.Remaining < 1:
		if r.sent > b.Edge {
			b.Rate, b.Emptied, b.Edge = b.Rate*0.89, b.Emptied+1, now
			b.Left -= q.size() / 3 // someone else may spend during the wait
		}
	case b.Emptied == 0 && missing <= r.units && r.sent < q.Reset: // it has been running over
		b.Rate, b.Edge = b.Rate+max(gained, 0.2)/max(2*(q.Lag.Seconds()+1/b.Rate), (now-b.Edge).Seconds()), now
	case q.Shape == trickling:
		over := min(now-b.Since, 20*time.Second) + 2*q.Lag + brief
		b.Rate = max(b.Rate+gained/over.Seconds(), b.Rate/2)
	}
	if q.Shape != trickling && r.late != 0 && r.sent >= q.Heard { // the reset is rounded up, so it only brackets the rate
		if soonest := r.early - r.sent; soonest > 0 && missing > 0 {
			b.Rate = min(b.Rate, missing/soonest.Seconds())
		}
		if !r.refused {
			missing = max(missing, min(r.units, missing)+1)
		}
		b.Rate = max(b.Rate, (missing-1)/r.Reset.Seconds())
	}
}
