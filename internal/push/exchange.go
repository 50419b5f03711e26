package push

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/job"
	"github.com/heed/heed/verdict"
)

// The bounds on a reply's body, which may name every URL of a batch.
const (
	maxReply     = 32 << 20
	replyTimeout = time.Minute
)

// A reply is how one exchange ended.
type reply struct {
	answer
	outcome job.Outcome // as HTTP alone would have it
	request *http.Request
	// doubtful reports an attempt that may have been counted without our knowing.
	doubtful bool
}

// describe gives the engine's words, or else the status.
func (r reply) describe() string {
	if r.message == "" {
		return display.Status(r.outcome.Status)
	}
	return fmt.Sprintf("%s (HTTP %d)", r.message, r.outcome.Status)
}

// submit sends a batch. Where a quota is at stake, the queue knows of it before
// it leaves and until it is answered.
func (s *sender) submit(ctx context.Context, batch []page) (reply, error) {
	urls := make([]string, len(batch))
	for i, p := range batch {
		urls[i] = p.url
	}
	s.batches++
	x, label := s.protocol.submit(urls), fmt.Sprintf("#%d, %s", s.batches, display.Count(len(batch), "URL"))
	if s.Engine.quotaZone == nil {
		return s.exchange(ctx, x, label, nil)
	}
	if _, ok := s.protocol.(quotaTeller); ok {
		x.read = countingDown(x.read, max(s.left-len(batch), 0))
	}
	now := time.Now()
	r, err := s.exchange(ctx, x, label, func() error { return s.queue.sending(batch, now, s.Engine.quotaDay(now)) })
	if r.meaning != taken && !r.doubtful {
		err = cmp.Or(s.queue.notTaken(batch, now), err)
	}
	return r, err
}

// countingDown fills in what is left of the quota for an engine that says so only when asked.
func countingDown(read func(int, []byte) answer, left int) func(int, []byte) answer {
	return func(status int, body []byte) answer {
		a := read(status, body)
		if a.meaning == taken {
			a.left = left
		}
		return a
	}
}

// exchange makes one call through the transport. An error means that there is no reply to read.
func (s *sender) exchange(ctx context.Context, x exchange, label string, beforeSend func() error) (r reply, err error) {
	var report heed.Report
	ctx, cancel := context.WithCancel(heed.WithCall(ctx, heed.Call{
		Job: s.name(), Batch: label, Scope: s.scope(), Stop: s.stop,
		Repeatable: true, // a repeat costs some quota, and does no harm
		Fresh:      true,
		Hook: func(resp *http.Response, body []byte, v *verdict.Verdict) {
			s.Engine.amend(v, x.read(resp.StatusCode, body), resp)
		},
		BeforeSend: func(heed.Attempt) error {
			if err := s.lock.Check(); err != nil || beforeSend == nil {
				return err
			}
			return beforeSend()
		},
		OnEvent: s.meter.Observe,
		Report:  &report,
	}))
	defer cancel()
	if r.request, err = x.request(ctx); err != nil {
		return r, err
	}
	if err := s.held(r.request); err != nil {
		return r, err
	}
	// No client, and so no redirects: they would take the credential along, and turn a POST into a GET.
	resp, err := s.Transport.RoundTrip(r.request)
	r.outcome = job.Judge(resp, err, report)
	r.doubtful = !report.Unsent && (report.Errors > 0 || err != nil && report.Refusals < report.Attempts)
	if err != nil {
		return r, s.noReply(r.outcome)
	}
	defer resp.Body.Close()
	defer time.AfterFunc(replyTimeout, cancel).Stop()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if r.answer = x.read(resp.StatusCode, body); err != nil && r.meaning == general {
		r.doubtful = true
		return r, s.noReply(job.Outcome{Err: err})
	}
	r.message = s.redact(r.message)
	if r.meaning == spent && r.outcome.State != job.Pending { // the body came too slowly for the hook
		r.outcome.RetryAt = time.Now().Add(s.Engine.untilReset(resp))
	}
	return r, nil
}

func (x exchange) request(ctx context.Context) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, x.method, x.url, bytes.NewReader(x.body))
	if err != nil {
		return nil, secret.Error(err)
	}
	req.Header.Set("User-Agent", "heed")
	if x.contentType != "" {
		req.Header.Set("Content-Type", x.contentType)
	}
	return req, nil
}

// held returns a [*heed.DeferredError] if the site is inside a wait, however
// short. heed's own pacing and error backoff are not such waits.
func (s *sender) held(req *http.Request) error {
	opening, err := s.Transport.Peek(req)
	if err != nil || opening.At.IsZero() {
		return err
	}
	call := heed.CallFrom(req.Context())
	call.MaxWait = heed.NoWait
	return s.Transport.Wait(req.WithContext(heed.WithCall(context.WithoutCancel(req.Context()), call)))
}

// redact makes an engine's words fit to show and to store: they may echo the request.
func (s *sender) redact(message string) string {
	message = strings.NewReplacer(s.Token, "*", url.QueryEscape(s.Token), "*").Replace(message)
	return fmt.Sprintf("%.200s", message)
}

// A halt ends the run and leaves the rest of the queue for the next.
type halt struct{ job.Outcome }

func (h *halt) Error() string { return h.Err.Error() }

func halted(reason job.Reason, retryAt time.Time, err error) error {
	return &halt{job.Outcome{State: job.Pending, Reason: reason, RetryAt: retryAt, Err: err}}
}

// outcomeOf says what an error means for the run. None is the URLs' fault.
func outcomeOf(err error) job.Outcome {
	if h, ok := errors.AsType[*halt](err); ok {
		return h.Outcome
	}
	o := job.Judge(nil, err, heed.Report{})
	if o.State != job.Pending {
		o.State, o.Reason = job.Pending, job.Review
	}
	return o
}

func (s *sender) noReply(o job.Outcome) error {
	if _, waiting := errors.AsType[*heed.DeferredError](o.Err); waiting || o.State == job.Pending && o.Reason != job.Deferred {
		return &halt{o}
	}
	return halted(job.Deferred, cmp.Or(o.RetryAt, time.Now().Add(throttlePause)), fmt.Errorf("no reply from %s: %w", s.Engine.Title, secret.Error(o.Err)))
}

// refused returns the halt for a reply that took nothing.
func (s *sender) refused(r reply) error {
	o, err := r.outcome, fmt.Errorf("%s answered %s", s.Engine.Title, r.describe())
	switch {
	case r.meaning == denied:
		return halted(job.BadCredential, time.Time{}, fmt.Errorf("%w: %s", err, r.advice))
	case r.meaning == spent, r.meaning == throttled, r.meaning == faulty, o.Reason == job.Deferred, o.Status >= 500:
		until := cmp.Or(o.RetryAt, time.Now().Add(throttlePause))
		if deferred, ok := errors.AsType[*heed.DeferredError](s.held(r.request)); ok {
			until = deferred.Until
		}
		return halted(job.Deferred, until, err)
	case o.State == job.Pending:
		return halted(o.Reason, time.Time{}, fmt.Errorf("%w: check %s", err, s.Engine.Variable))
	default:
		return halted(job.Review, time.Time{}, fmt.Errorf("%w, and took nothing: %s", err, cmp.Or(r.advice, "check --endpoint, --site and any proxy in between")))
	}
}
