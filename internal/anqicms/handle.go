package anqicms

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
	"github.com/heed/heed/verdict"
)

// Handle imports one document. It is a [job.Handler], and does one at a time: the site
// numbers documents as they arrive, and two writes at once would each create a new tag.
func (im *Importer) Handle(ctx context.Context, task *job.Task) job.Outcome {
	im.busy <- struct{}{}
	defer func() { <-im.busy }()
	n, _ := strconv.Atoi(string(task.Data))
	d := im.docs[n]
	var o job.Outcome
	switch {
	case im.putOff != nil:
		return *im.putOff
	case d.Fault != "":
		o = job.Outcome{State: job.Failed, Err: fmt.Errorf("not sent: %s", d.Fault)}
	case !task.UncertainSince.IsZero():
		o = im.settle(ctx, task, d)
	default:
		o = im.lookAndBegin(ctx, task, d)
	}
	if o.Fields == nil {
		o.Fields = result{Title: d.Title()}.fields()
	}
	return o
}

// lookAndBegin keeps the row's place while the site is down, where the job would let later rows pass it.
func (im *Importer) lookAndBegin(ctx context.Context, task *job.Task, d *document) job.Outcome {
	for began := time.Now(); ; {
		p, o := im.find(ctx, d)
		if o.State == job.Failed {
			o.Err = fmt.Errorf("not sent, because the check for it failed: %w", o.Err)
			return o
		}
		if o.State == job.Done {
			o = im.begin(ctx, task, d, p)
		}
		isDown := o.Reason == job.Deferred && !task.Report.RetryAt.IsZero() && task.Report.Verdict.Kind == verdict.ServerError && o.Status != http.StatusInternalServerError
		if !isDown {
			return o
		}
		if o = im.wait(ctx, began, time.Now().Add(max(time.Until(o.RetryAt), min(time.Since(began)/4, DefaultSettle))), o.Err); o.State != job.Done {
			return o
		}
	}
}

func (im *Importer) overwrites(d *document) bool { return im.Overwrite || d.Overwrite }

// begin does what is due for a row whose own writes are not in doubt.
func (im *Importer) begin(ctx context.Context, task *job.Task, d *document, p place) job.Outcome {
	r, o := im.memory.records[d.key], job.Outcome{State: job.Exists, Status: http.StatusOK}
	switch doubt, doubted := im.turn.doubts[d.key]; {
	case d.repeat && p.own == nil:
		return job.Outcome{State: job.Failed, Err: errors.New("not sent: an earlier row, which has failed, is the same document")}
	case d.repeat:
		return describe(o, d, p.own, "an earlier row is the same document, or has the same origin_url")
	case p.other != nil && p.other.hasIDOf(d):
		o.State, o.Err = job.Failed, fmt.Errorf("id %d belongs to another document, %.80q: to let the site choose ids, add --map id=", p.other.ID, p.other.Title)
		return describe(o, d, p.other, "")
	case p.own == nil && doubted && doubt.Row != im.rowName(d):
		doubt.Row, doubt.Borrowed = im.rowName(d), true
		im.turn.setDoubt(ctx, d.key, doubt)
		return job.Outcome{State: job.Uncertain, RetryAt: time.Now(), Err: errors.New("an earlier write of this document may still be running")}
	case p.own == nil, im.isUnfinished(d, p.own):
		return im.create(ctx, task, d, p)
	}
	im.turn.setDoubt(ctx, d.key, doubt{})
	if !p.own.isRecordedBy(r) || r.Unfinished {
		if err := im.memory.save(foundRecord(d, p.own)); err != nil {
			return stores(o, err)
		}
		r = im.memory.records[d.key]
	}
	switch {
	case im.overwrites(d) && (r.Found || r.Digest != d.digest):
		return im.overwrite(ctx, d, p.own)
	case r.Digest != d.digest:
		return describe(o, d, p.own, "the row has changed since it was imported: add --overwrite to update the site")
	case r.Found:
		im.found++
		return describe(o, d, p.own, "it was on the site already: add --overwrite to update it from the row")
	}
	return describe(o, d, p.own, "")
}

// isUnfinished reports what a write of the row left half done, and nobody has edited since.
func (im *Importer) isUnfinished(d *document, found *stored) bool {
	r := im.memory.records[d.key]
	if r != nil && r.Unfinished && found.hasKeyOf(d) && !r.differs(found) && (found.Updated <= r.Until || found.Updated == found.Created) {
		return found.state() != draft || r.State == draft || found.hasIDOf(d)
	}
	return found.state() == halfway && found.hasKeyOf(d) || found.isHuskOf(d) || im.earlier.leftIncomplete(found)
}

// foundRecord is that of a row whose document heed did not write, or has no record of writing.
func foundRecord(d *document, found *stored) record {
	r := newRecord(d)
	r.Found, r.ID, r.Origin, r.Link, r.Created = true, found.ID, found.Origin, found.Link, found.Created
	return r
}

func newRecord(d *document) record {
	return record{Key: d.key, Name: d.name(), Title: plainTitle(d.Title()), Rest: d.rest, Digest: d.digest, Revision: d.revision}
}

// overwrite updates the document, unless that would lose what the site's API cannot keep.
func (im *Importer) overwrite(ctx context.Context, d *document, found *stored) job.Outcome {
	r := im.memory.records[d.key]
	if err := obstacle(r, found, im.Again); err != nil {
		im.tell("%s: %v", d.Where(), err)
		return describe(job.Outcome{State: job.Failed, Err: err}, d, found, "")
	}
	o := im.update(ctx, d, found)
	if o.State == job.Done && r.savedSince(found) {
		im.tell("%s: an editor had saved this document: the fields that the site's API shows were kept, and its text, tags, flags and custom fields are now the source's", d.Where())
	}
	return o
}

// describe gives an outcome the result that tells of a document on the site.
func describe(o job.Outcome, d *document, found *stored, note string) job.Outcome {
	o.Fields = result{Title: d.Title(), Document: found.summary(), Note: note}.fields()
	return o
}

// stores returns o, unless something that it depends on could not be stored.
func stores(o job.Outcome, err error) job.Outcome {
	if err != nil {
		return job.Judge(nil, err, heed.Report{})
	}
	return o
}
