package anqicms

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/heed/heed/job"
)

// maxSetbacks is how many lost writes and failed checks a document may have in
// one run. It keeps one that crashes the site's handler from going round for ever.
const maxSetbacks = 5

// Handle imports one document. It is a [job.Handler].
func (im *Importer) Handle(ctx context.Context, task *job.Task) job.Outcome {
	if im.putOff != nil {
		return *im.putOff
	}
	var d document
	if err := json.Unmarshal(task.Data, &d); err != nil {
		return job.Outcome{State: job.Failed, Err: err}
	}
	var o job.Outcome
	switch {
	case d.Fault != "":
		o = job.Outcome{State: job.Failed, Err: errors.New("not sent: " + d.Fault)}
	case !task.UncertainSince.IsZero():
		o = im.settle(ctx, task, d)
	default:
		o = im.begin(ctx, task, d)
	}
	if o.Fields == nil {
		o.Fields = result{Title: d.Title()}.fields()
	}
	return o
}

// checksFirst reports whether to look for the document before sending it. Most
// need not, which halves the time that a paced import takes: the site itself
// refuses a known title or key. But an id turns that off, it misses long titles,
// and it misses the origin_url of a draft or a planned document.
func (im *Importer) checksFirst(d document) bool {
	return im.overwrites(d) || d.Repeat || d.isLong() || d.Form.Has("id") || d.Form.Has("origin_url") || im.state(d) != published
}

// overwrites is false for a repeated title, which would replace the row before it.
func (im *Importer) overwrites(d document) bool { return (im.Overwrite || d.Overwrite) && !d.Repeat }

func (im *Importer) begin(ctx context.Context, task *job.Task, d document) job.Outcome {
	if !im.checksFirst(d) {
		return im.send(ctx, task, d, nil)
	}
	found, o := im.Site.find(ctx, d)
	switch {
	case o.State == job.Failed:
		o.Err = fmt.Errorf("not sent, because the check for it failed: %w", o.Err)
		return o
	case o.State != job.Done:
		return o
	case found == nil, found.isHuskOf(d), im.overwrites(d) && (found.is(d) || found.hasIDOf(d)):
		return im.send(ctx, task, d, found)
	}
	return alreadyThere(o, d, found)
}

// settle finds out what became of a write whose reply was lost. The site does
// not cancel a write when its client hangs up, so a miss counts only when the
// check began after the write had had time to finish.
func (im *Importer) settle(ctx context.Context, task *job.Task, d document) job.Outcome {
	due := task.UncertainSince.Add(im.Settle)
	early := time.Now().Before(due)
	found, o := im.Site.find(ctx, d)
	switch {
	case o.State == job.Failed:
		o.State, o.Err = job.Uncertain, fmt.Errorf("its reply was lost, and the check for it failed: %w", o.Err)
		if im.setback(task) {
			o.RetryAt = time.Now().Add(im.Settle)
		}
		return o
	case o.State != job.Done:
		return o
	case found != nil && found.sentBy(d) && !found.isHuskOf(d):
		o.Fields = result{d.Title(), found.summary(), "its reply was lost, and the existence check found it"}.fields()
		return o
	case found != nil && !found.isHuskOf(d):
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

// unapplied records that the task's write did nothing, and returns o unless that fails.
func unapplied(task *job.Task, o job.Outcome) job.Outcome {
	if err := task.Unapplied(); err != nil {
		return job.Judge(nil, err, task.Report)
	}
	return o
}

// send writes the document: as a new one, or over the one given.
func (im *Importer) send(ctx context.Context, task *job.Task, d document, over *stored) job.Outcome {
	form, err := im.categories.form(d.Categories, im.CreateCategories)
	if err != nil {
		return job.Outcome{State: job.Failed, Err: err}
	}
	maps.Copy(form, d.Form)
	note := ""
	if over == nil {
		form.Set("origin_url", d.origin())
	} else { // it keeps its origin_url, unless the row has one
		form.Set("id", strconv.FormatInt(over.ID, 10))
		form.Set("cover", "1")
		note = "it replaced what was on the site"
	}

	r, o := im.Site.call(ctx, "archive", nil, form)
	var data struct {
		ID  int64
		URL string
	}
	switch {
	case o.State == job.Uncertain && over != nil:
		o.State = job.Failed // a check cannot tell the old text from the new, and a repeat does no harm
	case o.State == job.Uncertain:
		o.RetryAt = time.Now()
	case errors.Is(o.Err, ErrBadToken):
		return unapplied(task, o)
	case o.State != job.Done:
	case *r.Code != 0:
		return im.refused(ctx, task, d, r, o, over != nil)
	default:
		_ = json.Unmarshal(r.Data, &data) // it is done, whether or not the reply says where
		o.Fields = result{d.Title(), newSummary(data.ID, storedTitle(d.Title()), im.state(d), data.URL), note}.fields()
	}
	return o
}

// refused looks the document up after a code of -1. A duplicate's refusal does
// not say which document is in the way, and any other does not prove that
// nothing was written, since the site uses no transaction.
func (im *Importer) refused(ctx context.Context, task *job.Task, d document, r reply, o job.Outcome, overwriting bool) job.Outcome {
	o.State, o.Err = job.Failed, r.refusal()
	if overwriting {
		return o
	}
	duplicate := slices.Contains(duplicateMessages, r.Msg)
	found, check := im.Site.find(ctx, d)
	switch {
	case duplicate && check.State == job.Pending:
		check.Attempts = o.Attempts
		return unapplied(task, check)
	case duplicate && found == nil:
		o.State, o.Err = job.Exists, nil
		o.Fields = result{Title: d.Title(), Note: "the site refused it as a duplicate, and did not say of what"}.fields()
	case duplicate:
		return alreadyThere(o, d, found)
	case check.State != job.Done:
		o.Err = fmt.Errorf("%w, and may have kept a part of it: the check failed", o.Err)
	case found != nil && found.isHuskOf(d):
		o.Err = fmt.Errorf("%w, and kept an empty draft with id %d, which the corrected row will fill", o.Err, found.ID)
	case found != nil && found.sentBy(d):
		o.Err = fmt.Errorf("%w, yet it has the document as id %d, perhaps with no content: correct the row, and run again with --overwrite --retry-failed", o.Err, found.ID)
		o.Fields = result{Title: d.Title(), Document: found.summary()}.fields()
	}
	return o
}

// alreadyThere is the outcome for a row that the found document keeps off the site.
func alreadyThere(o job.Outcome, d document, found *stored) job.Outcome {
	o.State, o.Err = job.Exists, nil
	res := result{Title: d.Title(), Document: found.summary()}
	switch {
	case found.hasIDOf(d) && !found.is(d):
		o.State, o.Err = job.Failed, fmt.Errorf("id %d belongs to another document, %.80q: to let the site choose ids, add --map id=", found.ID, found.Title)
	case d.Repeat:
		res.Note = "an earlier row has this title, or one that the site takes for the same"
	case found.hasTitleOf(d):
	case found.Origin == d.origin():
		res.Note = "a document with another title has this origin_url"
	default:
		res.Note = "the site takes this title or origin_url for that document's"
	}
	o.Fields = res.fields()
	return o
}
