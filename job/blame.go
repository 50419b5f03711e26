package job

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/verdict"
)

// Rows that make a server fail look like an outage until some other row
// succeeds. So an outage is probed with rows from all over its queues. When no other row is left, the probes would
// go on for the longest wait allowed, and the job decides from what it knows and the transport does not.

const (
	// scatterPicks is for how many rows a queue mixes its order after an outage.
	scatterPicks = 64
	// benefitOfDoubt is how long a job's last rows may get nothing but 500s or silence and still pass for an outage.
	benefitOfDoubt = 30 * time.Second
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

// isLeftover reports that c's outage has lasted, in a job that has had successes, with no row left that has not been tried.
func (d *dispatcher) isLeftover(c *call) bool {
	sc := c.queue.scope
	return !sc.downSince.IsZero() && time.Since(sc.downSince) >= benefitOfDoubt && d.meter.Progress().Done > 0 &&
		!slices.ContainsFunc(sc.queues, func(q *queue) bool { return q.unadmitted > 0 || !q.empty() && !q.shut() })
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
	return c.stalls > 0 && c.relapses() || c.stalls > 1 && d.isLeftover(c)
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
		if !c.writing && (c.relapses() || resp.StatusCode == http.StatusInternalServerError && c.d.isLeftover(c)) {
			v.Kind = verdict.Rejected
		}
	})
}
