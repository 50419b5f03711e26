package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/heed/heed/job"
)

// A sender empties the queue into the engine, one batch at a time.
type sender struct {
	*Config
	queue *queue
	lock  *job.Lock
	meter *job.Meter
	stop  <-chan struct{}

	left      int  // of the quota, or unknown
	trial     int  // the next batch's size while left is unknown
	ceiling   int  // the largest batch that may still be accepted
	working   bool // the engine has accepted a batch in this run
	batches   int
	unchecked int        // URLs that it has taken in this run with the key still to be checked
	undone    job.Counts // what a failed key has put back: how many are pending again, and how many of those this run had done
	losses    int        // replies that never came, to batches not known to have arrived
}

// errResize abandons a batch that has to be sized anew. Its pages are still at the head of the queue.
var errResize = errors.New("the batch may not fit")

// run sends until the queue is empty or something stops it. before is how the reading of the sources ended.
func (s *sender) run(ctx context.Context, before job.Summary) (summary job.Summary) {
	if s.Store != nil {
		end := s.meter.Publish(s.Store, s.Name(), "")
		defer func() { end(summary) }()
	}
	if s.OnSend != nil {
		s.stop = s.OnSend()
	}
	s.left, s.trial, s.ceiling = unknown, 1, s.Engine.maxBatch
	for s.progress().Pending > 0 {
		if err := s.sendNext(ctx); err != nil && !errors.Is(err, errResize) {
			s.meter.Record(outcomeOf(err), 0)
			break
		}
	}
	if summary = s.meter.Summary(); summary.Reason == "" {
		summary.Reason, summary.Cause, summary.ResumeAt = before.Reason, before.Cause, before.ResumeAt
	}
	summary.Done, summary.Pending = summary.Done-s.undone.Done, summary.Pending+s.undone.Pending
	summary.Total += s.undone.Pending - s.undone.Done
	return summary
}

// progress shows how the run stands, and returns that.
func (s *sender) progress() job.Progress {
	p := s.meter.Progress()
	if s.OnProgress != nil {
		s.OnProgress(p)
	}
	return p
}

func (s *sender) sendNext(ctx context.Context) error {
	size, err := s.nextSize(ctx)
	if err != nil {
		return err
	}
	batch, err := s.queue.head(size)
	if err != nil {
		return err
	}
	return s.send(ctx, batch)
}

// nextSize returns how many URLs will fit. Baidu refuses a batch whole if it is
// over the quota, and says what is left only on accepting one, so it first gets a single URL.
func (s *sender) nextSize(ctx context.Context) (int, error) {
	if s.Engine.askQuota != nil && s.left == unknown {
		r, err := s.exchange(ctx, s.Engine.askQuota(s.Config), "quota check", nil)
		if err != nil {
			return 0, err
		}
		if err := s.learnQuota(r.answer); err != nil {
			return 0, err
		}
		if r.meaning != taken {
			return 0, s.refused(r)
		}
	}
	switch {
	case s.Engine.quotaZone == nil:
		return s.ceiling, nil
	case s.left == unknown:
		return min(s.trial, s.ceiling), nil
	default:
		return min(s.left, s.ceiling), nil
	}
}

// learnQuota takes note of what a reply says is left. Pages that went
// unanswered today fitted the quota then. If it is gone before they could go
// again, they are what used it, and tomorrow's is better spent on others.
func (s *sender) learnQuota(a answer) error {
	if a.left != unknown {
		s.left = a.left
	}
	if !a.outOfQuota() {
		return nil
	}
	s.left, s.trial = unknown, 1 // the transport now holds the next request until the quota is renewed
	n, err := s.queue.putBackUnanswered(s.Engine.quotaDay(time.Now()))
	if n > 0 && err == nil {
		s.Warn(fmt.Sprintf("%d of the URLs got no answer, but seem to have been counted: they go to the back of the queue", n))
	}
	return err
}

// learnKey settles the URLs that were taken before the key had been checked, once a reply shows how that ended.
func (s *sender) learnKey(a answer) error {
	if a.key == keyGood {
		s.unchecked = 0
		return s.queue.confirmKey()
	}
	if a.meaning != denied {
		return nil
	}
	n, err := s.queue.requeueUnchecked(nil)
	if n == 0 || err != nil {
		return err
	}
	s.Warn(fmt.Sprintf("%d of the URLs were taken before the key was checked, and it has failed: they are back in the queue", n))
	pending, err := s.queue.length()
	s.undone = job.Counts{Done: s.unchecked, Pending: pending - s.meter.Progress().Pending}
	return err
}

// send submits a batch and settles each of its pages, unless it returns an error.
func (s *sender) send(ctx context.Context, batch []page) error {
	r, err := s.try(ctx, batch)
	if err != nil || r.meaning != tainted {
		return err
	}
	if len(batch) == 1 {
		return s.reject(batch, r.describe())
	}
	if !s.working {
		if batch, err = s.probe(ctx, batch, r); err != nil {
			return err
		}
	}
	// Halving finds the URLs at fault in few requests, and refusals cost no quota.
	for half := range slices.Chunk(batch, max((len(batch)+1)/2, 1)) {
		if err := s.send(ctx, half); err != nil {
			return err
		}
	}
	return nil
}

// probe tells a few bad URLs from a fault of the whole site, which must not
// cost the queue its pages. It tries the first, middle and last URL alone until
// one is accepted, and returns those that it has not settled.
func (s *sender) probe(ctx context.Context, batch []page, refusal reply) ([]page, error) {
	var tried []page
	for _, i := range slices.Compact([]int{0, len(batch) / 2, len(batch) - 1}) {
		r, err := s.try(ctx, batch[i:i+1])
		if err != nil {
			return nil, err
		}
		if r.meaning == taken {
			rest := slices.DeleteFunc(slices.Clone(batch), func(p page) bool { return p == batch[i] || slices.Contains(tried, p) })
			return rest, s.reject(tried, refusal.describe())
		}
		tried = append(tried, batch[i])
	}
	return nil, s.refused(refusal)
}

// try submits a batch once. Without an error, it was either taken or tainted.
func (s *sender) try(ctx context.Context, batch []page) (reply, error) {
	r, err := s.submit(ctx, batch)
	if err != nil {
		return r, err
	}
	if r.meaning == taken {
		if err := s.settle(batch, r.answer); err != nil {
			return r, err
		}
	}
	if err := cmp.Or(s.learnQuota(r.answer), s.learnKey(r.answer)); err != nil {
		return r, err
	}
	switch {
	case r.meaning == taken, r.meaning == tainted:
		return r, nil
	case r.meaning == oversize && len(batch) > 1:
		if r.left == unknown || r.left >= len(batch) {
			s.left, s.trial, s.ceiling = unknown, 1, len(batch)/2
		}
		return r, errResize
	default:
		return r, s.refused(r)
	}
}

// settle records a batch that the engine has taken.
func (s *sender) settle(batch []page, a answer) error {
	s.working, s.trial = true, min(2*s.trial, s.ceiling)
	var rest []page
	rejected := map[string][]page{}
	for _, p := range batch {
		if reason, ok := a.rejected[p.url]; ok {
			rejected[reason] = append(rejected[reason], p)
		} else {
			rest = append(rest, p)
		}
	}
	for reason, pages := range rejected {
		if err := s.reject(pages, reason); err != nil {
			return err
		}
	}
	if a.short { // there is no telling which; smaller batches will show that
		s.ceiling = max(len(batch)/2, 1)
		s.Warn(fmt.Sprintf("%d of the URLs were only partly counted: they go to the back of the queue", len(rest)))
		return s.queue.putBack(rest)
	}
	var mark []byte
	if a.key == keyUnchecked {
		mark, s.unchecked = s.keyMark(), s.unchecked+len(rest)
	}
	if err := s.queue.accept(rest, time.Now(), mark); err != nil {
		return err
	}
	s.meter.Record(job.Outcome{State: job.Done}, len(rest))
	return nil
}

func (s *sender) reject(pages []page, reason string) error {
	if err := s.queue.reject(pages, reason); err != nil {
		return err
	}
	for _, p := range pages {
		s.Warn(fmt.Sprintf("rejected by %s: %s: %s", s.Engine.Title, p.url, reason))
	}
	s.meter.Record(job.Outcome{State: job.Failed}, len(pages))
	return nil
}
