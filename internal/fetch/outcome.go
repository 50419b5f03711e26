package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/secret"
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
	case r.err == nil:
		o.Err = errors.New(r.answered())
	default:
		o.Err = r.explainError()
	}
	refused := r.err == nil && r.report.Verdict.Kind == verdict.Rejected
	if o.State != job.Uncertain && r.watch.MayBeApplied() && !refused {
		o.State, o.Err = job.Uncertain, fmt.Errorf("the write may or may not have been applied: %w", o.Err)
	}
	return o
}

func (r *result) isAnswer(strict bool) bool {
	v := r.report.Verdict
	if v.Kind == verdict.Limited || v.Exhausted || v.Proxy.Made && v.Proxy.Heed {
		return false
	}
	return !strict || r.resp.StatusCode < 400 && v.Kind != verdict.Rejected && v.Kind != verdict.ServerError
}

func (r *result) heldByLimit(o job.Outcome) bool {
	return o.Reason == job.Deferred && (r.err != nil || r.report.Verdict.Kind == verdict.Limited)
}

// lastReply returns the reply, which one of heed's errors may carry, or nil.
func (r *result) lastReply() *http.Response {
	if e, ok := errors.AsType[*heed.UncertainError](r.err); ok {
		return e.Response
	}
	if e, ok := errors.AsType[*heed.DeferredError](r.err); ok {
		return e.Response
	}
	if e, ok := errors.AsType[*heed.ReviewError](r.err); ok {
		return e.Response
	}
	return r.resp
}

// answered says who made the last reply, and what it was.
func (r *result) answered() string {
	who := "the server at " + secret.Origin(r.hop.url)
	switch proxy := r.report.Verdict.Proxy; {
	case proxy.Heed && proxy.Made:
		who = "the heed sidecar"
	case r.report.Source == heed.SourceProxy:
		who = "the proxy"
	case r.report.Source == heed.SourceUnknown:
		who += ", or the proxy before it,"
	}
	text := who + " answered " + display.Status(r.lastReply().StatusCode)
	if reason := r.report.Verdict.Reason; reason != "" {
		text += fmt.Sprintf(" (%q)", reason)
	}
	if r.report.Attempts > 1 {
		text += " to the last of " + display.Count(r.report.Attempts, "attempt")
	}
	return text
}

func (r *result) explainError() error {
	err := withoutPrefix{r.err}
	switch {
	case r.lastReply() != nil:
		return fmt.Errorf("%s: %w", r.answered(), err)
	case r.report.Source == heed.SourceProxy:
		return err // it gives the proxy's status
	case errors.Is(r.err, context.DeadlineExceeded) && !errors.As(r.err, new(*heed.DeferredError)):
		return fmt.Errorf("no reply from %s in time: %w", secret.Origin(r.hop.url), err)
	case r.report.Attempts > 0:
		return fmt.Errorf("no reply from %s: %w", secret.Origin(r.hop.url), err)
	}
	return err
}

// withoutPrefix lets one of heed's errors stand in the middle of a sentence.
type withoutPrefix struct{ error }

func (e withoutPrefix) Error() string { return strings.TrimPrefix(e.error.Error(), "heed: ") }
func (e withoutPrefix) Unwrap() error { return e.error }
