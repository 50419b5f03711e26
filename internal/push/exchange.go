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

// maxLosses is how many batches a run sends again for want of a reply. Each repeat may cost quota.
const maxLosses = 1

var errUnanswered = errors.New("the connection failed before its answer")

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
	x, label := s.Engine.submit(s.Config, urls), fmt.Sprintf("#%d, %s", s.batches, display.Count(len(batch), "URL"))
	if s.Engine.quotaZone == nil {
		return s.exchange(ctx, x, label, nil)
	}
	tells := s.Engine.askQuota != nil
	if tells {
		x.read = countingDown(x.read, max(s.left-len(batch), 0))
	}
	now := time.Now()
	r, err := s.exchange(ctx, x, label, func(afterLoss bool) error {
		if afterLoss {
			if s.losses++; tells || s.losses > maxLosses {
				return errUnanswered
			}
		}
		return s.queue.sending(batch, now, s.Engine.quotaDay(now))
	})
	switch {
	case tells && errors.Is(err, errUnanswered):
		return s.settleByQuota(ctx, len(batch), err)
	case r.meaning != taken && !r.doubtful:
		err = cmp.Or(s.queue.notTaken(batch, now), err)
	}
	return r, err
}

// settleByQuota stands in for a lost reply: the batch was taken if the quota has fallen by just its size.
func (s *sender) settleByQuota(ctx context.Context, size int, lost error) (reply, error) {
	before := s.left
	r, err := s.exchange(ctx, s.Engine.askQuota(s.Config), "quota check", nil)
	switch {
	case err != nil:
		return r, err
	case r.meaning != taken:
		return r, s.refused(r)
	case r.left == before-size:
		s.losses--
		return r, nil
	case s.losses > maxLosses:
		return r, lost
	}
	return r, cmp.Or(s.learnQuota(r.answer), errResize)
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
// beforeSend, unless nil, is told whether the attempt before left and had no reply.
func (s *sender) exchange(ctx context.Context, x exchange, label string, beforeSend func(afterLoss bool) error) (r reply, err error) {
	var report heed.Report
	var unanswered int // the attempt that has left and has had no reply, or zero
	ctx, cancel := context.WithCancel(heed.WithCall(ctx, heed.Call{
		Job: s.Name(), Batch: label, Scope: s.scope(), Stop: s.stop,
		Repeatable: true, // a repeat costs some quota, and does no other harm
		Fresh:      true,
		Patient:    true,
		Hook: func(resp *http.Response, body []byte, v *verdict.Verdict) {
			unanswered = 0
			s.Engine.amend(v, x.read(resp.StatusCode, body), resp)
		},
		BeforeSend: func(attempt heed.Attempt) error {
			if err := s.lock.Check(); err != nil || beforeSend == nil {
				return err
			}
			afterLoss := unanswered != 0 && unanswered < attempt.Number
			unanswered = attempt.Number
			return beforeSend(afterLoss)
		},
		Unapplied: func() { unanswered = 0 },
		OnEvent:   func(e heed.Event) { s.meter.Observe(e); s.progress() },
		Report:    &report,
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
	r.doubtful = report.Effect == heed.Unknown || report.Repeated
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
