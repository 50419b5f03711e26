// Package quota mirrors the allowances that a server advertises. It is pure.
//
// Each quota is kept by counting what is sent, which is right whatever order
// the replies come in. A reply corrects the count only where it proves it wrong.
// Units come back as in a window (window.go), of which someone else may have a
// share (others.go), until replies show a bucket (shape.go, bucket.go).
//
// A reset is known only to within its rounding. A request goes before the end
// of that only when the record of sends shows that a whole period has passed.
package quota

import (
	"slices"
	"time"

	"github.com/heed/heed/internal/gate/sendlog"
	"github.com/heed/heed/verdict"
)

// An Instant is a time counted from the Unix epoch. Zero means never.
type Instant = time.Duration

const (
	maxQuotas = 8
	// behindPeriods is how long a quota that only refusals describe is kept to, before a refusal must show it again.
	behindPeriods = 100
	// longest keeps sums of instants and waits from overflowing.
	longest = 50 * 365 * 24 * time.Hour
	// brief is time enough for a request on an open connection to arrive.
	brief = 50 * time.Millisecond
	tiny  = sendlog.Tiny
)

// A Set is the quotas that cover one group of routes.
type Set struct {
	Quotas []Quota
	Prices prices
}

// A Demand is a request that wants to leave.
type Demand struct {
	Cost   Cost
	Job    bool
	Queued bool // others are waiting behind it
	// Patience is how long a reply that would settle a question is worth waiting for.
	Patience time.Duration
}

// An Opening says when there will be room.
type Opening struct {
	At      Instant
	Guess   bool // At is heed's estimate, or a test of one
	Awaited bool // a reply that is on its way may bring At forward
}

// Opens returns when quota i will have room for d.
func (s *Set) Opens(i int, d *Demand, now Instant) Opening {
	q := &s.Quotas[i]
	left, awaited := q.Left(now), q.Open > tiny && now-q.Sent < d.Patience
	if awaited && q.Heard < q.Looked {
		return Opening{At: q.Sent + d.Patience, Guess: true, Awaited: true}
	}
	more := d.Queued || awaited // a worker that is busy may have more to send
	need, opens, kept := min(s.Prices.units(q.Unit, d.Cost), q.size()), q.windowOpens, q.spare()
	if q.Shape != windowed {
		opens, kept = q.bucketOpens, q.reserve(d.Job && !more)
	}
	var o Opening
	if need > left+tiny {
		o = opens(need - left)
	}
	if short := min(need+kept, q.size()) - left; short > tiny && o.At <= now {
		o = Opening{At: opens(short).At, Guess: true}
	} else if short <= tiny && left-kept < 2 {
		if at, after := q.trial(); more || q.Window.Renewed && after <= 2*time.Second {
			o = Opening{At: at, Guess: true}
		}
	}
	if o.Awaited, o.Guess = awaited, o.Guess || q.Behind; o.At > now {
		q.Held = true
	}
	return o
}

// A Charge is what one request was counted as.
type Charge []mark

// A mark is where a quota's count stood when a request left, so that the
// reply, which describes that moment, can be brought up to date.
type mark struct {
	id     uint64
	units  float64
	spent  float64 // ever, with these units
	used   float64 // by the count, with these units
	doubt  float64 // sent just before, so perhaps counted after
	credit float64
	held   bool          // it had to wait for this quota
	look   bool          // it left alone
	trial  time.Duration // what it tests, if it was held back
}

// Spend counts a request that leaves.
func (s *Set) Spend(cost Cost, now Instant) Charge {
	if len(s.Quotas) == 0 {
		return nil
	}
	charge := make(Charge, len(s.Quotas))
	for i := range s.Quotas {
		q := &s.Quotas[i]
		charge[i] = q.spend(s.Prices.units(q.Unit, cost), now)
	}
	return charge
}

// Settle is told how a request that was charged here ended. v is nil if no reply came.
func (s *Set) Settle(charge Charge, sent Instant, v *verdict.Verdict, uncounted bool, now Instant) {
	s.Quotas = slices.DeleteFunc(s.Quotas, func(q Quota) bool {
		// One that successes no longer mention must not hold them back for ever.
		stale := now > max(q.Reset, q.Heard+2*q.Window.Period)
		if !q.Confirmed {
			stale = !q.Behind || now > q.Heard+behindPeriods*q.Window.Period
		}
		return stale && v != nil && v.Kind == verdict.OK && sent > q.Heard && !slices.ContainsFunc(v.Quotas, q.is)
	})
	for i := range s.Quotas {
		q := &s.Quotas[i]
		m := charge.find(q)
		if m == nil {
			continue
		}
		q.Open = max(q.Open-m.units, 0)
		if uncounted && q.Shape == windowed {
			q.Window.Log.Amend(sent, -m.units)
		} else if uncounted {
			q.give(m.units)
		}
	}
}

func (c Charge) find(q *Quota) *mark {
	for i := range c {
		if c[i].id == q.ID {
			return &c[i]
		}
	}
	return nil
}

// A Reply is a response that reports quotas, and what is known of its request.
type Reply struct {
	*verdict.Verdict
	Source string
	Cost   Cost
	Charge Charge // nil unless it was charged to this set
	Sent   Instant
	// Others is how many more requests are in flight, and LastSend when the latest left.
	Others   int
	LastSend Instant
}

// News is what a reply showed.
type News struct {
	Closed    Instant // the end of the wait that a spent quota asks for
	Explained bool    // a quota which successes report had no room for the request
}

// Read corrects the set by a reply.
func (s *Set) Read(reply *Reply, now Instant) (news News) {
	s.Prices.learn(reply)
	for i := range reply.Quotas {
		told := &reply.Quotas[i]
		if told.Remaining < 0 {
			continue
		}
		r := reading{Quota: told, sent: reply.Sent, refused: reply.Kind == verdict.Limited}
		if r.place(now); r.refused && s.noteBehind(told, reply, now) {
			news.Explained = true
		} else if q := s.follow(&r, reply, now); q != nil {
			news.Closed = max(news.Closed, q.read(&r, now))
			news.Explained = news.Explained || q.Confirmed && told.Remaining < r.units
		}
	}
	return news
}

// noteBehind deals with two limits under one name, where successes describe the larger and this refusal the
// smaller. The larger's log shows when the smaller's count began, and so the wait shows its period.
func (s *Set) noteBehind(told *verdict.Quota, reply *Reply, now Instant) bool {
	i := s.index(told)
	if i >= 0 && (!s.Quotas[i].Behind || reply.Sent <= s.Quotas[i].Heard) {
		return s.Quotas[i].Behind
	}
	front := slices.IndexFunc(s.Quotas, func(q Quota) bool { return q.Confirmed && q.Name == told.Name && q.Unit == requests })
	if front < 0 || told.Remaining >= 1 || told.Limit < 1 || len(s.Quotas) == maxQuotas {
		return false
	}
	log := &s.Quotas[front].Window.Log
	began := log.Frees(max(log.Total-s.Quotas[front].Open-told.Limit+1, 1))
	if began == 0 || log.Total < told.Limit {
		return false
	}
	// The wait is rounded up, and the log's times are a little late.
	period := max((now + min(reply.Wait, longest) - began + time.Second/8).Truncate(time.Second), time.Second)
	if i < 0 && !told.ResetAt.IsZero() {
		period = max(period-told.Step, time.Second) // a time that is rounded up, less a Date that is rounded down
	} else if i >= 0 {
		period = max(period, s.Quotas[i].Window.Period+4*sendlog.Margin(period))
		s.Quotas = slices.Delete(s.Quotas, i, i+1)
	}
	s.Quotas = append(s.Quotas, Quota{
		ID: uint64(now), Name: told.Name, Source: reply.Source, Limit: told.Limit, Behind: true, Heard: now,
		Window: window{Period: period, Stated: true},
	})
	return true
}

// follow returns the quota that a reading describes, and fills in how its request was counted.
func (s *Set) follow(r *reading, reply *Reply, now Instant) *Quota {
	i := s.index(r.Quota)
	if i >= 0 && s.Quotas[i].Behind {
		i, s.Quotas = -1, slices.Delete(s.Quotas, i, i+1) // it was no second limit, but the first that had fallen
	}
	if i < 0 {
		if i = s.add(r, reply, now); i < 0 {
			return nil
		}
	}
	q := &s.Quotas[i]
	q.Source, q.Confirmed = reply.Source, q.Confirmed || !r.refused
	q.chooseUnit(r.Quota, reply)
	if m := reply.Charge.find(q); m != nil {
		r.mark, r.after = *m, q.Spent-m.spent
		return q
	}
	// It was not counted here, and nor were those that left with it.
	r.units, r.credit, r.stray = s.Prices.units(q.Unit, reply.Cost), q.Bucket.Credit, true
	r.after = float64(reply.Others) * r.units
	return q
}

// add starts a quota, and returns its index or -1. One that takes another's place
// in the replies is most likely the same with a new limit, so it carries on from that.
func (s *Set) add(r *reading, reply *Reply, now Instant) int {
	i := slices.IndexFunc(s.Quotas, func(q Quota) bool {
		return q.Confirmed && (q.Name == r.Name || r.Window > 0 && r.Window == q.Window.Period) && !slices.ContainsFunc(reply.Quotas, q.is)
	})
	switch {
	case i < 0 && len(s.Quotas) == maxQuotas:
		return -1
	case i < 0:
		s.Quotas = append(s.Quotas, Quota{ID: uint64(now) + uint64(len(s.Quotas)), Name: r.Name, Limit: r.Limit, Sent: max(reply.LastSend, r.sent)})
		return len(s.Quotas) - 1
	}
	q := &s.Quotas[i]
	if r.refused || r.sent < q.Heard && r.Remaining >= 1 {
		return -1
	}
	if q.Limit > 0 && r.Limit > 0 {
		q.Most, q.Bucket.Rate = min(q.Most, r.Limit), q.Bucket.Rate*r.Limit/q.Limit
	}
	q.Name, q.Limit, q.Window.Others = r.Name, r.Limit, others{}
	return i
}

func (s *Set) index(told *verdict.Quota) int {
	return slices.IndexFunc(s.Quotas, func(q Quota) bool { return q.is(*told) })
}

// place puts the reset on the caller's clock, as the earliest and the latest that it can be.
func (r *reading) place(now Instant) {
	var blur time.Duration
	if !r.ResetAt.IsZero() {
		r.ends, blur = Instant(r.ResetAt.UnixNano()), time.Second // it is counted from Date, which drops its fraction
	}
	if reset := min(r.Reset, longest); reset > 0 {
		r.early, r.late = r.sent+reset-r.Step-blur, now+reset
	}
}

// Follows reports whether the set mirrors any of the quotas in v.
func (s *Set) Follows(v *verdict.Verdict) bool {
	return slices.ContainsFunc(v.Quotas, func(told verdict.Quota) bool { return s.index(&told) >= 0 })
}

// Disowns reports a reply that must be from another count of the same name and
// size: it shows less in use than was spent here, and nothing has come back yet.
func (s *Set) Disowns(v *verdict.Verdict, charge Charge, now Instant) bool {
	return slices.ContainsFunc(v.Quotas, func(told verdict.Quota) bool {
		i := s.index(&told)
		if i < 0 {
			return false
		}
		q := &s.Quotas[i]
		m, used := charge.find(q), q.Limit-told.Remaining
		return m != nil && q.Unit == requests && q.Shape == windowed && now < q.Early && used > 0 && used <= 1+q.Spent-m.spent && used < m.used-m.doubt
	})
}

// Rest forgets requests that will never be answered, because their process died.
func (s *Set) Rest() {
	for i := range s.Quotas {
		s.Quotas[i].Open = 0
	}
}

// Rate is the pace that the tightest quota of requests allows, or zero.
func (s *Set) Rate() (rate float64) {
	for i := range s.Quotas {
		q := &s.Quotas[i]
		r := q.Bucket.Rate
		if q.Shape == windowed && q.Window.Period > 0 {
			r = q.size() / q.Window.Period.Seconds()
		}
		if q.Unit == requests && r > 0 && (rate == 0 || r < rate) {
			rate = r
		}
	}
	return rate
}
