package job

import (
	"net/http"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/verdict"
)

// Rows that make a server fail look like an outage until some other row
// succeeds. When no other row is left, the probes would go on for the longest
// wait allowed, so the job decides from what it knows and the transport does not.

const (
	// benefitOfDoubt is how long a job's last rows may get nothing but 500s or silence and still pass for an outage.
	benefitOfDoubt = 30 * time.Second
	// minStall tells an attempt that went unanswered from one that found no server.
	minStall = 500 * time.Millisecond
)

// isError reports the status of a server error, or of no reply.
func isError(status int) bool { return status == 0 || status >= http.StatusInternalServerError }

// blameLeftovers marks the scopes whose outage has lasted, in a job that has
// had successes, with no row left that has not been tried.
func (d *dispatcher) blameLeftovers(now time.Time) {
	allTried := map[*scope]bool{}
	for c := range d.calls {
		if sc := c.queue.scope; !sc.downSince.IsZero() && now.Sub(sc.downSince) >= benefitOfDoubt {
			others, seen := allTried[sc]
			allTried[sc] = (others || !seen) && c.admitted && c.queue.empty()
		}
	}
	for sc, tried := range allTried {
		sc.blameRows.Store(tried && d.meter.Progress().Done > 0)
	}
	d.recall((*call).blameSilence)
}

// noteStall counts the attempts in a row that got no reply in time. c.mu is held.
func (c *call) noteStall(e heed.Event) {
	if e.Status != 0 || e.Took < minStall || c.writing {
		c.stalls.Store(0)
		return
	}
	c.silence = e.Message
	c.stalls.Add(1)
}

// blameSilence decides whether c is to fail for getting no reply, which no hook sees.
func (c *call) blameSilence() bool {
	stalls, sc := c.stalls.Load(), c.queue.scope
	blamed := stalls > 1 && sc.blameRows.Load() || stalls > 0 && c.flags&erred != 0 && sc.wasDown.Load()
	c.blamed.Store(blamed)
	return blamed
}

// blame is a [verdict.Hook] that makes a server error final where it is taken for the row's own fault.
func (c *call) blame(resp *http.Response, _ []byte, v *verdict.Verdict) {
	if v.Kind != verdict.ServerError || v.HasWait {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// A gateway's 502, 503 or 504 says that the application was not reached.
	leftover := resp.StatusCode == http.StatusInternalServerError && c.queue.scope.blameRows.Load()
	relapse := c.flags&erred != 0 && c.queue.scope.wasDown.Load()
	if !c.writing && (leftover || relapse) { // no 5xx shows that a write was not applied
		v.Kind = verdict.Rejected
	}
}
