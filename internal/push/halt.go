package push

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/job"
)

// A halt ends the run and leaves the rest of the queue for the next.
type halt struct{ job.Outcome }

func (h *halt) Error() string { return h.Err.Error() }
func (h *halt) Unwrap() error { return h.Err }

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
