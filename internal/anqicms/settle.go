package anqicms

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heed/heed/job"
)

// maxSetbacks is how many lost writes and failed checks a document may have in
// one run. It keeps one that crashes the site's handler from going round for ever.
const maxSetbacks = 5

// settle finds out what became of a write whose reply was lost. The site does
// not cancel a write when its client hangs up, so a miss counts only when the
// check began after the write had had time to finish.
func (im *Importer) settle(ctx context.Context, task *job.Task, d document) job.Outcome {
	due := task.UncertainSince.Add(im.Settle)
	early := time.Now().Before(due)
	found, o := im.Site.find(ctx, d)
	// A draft that the row did not ask for shows that the write stopped halfway, or is still running.
	absent := found == nil || found.isHuskOf(d) || found.mayBeHuskOf(d) && !d.Form.Has("draft")
	switch {
	case o.State == job.Failed:
		o.State, o.Err = job.Uncertain, fmt.Errorf("its reply was lost, and the check for it failed: %w", o.Err)
		if im.setback(task) {
			o.RetryAt = time.Now().Add(im.Settle)
		}
		return o
	case o.State != job.Done:
		return o
	case !absent && found.sentBy(d):
		o.Fields = result{Title: d.Title(), Document: found.summary(), Note: "its reply was lost, and the existence check found it"}.fields()
		return o
	case !absent:
		if o = alreadyThere(o, d, found); o.State == job.Failed {
			return unapplied(task, o)
		}
		return o
	case early:
		if im.OnMiss != nil {
			im.OnMiss(task.ID, max(time.Until(due), 0))
		}
		return job.Outcome{State: job.Uncertain, RetryAt: due, Err: errors.New("its reply was lost, and it is not on the site yet")}
	case !im.setback(task):
		return unapplied(task, job.Outcome{State: job.Failed, Err: fmt.Errorf(
			"no proper reply in %d tries, and it is not on the site: look in the site's error log", maxSetbacks)})
	}
	if o := unapplied(task, job.Outcome{}); o.Err != nil {
		return o
	}
	return im.send(ctx, task, d, found)
}

// setback counts one, and reports whether the document may go on.
func (im *Importer) setback(task *job.Task) bool {
	im.mu.Lock()
	defer im.mu.Unlock()
	key := fmt.Sprint(task.Line, task.ID)
	if im.setbacks == nil {
		im.setbacks = map[string]int{}
	}
	im.setbacks[key]++
	return im.setbacks[key] < maxSetbacks
}
