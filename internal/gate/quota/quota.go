package quota

import (
	"time"

	"github.com/heed/heed/internal/gate/sendlog"
	"github.com/heed/heed/verdict"
)

const tiny = sendlog.Tiny

// A Quota mirrors one allowance.
type Quota struct {
	ID        uint64
	Name      string
	Source    string
	Limit     float64 // as stated, or zero. With Name, it tells one quota from another
	Most      float64 // the most ever seen in it
	Unit      unit
	Inferred  bool // Unit comes from the caller's costs, and may be wrong
	PerCall   bool // it has been seen to count requests after all
	Confirmed bool // successes report it, not just refusals
	Behind    bool // only refusals do: a larger one of the same name writes over its headers

	Spent  float64 // ever
	Open   float64 // not answered yet
	Recent float64 // sent in about the last second
	Sent   Instant // when the latest request left
	Heard  Instant // and the latest that has been answered
	Held   bool    // it has kept a request waiting since then
	Looked Instant // when one left alone, to see how much had come back
	Lag    time.Duration

	Early, Reset Instant       // the next reset lies between them
	Ends         Instant       // and as the server wrote it, if that was a time
	Longest      time.Duration // the longest reset seen
	Step         time.Duration // the unit in which resets are written

	Misses   float64 // recent refusals that the count did not foresee
	MissedAt Instant

	Refills bool // it is a bucket, not a window
	Window  window
	Bucket  bucket
}

// A reading is what one reply says about a quota, and what has happened since its request left.
type reading struct {
	*verdict.Quota
	mark
	sent        Instant
	refused     bool
	early, late Instant // bounds of the reset, or zero
	ends, date  Instant // the reset and the reply, on the server's clock, or zero
	after       float64 // units sent since
	// stray marks a request that was not counted, so after is an estimate of what left up to lastSend.
	stray    bool
	lastSend Instant
}

func (q *Quota) is(told verdict.Quota) bool { return q.Name == told.Name && q.Limit == told.Limit }

func (q *Quota) size() float64 {
	if q.Limit > 0 && (!q.Refills || q.Bucket.Declared) && (q.Most <= q.Limit || q.Unit != requests) {
		return q.Limit
	}
	return max(q.Most, 1) // a bucket's limit may be its rate, and not its size
}

// Left is how much there is to spend at the given time.
func (q *Quota) Left(now Instant) float64 {
	if q.advance(now); q.Refills {
		return q.Bucket.Left
	}
	return q.size() - q.Window.Log.Total - q.Window.Others
}

// Never reports a stated cost that is more than the quota ever holds.
func (q *Quota) Never(c Cost) bool {
	return c.Stated && q.Limit > 0 && c.Input > q.Limit && (q.Unit == totalCost || q.Unit == inputCost) && !q.Inferred
}

// advance credits what has come back by now.
func (q *Quota) advance(now Instant) {
	if q.Refills {
		q.refill(now)
	} else {
		q.expire(now)
	}
}

func (q *Quota) spend(units float64, now Instant) mark {
	q.Recent *= max(1-(now-q.Sent).Seconds(), 0)
	m := mark{id: q.ID, units: units, doubt: min(q.Open, 2*q.Recent), credit: q.Bucket.Credit, held: q.Held}
	if q.Refills {
		q.Bucket.Left -= units
	} else {
		q.spendWindow(&m, now)
	}
	if m.look || m.trial {
		q.Looked = now
	}
	q.Spent, q.Open, q.Recent, q.Sent, q.Held = q.Spent+units, q.Open+units, q.Recent+units, now, false
	m.spent = q.Spent
	return m
}

// refund takes back a request that the server did not count.
func (q *Quota) refund(units float64, sent Instant) {
	if q.Refills {
		q.give(units)
	} else {
		q.Window.Log.Amend(sent, -units)
	}
}

// read corrects the count by one reply. It returns the end of the wait that the reply asks for, or zero.
func (q *Quota) read(r *reading, now Instant) (closed Instant) {
	first, newest := q.Heard == 0, r.sent >= q.Heard
	if !r.refused {
		q.Most = max(q.Most, r.Remaining+r.units)
	}
	if r.refused && r.Remaining < r.units && r.sent > q.MissedAt && !r.stray && q.Longest > 0 {
		q.Misses, q.MissedAt = min(q.Misses+1, 8), now
	} else if q.Misses > 0 && now-q.MissedAt > 50*min(max(q.Longest, time.Second), time.Hour) {
		q.Misses, q.MissedAt = float64(int(q.Misses/2)), now
	}

	switch {
	case r.Refills && !q.Bucket.Declared:
		q.becomeBucket(bucket{Declared: true, Fills: true}, r, now)
	case !first && newest && !q.Refills && q.recedes(r, now):
		q.becomeBucket(bucket{Fills: true}, r, now)
	}
	if r.late != 0 {
		q.Longest, q.Step = max(q.Longest, min(r.Reset, longest)), r.Step
	}
	if !q.Refills {
		closed = q.readWindow(r, now)
	}
	if q.Refills {
		closed = q.readBucket(r, now)
	}
	q.Heard, q.Ends = max(q.Heard, r.sent, 1), max(q.Ends, r.ends)
	// It falls at once and rises slowly, so it stays near the quickest replies.
	q.Lag = min(now-r.sent, q.Lag+(now-r.sent-q.Lag)/4)
	return closed
}

func (q *Quota) noteReset(r *reading, now Instant) {
	switch {
	case r.late == 0:
	case now < q.Early && r.early <= q.Reset && r.late >= q.Early:
		// Of several rounded resets for one window, the earliest is still safe.
		q.Early, q.Reset = max(q.Early, r.early), min(q.Reset, r.late)
	case r.sent >= q.Heard:
		q.Early, q.Reset = r.early, r.late
	}
}

func seconds(s float64) time.Duration {
	return time.Duration(min(s, longest.Seconds()) * float64(time.Second))
}
