package job

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/watch"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/verdict"
)

// A call follows its requests through the transport, as their [watch.Observer].

const (
	// patience is how long a call may wait while another queue has no room for one.
	patience = 300 * time.Millisecond
	// maxPark is how soon a queue whose calls have left looks again, in case its wait was lifted.
	maxPark = time.Minute
)

// Waiting puts an announced wait on record, and leaves one that others need the room of.
func (c *call) Waiting(w watch.Wait) (err error) {
	d, sc := c.d, c.queue.scope
	if w.News && !w.Own && !w.Soft && w.Wait >= time.Second && cmp.Or(w.Source, wire.FromHeed) != wire.FromHeed {
		c.recordWait(w.Until)
	}
	if err := c.giveUp(&w); err != nil {
		return err
	}
	d.do(func() {
		c.longest = w.Longest
		if c.host.waited(&w); w.Basis == heed.BasisOutage {
			d.noteOutage(c.queue)
		}
		switch left := time.Until(w.Until); {
		case d.blamesSilence(c):
			err = errors.New(c.silence)
		case !d.crowded || w.Own || left < patience: // a call in its own backoff would start its attempts afresh
		case w.Basis == heed.BasisOutage && time.Since(sc.downSince) > w.Longest:
			err = &heed.DeferredError{Scope: w.Scope, Until: w.Until, Basis: w.Basis, Source: heed.SourceHeed}
		case w.Soft:
			d.park(c.queue, time.Now().Add(min(left, time.Second)))
			c.recall()
		default:
			d.park(c.queue, time.Now().Add(min(left, maxPark)))
			c.recall()
		}
	})
	return err
}

func (c *call) recordWait(until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outcome.State == "" && !c.isControl {
		waiting := c.entry
		waiting.scope, waiting.scopeUntil = c.queue.scope.name, until
		_ = c.save(waiting, change{urgent: true}) // a failure stops the run by itself
	}
}

// Sending puts a write's intent on disk.
func (c *call) Sending(a watch.Attempt) error {
	c.d.do(func() {
		c.d.sends++
		c.sent = c.d.sends
		c.host.begin(&c.busySince)
		c.d.admit(c)
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sends++
	c.writing = false
	if err := cmp.Or(c.d.committer.err(), c.d.lock.check(!a.Repeatable)); err != nil {
		return err
	}
	if c.isControl && (!a.Repeatable || a.Method == http.MethodDelete) {
		return errors.New("an item that is not marked as a write has one, so it is no control")
	}
	if c.deletes = a.Method == http.MethodDelete; c.deletes {
		return c.markDelete()
	} else if a.Repeatable {
		return nil
	}
	e := c.entry
	c.onlyOne = e.sentAt.IsZero()
	// A key's lifetime counts from its first sending, so that intent stands.
	if c.onlyOne || a.Key == "" || a.Key != e.idempotencyKey {
		e.sentAt, e.idempotencyKey, e.content, e.attempts = time.Now(), a.Key, c.content, c.earlier+c.sends
		if err := c.save(e, change{urgent: true, intent: true}); err != nil {
			return err
		}
		c.syncing = time.Since(e.sentAt)
	}
	c.writing, c.replied = true, false
	return nil
}

// Settled withdraws the intent of a write that was not applied, so that a kill during the wait that follows leaves no doubt.
func (c *call) Settled(o *watch.Outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	unanswered := ""
	if o.Result != nil && !c.d.rollCall.note(o, c.answersBefore) {
		unanswered = o.Scope
	}
	if o.Result == nil || o.Effect != wire.Answered || c.stalls > 0 || c.unanswered != "" {
		c.d.do(func() {
			c.unanswered, c.erredAt = unanswered, cmp.Or(c.erredAt, c.d.sends)
			c.host.end(&c.busySince, o.Result != nil && o.Verdict.Kind == verdict.ServerError, false)
			c.noteStall(o.Result)
		})
	}
	c.doubted = c.doubted || o.SoFar == wire.Unknown
	switch {
	case !o.SoFar.Unapplied():
		c.replied = c.replied || c.writing && o.Result != nil && o.Effect == wire.Answered
	case c.deletes:
		c.unmarkDelete()
	case c.writing && c.onlyOne:
		c.replied = true
		e := c.entry
		e.sentAt = time.Time{}
		_ = c.save(e, change{urgent: true}) // a failure stops the run by itself
	}
}
