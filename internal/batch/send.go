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
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/job"
)

const maxRedirects = 10

var errOvertaken = errors.New("not sent again, since it could undo a later row that has changed the same URL: move it below that row to send it")

// Handle does one item. It is a [job.Handler].
func (b *Batch) Handle(ctx context.Context, task *job.Task) job.Outcome {
	x, err := b.exchangeFor(task)
	switch receipt := x.came.Receipt; {
	case err != nil && receipt != nil: // the result goes on saying which job it is
		return job.Outcome{State: job.Failed, Status: receipt.Status, Fields: []byte(receipt.Fields), Err: x.scrubber.Error(fmt.Errorf("accepted, but %w", err))}
	case err != nil:
		return job.Outcome{State: job.Failed, Err: err}
	case task.Control:
		resp, err := x.send(x.request(heed.WithCall(ctx, heed.Call{Scope: heed.CallFrom(ctx).Scope, Fresh: true}), x.row)) //nolint:bodyclose // send has
		return job.Judge(resp, err, task.Report)
	}
	if !task.UncertainSince.IsZero() {
		if outcome, resend := b.check(ctx, task, x.row); !resend {
			return outcome
		}
	}
	if task.Overtaken && !task.FollowUp {
		return job.Outcome{State: job.Failed, Err: errOvertaken}
	}
	outcome := x.run(ctx)
	if outcome.State == job.Uncertain && b.opts.Check != nil {
		outcome.RetryAt = time.Now()
	}
	return outcome
}

// An exchange is one turn of a row: its request, any redirects, and the reading of the reply.
type exchange struct {
	*Batch
	task   *job.Task
	row    *row
	root   row            // the input's, which is row itself unless something has changed that
	came   followUp       // what led to it, if it is not the input's own row
	values []secret.Value // see rootValues

	hidden   []secret.Value // what was sent, and stays out of the result
	scrubber secret.Scrubber
	echoes   secret.Scrubber // the same, for the reply
	url      *url.URL        // of the latest hop
	chain    redirect.Chain
	attempts int

	// What receive made of the latest reply.
	next       *url.URL // where it redirects to
	unfollowed error    // why it fails the row that it does not
	body       body
	bodyErr    error
	saving     saving

	// What became of the reply.
	pastEnd   bool // it is a 404 for the page after the last
	unfetched bool // it has a next page that is not followed
}

func (x *exchange) run(ctx context.Context) job.Outcome {
	call := heed.Call{Cost: x.row.cost, Receive: x.receive, Fresh: !x.came.Accepted.IsZero()}
	if !x.chain.Away {
		call.Scope = heed.CallFrom(ctx).Scope
	}
	if x.opts.Poll != nil {
		call.Hook = ownWaits(ctx)
	}
	if x.task.Page > 1 && len(x.opts.Paging.Next) == 0 {
		call.BeforeSend = onlyQueries
	} else if files := x.row.upload; files != nil {
		call.BeforeSend = func(heed.Attempt) error { return files.Check() }
	}
	if x.folder != nil && x.row.method != http.MethodHead {
		if err := x.beginSaving(&call); err != nil {
			return job.Outcome{State: job.Failed, Err: err}
		}
		defer x.saving.Close()
	}
	x.chain.Request, x.chain.Limit = x.request(heed.WithCall(ctx, call), x.row), maxRedirects
	resp, err := x.follow() //nolint:bodyclose // send has closed it
	outcome := job.Judge(resp, err, x.task.Report)
	switch {
	case err != nil:
	case x.unfollowed != nil:
		outcome.State, outcome.Err = job.Failed, x.unfollowed
	case x.chain.Away && outcome.Reason == job.BadCredential: // it was sent none, so the row's own is not at fault
		outcome = job.Outcome{State: job.Failed, Status: outcome.Status, Err: fmt.Errorf("it led to %s, which wants a credential, and none is sent to another origin", secret.Origin(x.url))}
	}
	if uncertain, ok := errors.AsType[*heed.UncertainError](err); ok && uncertain.Response != nil {
		resp = uncertain.Response
		x.hideToken(resp)
		x.body, x.bodyErr = x.readBody(resp)
	}
	x.explainLaterPage(&outcome)
	// A spent balance may turn out to be the row's own fault.
	if resp != nil && (outcome.State != job.Pending || outcome.Reason == job.Exhausted) {
		x.record(ctx, resp, &outcome)
	}
	outcome.Attempts, outcome.Err = x.attempts, x.scrubber.Error(outcome.Err)
	return outcome
}

// receive is the row's [heed.Call.Receive].
func (x *exchange) receive(resp *http.Response) {
	x.hideToken(resp)
	x.next, x.unfollowed = x.redirect(resp)
	switch x.saving.name = ""; {
	case x.next != nil:
	case x.saving.File != nil && x.saving.Takes(resp):
		x.body, x.bodyErr = body{}, x.save(resp)
	default:
		x.body, x.bodyErr = x.readBody(resp)
	}
}

// follow sends the row's request and follows its redirects. The last reply's body has been read.
func (x *exchange) follow() (*http.Response, error) {
	for ctx := x.chain.Request.Context(); ; {
		resp, err := x.send(x.chain.Request)
		if err != nil {
			return nil, err
		}
		// The limits that a hop met count as the item's attempts; the hop itself does not.
		if x.attempts -= min(x.chain.Hops, 1); x.linkExpired(resp) {
			x.chain = redirect.Chain{Request: x.request(ctx, x.row), Limit: maxRedirects}
			continue
		} else if x.next == nil {
			return resp, nil
		}
		x.chain.Follow(resp, x.next)
		if req, code := x.chain.Request, resp.StatusCode; x.chain.Away || code != http.StatusTemporaryRedirect && code != http.StatusPermanentRedirect {
			req.Body, req.GetBody, req.ContentLength = nil, nil, 0
		} else if req.GetBody != nil {
			req.Body, _ = req.GetBody() // it is in memory, or is opened only when it is read
		}
	}
}

// send makes one call to the transport, whose Receive reads the reply.
func (x *exchange) send(req *http.Request) (_ *http.Response, err error) {
	if x.saving.File != nil { // net/http would ask for gzip and undo it, and a range counts the bytes as they are sent
		req.Header.Set("Accept-Encoding", "identity")
	}
	if !x.chain.Away {
		if req, err = x.opts.Authorize(req); err != nil {
			return nil, err
		}
	}
	req = x.chain.WithCookies(req, x.opts.Transport)
	x.url = req.URL
	x.hide(secret.Values(req))
	resp, err := x.opts.Transport.RoundTrip(req)
	if x.attempts += x.task.Report.Attempts; err == nil {
		resp.Body.Close()
	}
	return resp, err
}

// redirect returns where resp leads. If it is not to be followed it returns nil, and an error if the item has failed for that.
//
// A write is redirected only by 307 and 308, which say that it was not
// applied. After any other reply, that reply is its outcome.
func (x *exchange) redirect(resp *http.Response) (*url.URL, error) {
	reads := wire.Reads(x.row.method)
	if kind := wire.RedirectOf(x.row.method, resp.StatusCode); kind != wire.Resend && (kind != wire.Look || !reads) {
		return nil, nil
	}
	target, err := x.chain.Target(resp)
	if err == nil && !reads && secret.Origin(target) != secret.Origin(x.url) {
		return nil, fmt.Errorf("the write was redirected to another origin, %s, and was not sent there: if that is the right place, put it in the row", secret.Origin(target))
	}
	return target, err
}
