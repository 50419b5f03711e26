package anqicms

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/heed/heed/job"
)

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
	return im.overwrites(d) || im.earlier.incompleteTitles[d.Title()] ||
		d.Repeat || d.isLong() || d.Form.Has("id") || d.Form.Has("origin_url") || im.state(d) != published
}

// overwrites is false for a repeated title, which would replace the row before it.
func (im *Importer) overwrites(d document) bool { return (im.Overwrite || d.Overwrite) && !d.Repeat }

// fills reports whether found is what a failed write of the row left, which is the row's to finish.
func (im *Importer) fills(d document, found *stored) bool {
	return found != nil && !d.Repeat && (found.isHuskOf(d) || im.earlier.leftIncomplete(found) && (found.is(d) || found.hasIDOf(d)))
}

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
	case found == nil, im.fills(d, found), im.overwrites(d) && (found.is(d) || found.hasIDOf(d)):
		return im.send(ctx, task, d, found)
	}
	return alreadyThere(o, d, found)
}

// unapplied records that the task's write did nothing, and returns o unless that fails.
func unapplied(task *job.Task, o job.Outcome) job.Outcome {
	if err := task.Unapplied(); err != nil {
		return job.Judge(nil, err, task.Report)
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
	case found.sentBy(d):
		res.Note = "an earlier import put it there: any change to the row since then needs --overwrite --again"
	case found.hasTitleOf(d):
	case found.Origin == d.origin():
		res.Note = "a document with another title has this origin_url"
	default:
		res.Note = "the site takes this title or origin_url for that document's"
	}
	o.Fields = res.fields()
	return o
}
