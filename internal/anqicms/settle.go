package anqicms

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/heed/heed/job"
)

// maxSetbacks is how many lost writes and failed checks a document may have in
// one run. It keeps one that crashes the site's handler from going round for ever.
const maxSetbacks = 5

// settle finds out what became of a write whose reply was lost.
func (im *Importer) settle(ctx context.Context, task *job.Task, d *document) job.Outcome {
	asked := time.Now()
	p, o := im.find(ctx, d)
	switch {
	case o.State == job.Failed:
		o.State, o.Err = job.Uncertain, fmt.Errorf("its reply was lost, and the check for it failed: %w", o.Err)
		if im.setback(d) {
			o.RetryAt = time.Now().Add(im.Settle)
		}
		return o
	case o.State != job.Done:
		return o
	case p.own != nil && p.own.hasKeyOf(d):
		return im.settleHit(ctx, task, d, p)
	case p.own == nil && (p.other == nil || !p.other.hasIDOf(d)):
		if o := im.settleMiss(task, d, asked); o.State != job.Done {
			return o
		}
		delete(im.looks, d)
		if !im.setback(d) {
			return stores(job.Outcome{State: job.Failed, Err: fmt.Errorf(
				"no proper reply in %d tries, and it is not on the site: look in the site's error log", maxSetbacks)}, task.Unapplied())
		}
	}
	if err := task.Unapplied(); err != nil {
		return stores(o, err)
	}
	return im.begin(ctx, task, d, p)
}

// settleHit writes the document again, since a hit does not show that the site got as far as its text and tags.
func (im *Importer) settleHit(ctx context.Context, task *job.Task, d *document, p place) job.Outcome {
	r, o := im.memory.records[d.key], job.Outcome{State: job.Done, Status: http.StatusOK}
	switch {
	case r != nil && !r.Unfinished && !r.Found && r.Digest == d.digest && p.own.isRecordedBy(r):
		return describe(o, d, p.own, "") // the run ended between the reply and the ledger
	case r == nil && im.turn.doubts[d.key].Borrowed, r != nil && !r.Unfinished && p.own.isRecordedBy(r):
		if err := task.Unapplied(); err != nil {
			return stores(o, err)
		}
		return im.begin(ctx, task, d, p)
	case r == nil && p.own.hasTitleOf(d) && p.own.Password == "" && p.own.Updated == p.own.Created, im.isUnfinished(d, p.own):
	default:
		o.State, o.Err = job.Uncertain, fmt.Errorf(
			"its reply was lost, and document %d has been saved since, so heed leaves it alone: see in the admin panel that its text and tags are whole", p.own.ID)
		return describe(o, d, p.own, "")
	}
	if o = im.create(ctx, task, d, p); o.State == job.Failed && o.Fields != nil { // refused, as the lost write will have been
		return stores(o, task.Unapplied())
	} else if o.State == job.Failed || o.State == job.Uncertain {
		o.State, o.RetryAt = job.Uncertain, time.Time{}
		if im.setback(d) {
			o.RetryAt = time.Now().Add(im.Settle)
		}
	}
	return o
}

// settleMiss returns Done if a miss proves the document absent. The site does not cancel a write
// when its client hangs up, and one that waits for the database goes on however long that takes. So
// the site must have stored a document that was sent later, and have had time to spare after that.
func (im *Importer) settleMiss(task *job.Task, d *document, asked time.Time) job.Outcome {
	var moving time.Time
	sent, own := task.UncertainSince, im.memory.records[d.key]
	if doubt, ok := im.turn.doubts[d.key]; ok {
		sent = doubt.Since
	}
	for _, r := range im.memory.records {
		if !r.Unfinished && r.Began.After(sent) && (moving.IsZero() || r.Ended.Before(moving)) {
			moving = r.Ended
		}
	}
	if !moving.IsZero() && !asked.Before(moving.Add(im.Settle)) {
		return job.Outcome{State: job.Done}
	}
	o := job.Outcome{State: job.Uncertain, RetryAt: moving.Add(im.Settle), Err: errors.New("its reply was lost, and it is not on the site yet")}
	if moving.IsZero() {
		o.RetryAt = time.Time{}
		o.Err = errors.New("its reply was lost, and it is not on the site; but the site has stored nothing since, so the write may still be waiting there")
		if last, looked := im.looks[d]; !looked || im.lastNew.After(last) {
			o.RetryAt = time.Now().Add(max(im.Settle, time.Second))
		}
	}
	if _, looked := im.looks[d]; !looked {
		im.gap.noteLost(im.Settle)
	}
	im.looks[d] = asked
	if own != nil && own.Unfinished { // if it is there at the next look, it came by itself
		later := *own
		later.Until = im.Site.now().Add(2*im.Settle + stampSlack).Unix()
		o = stores(o, im.memory.save(later))
	}
	if !o.RetryAt.IsZero() && im.OnMiss != nil {
		im.OnMiss(task.ID, max(time.Until(o.RetryAt), 0))
	}
	return o
}

// mayBeHeldUp reports a lost write after which the site has not been seen to store anything.
func (im *Importer) mayBeHeldUp() bool {
	for _, doubt := range im.turn.doubts {
		if doubt.Since.After(im.lastStored) {
			return true
		}
	}
	return false
}

// A gap is the time between a document's check and its write. A limiter that closes the connection would
// let each check through and drop the write just behind it, so the gap widens while writes vanish one after another.
type gap struct {
	now, widest time.Duration
	lost        int // in a row
	stored      int
}

// gapTrial is after how many stored writes the gap is halved.
const gapTrial = 40

func (g *gap) noteLost(most time.Duration) {
	if g.lost++; g.lost > 1 {
		g.now = min(max(2*g.now, 100*time.Millisecond), most)
		g.widest = max(g.widest, g.now)
	}
}

func (g *gap) noteStored() {
	if g.lost, g.stored = 0, g.stored+1; g.stored%gapTrial == 0 {
		g.now /= 2
	}
}

func (im *Importer) keepGap(ctx context.Context, d *document) job.Outcome {
	length := im.gap.now
	if im.setbacks[d] > 0 { // there may be no later write to vouch for another miss
		length = min(im.gap.widest<<im.setbacks[d], im.Settle)
	}
	if im.MaxWait != 0 {
		length = min(length, im.MaxWait)
	}
	if length < time.Millisecond {
		return job.Outcome{State: job.Done}
	}
	now := time.Now()
	return im.wait(ctx, now, now.Add(length), nil)
}

// setback counts one, and reports whether the document may go on.
func (im *Importer) setback(d *document) bool {
	im.setbacks[d]++
	return im.setbacks[d] < maxSetbacks
}
