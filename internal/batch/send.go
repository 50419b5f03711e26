package batch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/redirect"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/written"
	"github.com/heed/heed/job"
)

const (
	maxRedirects = 10
	// maxReads is how many times a read is sent when its reply's body keeps breaking off.
	maxReads = 3
)

var errOvertaken = errors.New("not sent again, since it could undo a later row that has changed the same URL: move it below that row to send it")

// Handle does one item. It is a [job.Handler].
func (b *Batch) Handle(ctx context.Context, task *job.Task) job.Outcome {
	r, err := b.rowOf(task)
	if err != nil {
		return job.Outcome{State: job.Failed, Err: err}
	}
	if !task.UncertainSince.IsZero() {
		if outcome, resend := b.check(ctx, task, &r); !resend {
			return outcome
		}
	}
	if task.Overtaken {
		return job.Outcome{State: job.Failed, Err: errOvertaken}
	}
	for tries, attempts := 1, 0; ; tries++ {
		x := b.newExchange(task, &r)
		outcome := x.run(ctx)
		attempts += outcome.Attempts
		if !x.tryAgain || tries == maxReads {
			outcome.Attempts = attempts
			b.tally.add(x)
			if outcome.State == job.Uncertain && b.opts.Check != nil {
				outcome.RetryAt = time.Now()
			}
			return outcome
		}
	}
}

// An exchange is one try at a row: its request, any redirects, and the reading of the reply.
type exchange struct {
	*Batch
	task *job.Task
	row  *row

	hidden   []secret.Value // what was sent, and stays out of the result
	scrubber secret.Scrubber
	url      *url.URL // of the latest hop
	away     bool     // a redirect has left the row's origin
	cookies  redirect.Cookies
	attempts int
	cancel   context.CancelCauseFunc

	// What became of the reply.
	redirected bool // it came from where a redirect led
	tryAgain   bool // it broke off, and the row is a read
	incomplete bool // it could not be kept, and the row is a write
	unfetched  bool // it has a next page that is not followed
	redacted   bool // it echoed a credential
}

func (b *Batch) newExchange(task *job.Task, r *row) *exchange {
	x := &exchange{Batch: b, task: task, row: r}
	if task.Page > 1 { // a link may have the row's credentials under other names
		_, values, _ := b.rootOf(task)
		x.hide(values)
	}
	x.hide(secret.BodyValues(r.fields()))
	return x
}

func (x *exchange) run(ctx context.Context) job.Outcome {
	ctx, x.cancel = context.WithCancelCause(ctx)
	defer x.cancel(nil)
	if x.row.cost > 0 {
		call := heed.CallFrom(ctx)
		call.Cost = x.row.cost
		ctx = heed.WithCall(ctx, call)
	}
	ctx, drip := x.watchDrip(ctx)
	defer drip.stop()
	resp, unfollowed, err := x.follow(x.request(ctx, x.row))
	outcome := job.Judge(resp, err, x.task.Report)
	switch {
	case unfollowed != nil:
		outcome.State, outcome.Err = job.Failed, unfollowed
	case x.away && outcome.Reason == job.BadCredential && err == nil: // it was sent none, so the row's own is not at fault
		outcome = job.Outcome{State: job.Failed, Status: outcome.Status, Err: fmt.Errorf("redirected to %s, which wants a credential", secret.Origin(x.url))}
	}
	if uncertain, ok := errors.AsType[*heed.UncertainError](err); ok {
		resp = uncertain.Response
	}
	if resp != nil {
		// A spent balance may turn out to be the row's own fault.
		if outcome.State != job.Pending || outcome.Reason == job.Exhausted {
			drip.resume()
			x.record(ctx, resp, &outcome)
		}
		resp.Body.Close()
	}
	if errors.Is(context.Cause(ctx), errDeadline) && outcome.State != job.Done {
		outcome, x.tryAgain = job.Outcome{State: job.Pending, Reason: job.DeadlinePast}, false
	}
	outcome.Attempts, outcome.Err = x.attempts, x.scrubber.Error(outcome.Err)
	return outcome
}

// follow sends req and follows its redirects, each through the transport. If
// the last reply is a redirect that fails the item, unfollowed says why.
func (x *exchange) follow(req *http.Request) (resp *http.Response, unfollowed, err error) {
	for hops := 0; ; hops++ {
		if resp, err = x.send(req); err != nil {
			return nil, nil, err
		}
		// The limits that a hop met count as the item's attempts; the hop itself does not.
		x.attempts -= min(hops, 1)
		next, unfollowed := x.redirect(req, resp)
		if next != nil && hops == maxRedirects {
			return resp, fmt.Errorf("gave up after %d redirects", maxRedirects), nil
		}
		if next == nil {
			return resp, unfollowed, nil
		}
		resp.Body.Close()
		x.cookies.Keep(req.URL, resp)
		req, x.redirected = next, true
	}
}

// send makes one call to the transport.
func (x *exchange) send(req *http.Request) (_ *http.Response, err error) {
	if !x.away {
		if req, err = x.opts.Authorize(req); err != nil {
			return nil, err
		}
	}
	req = x.cookies.Add(req, x.opts.Transport.Scope)
	x.url = req.URL
	x.hide(secret.Values(req))
	resp, err := x.opts.Transport.RoundTrip(req)
	x.attempts += x.task.Report.Attempts
	return resp, err
}

// redirect returns the request that resp redirects req to. If it is not to be
// followed it returns nil, and an error if the item has failed for that.
//
// A write is redirected only by 307 and 308, which say that it was not
// applied. After any other reply, that reply is its outcome.
func (x *exchange) redirect(req *http.Request, resp *http.Response) (*http.Request, error) {
	code := resp.StatusCode
	same := code == http.StatusTemporaryRedirect || code == http.StatusPermanentRedirect
	moved := code == http.StatusMovedPermanently || code == http.StatusFound || code == http.StatusSeeOther
	if !same && (!moved || !reads(req.Method)) {
		return nil, nil
	}
	location := resp.Header.Get("Location")
	target, err := resolve(req.URL, location)
	if location == "" || err != nil {
		return nil, fmt.Errorf("the reply was %d %s, with no HTTP URL to go to", code, http.StatusText(code))
	}
	leaves := secret.Origin(target) != secret.Origin(req.URL)
	if leaves && !reads(req.Method) {
		return nil, fmt.Errorf("the write was redirected to another origin, %s, and was not sent there: if that is the right place, put it in the row", secret.Origin(target))
	}

	ctx := req.Context()
	call := heed.CallFrom(ctx)
	if !reads(req.Method) && call.Unapplied != nil && call.FirstSent.IsZero() {
		call.Unapplied()
	}
	if x.away = x.away || leaves; x.away {
		call.Scope, call.Cost = "", 0
		next := &http.Request{Method: req.Method, URL: target, Header: http.Header{}, Response: resp}
		return next.WithContext(heed.WithCall(ctx, call)), nil
	}
	hop := *x.row
	hop.url, target.User = target, x.row.url.User
	if !same {
		hop.body, hop.bodyType = "", ""
	}
	next := x.request(ctx, &hop)
	next.Response = resp
	return next, nil
}

// resolve reads a URL that a reply to from refers to.
func resolve(from *url.URL, reference string) (*url.URL, error) {
	target, err := written.Resolve(from, reference)
	if err != nil {
		return nil, errors.New("not a URL")
	}
	target.User = nil
	return parseURL(target.String(), nil)
}
