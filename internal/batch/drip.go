package batch

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/verdict"
)

const (
	// slowBody is how long a reply may be arriving before a person is told.
	slowBody = 30 * time.Second
	// lastMoments is how long a body has to end once the run's deadline has passed.
	lastMoments = 2 * time.Second
)

var errDeadline = errors.New("the run's deadline passed while the reply was arriving")

// A drip times the arrival of a reply's body. One that comes a byte at a time meets
// no timeout. A read's is cut off at the deadline. A write's is all that will ever
// be known of the write, so it is waited for, and a person is told what holds up the run.
type drip struct {
	x        *exchange
	deadline time.Time

	mu    sync.Mutex
	began time.Time
	timer *time.Timer // nil unless a body is arriving
	told  bool
}

// watchDrip returns a context whose replies are timed from their first byte, since
// the transport reads the start of a body before it returns.
func (x *exchange) watchDrip(ctx context.Context) (context.Context, *drip) {
	call := heed.CallFrom(ctx)
	d, hook := &drip{x: x, deadline: call.Deadline}, call.Hook
	call.Hook = func(resp *http.Response, body []byte, v *verdict.Verdict) {
		d.stop() // a wait may follow
		if hook != nil {
			hook(resp, body, v)
		}
	}
	return httptrace.WithClientTrace(heed.WithCall(ctx, call), &httptrace.ClientTrace{GotFirstResponseByte: d.start}), d
}

func (d *drip) start() {
	d.mu.Lock()
	d.began = time.Now()
	d.mu.Unlock()
	d.resume()
}

func (d *drip) resume() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.began.IsZero() {
		d.began = time.Now()
	}
	if d.timer == nil {
		d.timer = time.AfterFunc(lastMoments, d.check)
	}
}

func (d *drip) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
		d.timer = nil
	}
}

func (d *drip) check() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer == nil {
		return
	}
	x, since := d.x, time.Since(d.began)
	overdue := !d.deadline.IsZero() && time.Since(d.deadline) >= lastMoments
	switch {
	case overdue && reads(x.row.method):
		x.cancel(errDeadline)
		return
	case !d.told && x.opts.OnSlowBody != nil && (overdue || since >= min(slowBody, x.silenceLimit())):
		d.told = true
		x.opts.OnSlowBody(x.task.Line, since)
	}
	d.timer.Reset(lastMoments / 2)
}

// silenceLimit is the attempt timeout that the user has set, or else slowBody.
func (x *exchange) silenceLimit() time.Duration {
	if limit := x.opts.Timeout(x.row.url); limit > 0 {
		return limit
	}
	return slowBody
}
