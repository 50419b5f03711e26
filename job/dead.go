package job

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/watch"
	"github.com/heed/heed/internal/wire"
)

// A list over many hosts has some that are gone for good. To the transport each is an outage, to be sat
// through. The job knows more: that the host has never answered, and that others have.

const (
	// deadAfter is how long such a host is tried.
	deadAfter = time.Minute
	// deadGap is the pause before another turn of a row whose attempts have run out sooner.
	deadGap = 15 * time.Second
)

// A rollCall knows which hosts have answered in this round, those that redirects lead to included.
type rollCall struct {
	mu      sync.Mutex
	present map[string]bool
	absent  map[string]*absence
	answers uint64 // in this run
}

// An absence is what is known of a host that has been tried, and has never answered.
type absence struct {
	since    time.Time
	answers  uint64 // the roll call's, when the first call to it began
	attempts int
	cause    string
}

// hostName returns a scope's name less its credential.
func hostName(scope string) string {
	name, _, _ := strings.Cut(scope, "#")
	return name
}

func (r *rollCall) count() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.answers
}

// note takes in an attempt of a call that began when the count was as given.
func (r *rollCall) note(o *watch.Outcome, count uint64) (answered bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	name := hostName(o.Scope)
	switch answered = o.Response != nil && (o.Source == wire.FromOrigin || o.Source == wire.FromEither); {
	case answered:
		r.present[name], r.answers = true, r.answers+1
		delete(r.absent, name)
	case r.present[name], !isError(o.Status()):
	case r.absent[name] == nil:
		r.absent[name] = &absence{since: o.Sent, answers: count, attempts: 1, cause: o.Cause().Error()}
	default:
		r.absent[name].attempts++
	}
	return answered
}

// An absentee is a finding about a host that has never answered.
type absentee struct {
	cause   string
	overdue bool // it has had its time, in a job where another has answered
	alone   bool // another has answered since it was first called, so the network is not at fault
}

func (r *rollCall) find(scope string) (_ absentee, isAbsent bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.absent[hostName(scope)]
	if a == nil {
		return absentee{}, false
	}
	return absentee{a.cause, len(r.present) > 0 && a.attempts > 1 && time.Since(a.since) >= deadAfter, r.answers > a.answers}, true
}

// blameHost returns the error with which c fails, if it is a read and the scope's host is taken for dead.
func (c *call) blameHost(scope string) error {
	if a, _ := c.d.rollCall.find(scope); a.overdue && a.alone && c.flags&write == 0 {
		return fmt.Errorf("its host has never answered, while others have: %s", a.cause)
	}
	return nil
}

// giveUp ends a wait for a host that is taken for dead. What cannot be failed is left to a later run.
func (c *call) giveUp(w *watch.Wait) error {
	if w.Basis != heed.BasisOutage && w.Basis != heed.BasisError && w.Basis != heed.BasisBudget {
		return nil
	}
	if a, _ := c.d.rollCall.find(w.Scope); !a.overdue {
		return nil
	}
	return cmp.Or(c.blameHost(w.Scope), error(&heed.DeferredError{Scope: w.Scope, Until: time.Now().Add(deadAfter), Basis: heed.BasisOutage, Source: heed.SourceHeed}))
}

// ranOut reports that c's attempts ran out on errors. A host with only a row or two ends so, and never has an outage.
func (c *call) ranOut() bool {
	return c.foundDown && c.outcome.Reason == Deferred && !errors.As(c.outcome.Err, new(*heed.DeferredError))
}

// awaitsVerdict reports whether c, which is left pending, is a read that more turns may show to be for a dead host.
func (d *dispatcher) awaitsVerdict(c *call) bool {
	a, isAbsent := d.rollCall.find(c.unanswered)
	if !isAbsent || a.overdue || !c.ranOut() || c.flags&write != 0 || c.longest < deadAfter {
		return false
	}
	for other := range d.calls {
		if other.unanswered == "" { // its host may only be slow
			return true
		}
	}
	return a.alone
}

// A host whose certificate is not trusted will not mend within a run, so it needs no minute's trial. It is at fault if
// another has answered since. If none has, what is missing may be our own list of authorities, and its rows stay pending.

// distrusts reports whether c is a read that ended so for the certificate of a host that has never answered.
func (c *call) distrusts(o Outcome) (distrusts, alone bool) {
	if o.Reason != BadCredential || c.flags&write != 0 || errors.As(o.Err, new(*wire.TokenError)) {
		return false, false
	}
	a, isAbsent := c.d.rollCall.find(c.unanswered)
	distrusts = isAbsent && errors.As(o.Err, new(*tls.CertificateVerificationError))
	return distrusts, distrusts && a.alone
}

// setAside holds c's queue until the other hosts have had their turns, if c's fate hangs on them.
func (d *dispatcher) setAside(c *call) bool {
	if distrusts, _ := c.distrusts(c.outcome); !distrusts || d.othersHeard || len(d.in.queues) == 1 {
		return false
	}
	c.queue.parked, d.aside = true, append(d.aside, c.queue)
	d.putBack(c.queue, c.row)
	return true
}

// takeUpAside gives the queues that were set aside their last turn.
func (d *dispatcher) takeUpAside() {
	for _, q := range d.aside {
		q.parked = false
		d.offer(q, &d.untried)
	}
	d.aside, d.othersHeard = nil, true
}
