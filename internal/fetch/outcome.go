package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/job"
	"github.com/heed/heed/verdict"
)

// judge is [job.Judge] with curl's view of a reply: unless strict (-f), any
// that the server meant as its answer is a success. A limit is not an answer.
func (r *result) judge(strict bool) job.Outcome {
	o := job.Judge(r.resp, r.err, r.report)
	switch {
	case r.err == nil && r.isAnswer(strict):
		return job.Outcome{State: job.Done, Status: o.Status}
	case r.err == nil && o.Partial: // not Pending: to run it again would repeat what was applied
		o.State, o.Err = job.Failed, errors.New(r.answered())
	case r.err == nil:
		o.Err = errors.New(r.answered())
	default:
		o.Err = r.explainError()
	}
	return o
}

func (r *result) isAnswer(strict bool) bool {
	v := r.report.Verdict
	if v.Kind == verdict.Limited || v.Exhausted || v.Proxy.Made && v.Proxy.Heed {
		return false
	}
	return !strict || r.resp.StatusCode < 400 && !v.HasData && v.Kind != verdict.Rejected && v.Kind != verdict.ServerError
}

func (r *result) heldByLimit(o job.Outcome) bool {
	return o.Reason == job.Deferred && (r.err != nil || r.report.Verdict.Kind == verdict.Limited)
}

// lastReply returns the reply to the last attempt, which one of heed's errors may carry, or nil.
func (r *result) lastReply() *http.Response {
	resp := r.resp
	if e, ok := errors.AsType[*heed.UncertainError](r.err); ok {
		resp = e.Response
	} else if e, ok := errors.AsType[*heed.DeferredError](r.err); ok {
		resp = e.Response
	} else if e, ok := errors.AsType[*heed.ReviewError](r.err); ok {
		resp = e.Response
	}
	if r.err != nil && resp != nil && resp.StatusCode != r.status {
		return nil // an earlier attempt's
	}
	return resp
}

// answered says who made the last reply, and what it was.
func (r *result) answered() string {
	who := "the server at " + r.origin
	switch proxy := r.report.Verdict.Proxy; {
	case proxy.Heed && proxy.Made:
		who = "the heed sidecar"
	case r.report.Source == heed.SourceProxy:
		who = "the proxy"
	case r.report.Source == heed.SourceUnknown:
		who += ", or the proxy before it,"
	}
	text := who + " answered " + display.Status(r.status)
	if r.report.Verdict.HasData {
		text += " with errors beside its results"
	}
	if words := r.serversWords(); words != "" {
		text += fmt.Sprintf(" (%q)", words)
	}
	if r.report.Attempts > 1 {
		text += " to the last of " + display.Count(r.report.Attempts, "attempt")
	}
	return text
}

// serversWords returns the API's code for what went wrong, and its message.
func (r *result) serversWords() string {
	v, words := r.report.Verdict, r.report.Verdict.Reason
	if v.Message != "" && v.Message != words {
		words = strings.TrimPrefix(words+": "+v.Message, ": ")
	}
	return words
}

func (r *result) explainError() error {
	switch {
	case errors.As(r.err, new(*heed.ProxyError)), errors.As(r.err, new(*heed.CertificateError)):
		return r.err // it names who refused, and why
	case r.status != 0:
		return fmt.Errorf("%s: %w", r.answered(), r.err)
	case r.report.Attempts > 0 && r.err == context.DeadlineExceeded: //nolint:errorlint // heed's errors that match it say more
		return fmt.Errorf("no reply from %s within --max-time", r.origin)
	case r.report.Attempts > 0:
		return fmt.Errorf("no reply from %s: %w", r.origin, r.err)
	}
	return r.err
}
