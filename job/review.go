package job

import (
	"cmp"
	"slices"
	"time"
)

const (
	// patience is how long a call may wait while another queue has no room for one.
	patience = 300 * time.Millisecond
	// A queue whose wait has no known end is parked for longer each time.
	minPark, maxPark = time.Second, 8 * time.Second
	// scatterPicks is for how many rows a queue mixes its order after an outage.
	scatterPicks = 64
)

// review does what no single call's return calls for.
func (d *dispatcher) review(now time.Time) {
	d.alarms = slices.DeleteFunc(d.alarms, func(a alarm) bool {
		if a.at.After(now) {
			return false
		}
		a.ring()
		return true
	})
	if d.lock.taken() {
		d.stop(Outcome{Reason: LockLost, Err: ErrLockLost})
	}
	d.scatter(now)
	d.blameLeftovers(now)
	if d.starved() {
		d.evict(now)
	}
	if d.cfg.OnProgress != nil {
		d.cfg.OnProgress(d.meter.Progress())
	}
}

// recall ends the waits of the chosen calls. Their rows go back to their queues.
func (d *dispatcher) recall(chosen func(*call) bool) {
	for c := range d.calls {
		if !c.recalled && chosen(c) {
			c.recalled = true
			close(c.stop)
		}
	}
}

// scatter gives the probes of an outage rows from all over their queues, in
// place of the neighbours of those that failed.
func (d *dispatcher) scatter(now time.Time) {
	outages := map[*scope]bool{}
	begun := map[*queue]bool{}
	for c := range d.calls {
		q := c.queue
		if q.scope.outage.Swap(false) {
			outages[q.scope], q.scope.downSince = true, cmp.Or(q.scope.downSince, now)
		}
		if outages[q.scope] && len(q.rows) > 0 {
			if q.scatter == 0 {
				begun[q] = true
				q.promoteAny()
			}
			q.scatter = scatterPicks + q.scatter%2
		}
	}
	if len(begun) > 0 {
		d.recall(func(c *call) bool { return begun[c.queue] && !c.admitted })
	}
}

// starved reports that workers are idle while a queue that may be open has no
// room for a call. Queues stay in line only for want of room.
func (d *dispatcher) starved() bool {
	hungry := func(q *queue) bool { return q.unadmitted == 0 && d.wantsCall(q) }
	if !slices.ContainsFunc(d.moving, hungry) && !slices.ContainsFunc(d.untried, hungry) {
		return false
	}
	inFlight := 0
	for c := range d.calls {
		if c.waitingSince.Load() == 0 {
			inFlight++
		}
	}
	return inFlight < d.cfg.Workers
}

// evict takes back the room of calls that are only waiting, and parks their queues.
func (d *dispatcher) evict(now time.Time) {
	d.recall(func(c *call) bool {
		since := c.waitingSince.Load()
		// A call in its own backoff ends soon, and would start its attempts afresh.
		if since == 0 || now.Sub(time.Unix(0, since)) < patience || c.backingOff.Load() {
			return false
		}
		d.park(c.queue, now)
		return true
	})
}

func (d *dispatcher) park(q *queue, now time.Time) {
	if q.parked || q.shut() {
		return
	}
	q.parked = true
	until := time.Unix(0, q.opensAt.Load())
	if !until.After(now) {
		q.parkedBy = min(max(2*q.parkedBy, minPark), maxPark)
		until = now.Add(q.parkedBy)
	}
	d.alarms = append(d.alarms, alarm{until, q, func() {
		q.parked = false
		d.offer(q, &d.untried)
	}})
}
