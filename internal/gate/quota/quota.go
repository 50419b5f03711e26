package quota

import (
	"cmp"
	"time"

	"github.com/heed/heed/verdict"
)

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
	Recent float64 // sent so lately that the next request may overtake it
	Sent   Instant // when the latest request left
	Heard  Instant // and the latest that has been answered
	Held   bool    // it has kept a request waiting since then
	Looked Instant // when one left alone, to see how much had come back
	Lag    time.Duration

	Early, Reset Instant       // the next reset lies between them
	Ends         Instant       // and as the server wrote it, if that was a time
	Longest      time.Duration // the longest reset seen
	Step         time.Duration // the unit in which resets are written

	Shape  shape
	Window window
	Bucket bucket
}

// A reading is what one reply says about a quota, and what has happened since its request left.
type reading struct {
	*verdict.Quota
	mark
	sent        Instant
	refused     bool
	early, late Instant // bounds of the reset, or zero
	ends        Instant // the reset on the server's clock, or zero
	after       float64 // units sent since
	stray       bool    // the request was not counted, so after is an estimate
}

func (q *Quota) is(told verdict.Quota) bool { return q.Name == told.Name && q.Limit == told.Limit }

func (q *Quota) size() float64 {
	if q.Limit > 0 && q.Shape != filling && q.Shape != trickling && (q.Most <= q.Limit || q.Unit != requests) {
		return q.Limit
	}
	return max(q.Most, 1) // a bucket's limit may be its rate, and not its size
}

// Left credits what has come back by now, and returns how much there is to spend.
func (q *Quota) Left(now Instant) float64 {
	if q.Shape == windowed {
		return q.windowLeft(now)
	}
	return q.bucketLeft(now)
}

// Never reports a stated cost that is more than the quota ever holds.
func (q *Quota) Never(c Cost) bool {
	return c.Stated && q.Limit > 0 && c.Input > q.Limit && (q.Unit == totalCost || q.Unit == inputCost) && !q.Inferred
}

func (q *Quota) spend(units float64, now Instant) mark {
	left, overtaking := q.Left(now), time.Second // as a request on a new connection can be
	if q.Shape != windowed {
		overtaking = brief // a bucket's reserve covers the rest
	}
	q.Recent *= max(1-(now-q.Sent).Seconds()/overtaking.Seconds(), 0)
	m := mark{id: q.ID, units: units, doubt: min(q.Open, 2*q.Recent), credit: q.Bucket.Credit, held: q.Held}
	if q.Shape == windowed {
		q.spendWindow(&m, left, now)
	} else {
		q.Bucket.Left -= units
	}
	q.Spent, q.Open, q.Recent, q.Sent, q.Held = q.Spent+units, q.Open+units, q.Recent+units, now, false
	m.spent = q.Spent
	return m
}

// read corrects the count by one reply. It returns the end of the wait that the reply asks for, or zero.
func (q *Quota) read(r *reading, now Instant) (closed Instant) {
	if q.Left(now); !r.refused {
		q.Most = max(q.Most, r.Remaining+r.units)
		// It falls at once and rises slowly, so it stays near the quickest replies.
		lag := now - r.sent
		q.Lag = min(lag, cmp.Or(q.Lag, lag)+(lag-q.Lag)/4)
	}
	if q.reshape(r, now); r.late != 0 && (!r.refused || q.Longest == 0) {
		q.Longest, q.Step = max(q.Longest, min(r.Reset, longest)), r.Step
	}
	if q.Shape == windowed {
		closed = q.readWindow(r, now)
	} else {
		closed = q.readBucket(r, now)
	}
	q.Heard, q.Ends = max(q.Heard, r.sent, 1), max(q.Ends, r.ends)
	return closed
}

func (q *Quota) noteReset(r *reading, now Instant) {
	switch {
	case r.late == 0:
	case now < q.Early && r.early <= q.Reset && r.late >= q.Early:
		// Of several rounded resets for one window, the earliest is still safe.
		q.Early, q.Reset = max(q.Early, r.early), min(q.Reset, r.late)
	case r.early > q.Reset || r.sent >= q.Heard && (r.late >= q.Early || r.doubt == 0):
		q.Early, q.Reset = r.early, r.late
	}
}

func seconds(s float64) time.Duration {
	return time.Duration(min(s, longest.Seconds()) * float64(time.Second))
}
