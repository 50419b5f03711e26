package job

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/verdict"
)

// Rows that make a server fail look like an outage until some other row succeeds. So an outage is probed
// with rows from all over its queues. When no other row is left, a read that is done is sent again as a control.
// If that is answered and the others still fail, the fault is theirs. Without one, only time can tell.

const (
	// scatterPicks is for how many rows a queue mixes its order after an outage.
	scatterPicks = 64
	// controlAfter is how long a job's last rows get nothing but 500s or silence before a control joins the probes.
	controlAfter = 25 * time.Second
	// With no control, they pass for an outage for longDoubt, or for shortDoubt if there is a sign that they are at fault.
	shortDoubt, longDoubt = 30 * time.Second, 10 * time.Minute
	// minStall tells an attempt that went unanswered from one that found no server.
	minStall = 500 * time.Millisecond
)

// isError reports the status of a server error, or of no reply.
func isError(status int) bool { return status == 0 || status >= http.StatusInternalServerError }

// noteOutage takes back the calls that are the neighbours of those that failed.
func (d *dispatcher) noteOutage(q *queue) {
	q.scope.wasDown, q.scope.downSince = true, cmp.Or(q.scope.downSince, time.Now())
	if len(q.rows) == 0 || d.cfg.InOrder {
		return
	}
	if q.scatter == 0 {
		q.promoteAny()
		d.recall(func(c *call) bool { return c.queue == q && !c.admitted })
	}
	q.scatter = scatterPicks + q.scatter%2
}

// isLeftover reports that c's scope has an outage, in a job that has had successes, with no row left that has not been tried.
func (d *dispatcher) isLeftover(c *call) bool {
	sc := c.queue.scope
	return !c.isControl && !sc.downSince.IsZero() && time.Since(sc.downSince) >= controlAfter && d.meter.Progress().Done > 0 &&
		!slices.ContainsFunc(sc.queues, func(q *queue) bool { return q.unadmitted > 0 || !q.empty() && !q.shut() })
}

// isAtFault decides whether c, whose latest attempt has got a 500 or silence, is to blame for its outage.
func (d *dispatcher) isAtFault(c *call) bool {
	switch sc := c.queue.scope; {
	case !d.isLeftover(c):
		return false
	case sc.upAt != 0:
		return c.sent > sc.upAt
	case sc.goodRead != 0:
		if sc.control == nil {
			d.startControl(sc)
		}
		return false
	case sc.done == 0, sc.lastGood > c.erredAt: // its host has never worked, or has since c began to fail
		return time.Since(sc.downSince) >= shortDoubt
	default:
		return time.Since(sc.downSince) >= max(shortDoubt, min(longDoubt, c.longest/2))
	}
}

// noteSuccess counts a row that is done, and keeps it for a control if it is a read.
func (d *dispatcher) noteSuccess(n uint32) {
	sc := d.queueOf(n).scope
	if sc.done++; !d.in.at(n).is(write) {
		sc.goodRead = n + 1
	}
}

func (d *dispatcher) startControl(sc *scope) {
	c := newCall(d, d.queueOf(sc.goodRead-1), sc.goodRead-1)
	c.isControl, c.admitted, c.entry, c.flags, sc.control = true, true, entry{state: Pending, page: 1}, 0, c
	d.launch(c)
}

// endControl takes in a control's outcome.
func (d *dispatcher) endControl(c *call) {
	sc := c.queue.scope
	if sc.control = nil; c.outcome.State != Pending && !isError(c.outcome.Status) {
		sc.upAt = d.sends
	}
}

// relapses reports a row that failed so in an earlier run too.
func (c *call) relapses() bool { return c.flags&erred != 0 && c.queue.scope.wasDown }

// noteStall counts the attempts in a row that got no reply in time.
func (c *call) noteStall(r *wire.Result) {
	switch {
	case r == nil:
	case r.Err == nil || r.Ended.Sub(r.Sent) < minStall || c.writing:
		c.stalls = 0
	default:
		c.stalls, c.silence = c.stalls+1, r.Err.Error()
	}
}

// blamesSilence decides whether c is to fail for getting no reply.
func (d *dispatcher) blamesSilence(c *call) bool {
	return c.stalls > 0 && c.relapses() || c.stalls > 1 && d.isAtFault(c)
}

// blame is a [verdict.Hook] that makes a server error final where it is taken for the row's own fault.
func (c *call) blame(resp *http.Response, _ []byte, v *verdict.Verdict) {
	if v.Kind != verdict.ServerError || v.HasWait {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.d.do(func() {
		// No 5xx shows that a write was not applied, and a gateway's 502, 503 or 504 says that the application was not reached.
		if !c.writing && (c.relapses() || resp.StatusCode == http.StatusInternalServerError && c.d.isAtFault(c)) {
			v.Kind = verdict.Rejected
		}
	})
}
