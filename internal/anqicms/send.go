package anqicms

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
)

// stampSlack is how long after a write has left, or been cut off, the site may stamp it.
const stampSlack = 5 * time.Second

const updatedNote = "it was updated"

// form returns what the row says, once the site has its images and its categories.
func (im *Importer) form(ctx context.Context, d *document) (url.Values, job.Outcome) {
	whole, err := im.spool.whole(d)
	if err != nil {
		return nil, job.Outcome{State: job.Pending, Reason: job.StorageFailed, Err: err}
	}
	for _, address := range slices.Sorted(maps.Keys(d.images)) {
		if o := im.upload(ctx, d.images[address]); o.State != job.Done {
			return nil, o
		}
	}
	if o := im.learnTargets(ctx, d); o.State != job.Done {
		return nil, o
	}
	form, links := whole.Form, im.addresses(d)
	rewriteForm(form, im.isMarkdown(d), func(address string, _ use) string {
		if img := d.images[address]; img != nil {
			return im.memory.images[img.digest]
		}
		return cmp.Or(links[address], address)
	})
	if form.Has("logo") { // the site would put it last, and takes the first for the thumbnail
		form["images[]"] = slices.Concat(form["logo"], slices.DeleteFunc(form["images[]"], func(other string) bool { return other == form.Get("logo") }))
		form.Del("logo")
	}
	form.Set("title", storedTitle(d.Title()))
	var o job.Outcome
	form["category_ids[]"], o = im.categoryIDs(ctx, d)
	return form, o
}

// create writes a new document, or fills the one that such a write left unfinished.
func (im *Importer) create(ctx context.Context, task *job.Task, d *document, p place) job.Outcome {
	if p.own == nil {
		if o := im.guardIDs(ctx, d); o.State != job.Done {
			return o
		}
	}
	row, o := im.form(ctx, d)
	if o.State != job.Done {
		return o
	}
	form, earlier, next := maps.Clone(row), im.memory.records[d.key], newRecord(d)
	form.Set("origin_url", d.key)
	form.Set("url_token", cmp.Or(row.Get("url_token"), slug(d.Title())))
	switch {
	case p.own != nil:
		form.Set("id", strconv.FormatInt(p.own.ID, 10))
		form.Set("cover", "1")
		form.Set("url_token", cmp.Or(row.Get("url_token"), p.own.Slug, form.Get("url_token")))
	case p.other != nil && !form.Has("id"):
		form.Set("cover", "2")
	}
	im.fill(&next, d, row, form)
	next.Origin, next.Began = d.key, time.Now()
	if p.own != nil { // it says nothing of how the site is doing unless it began as a new document
		next.Began = cmp.Or(earlier, &record{}).Began
	}
	during := next
	during.Unfinished = true
	if p.own == nil {
		if o := im.keepGap(ctx, d); o.State != job.Done {
			return o
		}
		// Writes that are held up in the site go on together, and each would create a new tag.
		if next.Unfinished = form.Has("tag") && im.mayBeHeldUp(); next.Unfinished {
			form.Del("tag")
		}
	}

	r, o := im.write(ctx, d, form, during, next)
	switch {
	case o.State == job.Done && *r.Code == 0 && next.Unfinished:
		return im.addTags(ctx, task, d)
	case o.State == job.Uncertain:
		o.RetryAt = time.Now()
	case errors.Is(o.Err, ErrBadToken) && p.own == nil:
		return stores(o, task.Unapplied())
	case o.State == job.Done && *r.Code != 0:
		return im.refused(ctx, d, r, o, earlier, p.own != nil)
	}
	return o
}

// addTags completes a document that was sent without them. Failing that, the next run does.
func (im *Importer) addTags(ctx context.Context, task *job.Task, d *document) job.Outcome {
	p, o := im.find(ctx, d)
	if o.State == job.Done && p.own == nil {
		return job.Outcome{State: job.Uncertain, RetryAt: time.Now().Add(im.Settle), Err: errors.New("the site took it, and then could not find it")}
	} else if o.State != job.Done {
		return o
	}
	return im.create(ctx, task, d, p)
}

// update gives a whole document what has changed in its row.
func (im *Importer) update(ctx context.Context, d *document, found *stored) job.Outcome {
	row, o := im.form(ctx, d)
	if o.State != job.Done {
		return o
	}
	during := *im.memory.records[d.key]
	if during.Found { // the best guess at what the site took its description and thumbnail from
		whole, err := im.spool.whole(d)
		if err != nil {
			return job.Outcome{State: job.Pending, Reason: job.StorageFailed, Err: err}
		}
		during.Lead, during.Picture = lead(whole.Form.Get("content")), picture(whole.Form.Get("content"))
	}
	form := merge(row, &during, found)
	form.Set("id", strconv.FormatInt(found.ID, 10))
	form.Set("cover", "1")
	next := newRecord(d)
	im.fill(&next, d, row, form)
	next.Origin, next.Created, next.Began, next.Ended = cmp.Or(form.Get("origin_url"), found.Origin), found.Created, during.Began, during.Ended
	if found.state() == planned && next.State == published && !form.Has("publish_time") {
		next.State = planned
	}
	if during.Digest != d.digest {
		during.Digest = ""
	}

	r, o := im.write(ctx, d, form, during, next)
	if o.State == job.Uncertain {
		o.State = job.Failed // a check cannot tell the old text from the new, and a repeat does no harm
	} else if o.State == job.Done && *r.Code != 0 {
		o.State, o.Err = job.Failed, r.refusal()
	}
	return o
}

// fill records what a write says.
func (im *Importer) fill(r *record, d *document, row, form url.Values) {
	r.Given, r.Sent, r.State, r.Links = kept(row), kept(form), im.state(form), im.addresses(d)
	r.Lead, r.Picture = lead(form.Get("content")), picture(form.Get("content"))
}

// write sends a form. The document's record is during from just before that leaves, and next if the site takes it.
func (im *Importer) write(ctx context.Context, d *document, form url.Values, during, next record) (reply, job.Outcome) {
	earlier, isNew := im.memory.records[d.key], form.Get("cover") != "1"
	var left time.Time
	stamp := func() error { // a site that has been slow to answer may be slower yet to write
		during.Until = im.Site.now().Add(stampSlack + 3*time.Since(left)).Unix()
		return im.memory.save(during)
	}
	call := heed.CallFrom(ctx)
	intend := call.BeforeSend
	call.Report = cmp.Or(call.Report, new(heed.Report))
	call.BeforeSend = func(a heed.Attempt) error {
		left = time.Now()
		if err := cmp.Or(im.turn.lock.Check(), im.memory.oweSitemap(true), stamp()); err != nil {
			return err
		}
		if isNew {
			im.lastNew = left
			im.turn.setDoubt(ctx, d.key, doubt{Row: im.rowName(d), Since: left})
		}
		if intend != nil {
			return intend(a)
		}
		return nil
	}
	// An overwrite names its document by id, so sending it again changes nothing.
	r, o := im.Site.call(heed.WithCall(ctx, call), request{route: archiveRoute, form: form, repeatable: !isNew})
	o.Attempts = call.Report.Attempts // an item's attempts are its writes
	unapplied := call.Report.Effect.Unapplied() || errors.Is(o.Err, ErrBadToken) || o.State == job.Done && slices.Contains(invalidMessages, r.Msg) ||
		o.State == job.Failed && isNew
	if unapplied || o.State == job.Done {
		im.turn.setDoubt(ctx, d.key, doubt{})
	}
	if unapplied {
		return r, stores(o, im.memory.restore(d.key, earlier))
	} else if o.State != job.Done || *r.Code != 0 {
		return r, stores(o, stamp())
	}

	var data struct {
		ID  int64
		URL string
	}
	_ = json.Unmarshal(r.Data, &data) // it is done, whether or not the reply says where
	next.ID, next.Link, next.Until = data.ID, data.URL, im.Site.now().Add(time.Second).Unix()
	res := result{Title: d.Title(), Document: newSummary(data.ID, form.Get("title"), next.State, data.URL)}
	if !during.Unfinished {
		res.Note = updatedNote
	} else if next.Ended = time.Now(); !isNew {
		res.Note = "an earlier write may have stopped halfway, so it was completed"
	} else {
		im.gap.noteStored()
		if im.lastStored = next.Ended; !form.Has("id") {
			im.lastAutomatic = next
		}
	}
	o.Fields = res.fields()
	return r, stores(o, im.memory.save(next))
}

// refused looks the document up after a code of -1, which does not prove that
// nothing was written, since the site uses no transaction.
func (im *Importer) refused(ctx context.Context, d *document, r reply, o job.Outcome, earlier *record, wasThere bool) job.Outcome {
	o.State, o.Err = job.Failed, r.refusal()
	duplicate := slices.Contains(duplicateMessages, r.Msg)
	if duplicate {
		if err := im.memory.restore(d.key, earlier); err != nil {
			return stores(o, err)
		}
	} else if !wasThere && slices.Contains(invalidMessages, r.Msg) {
		return o
	}
	p, check := im.find(ctx, d)
	switch {
	case duplicate && p.own != nil: // something else has just added it, or the first check met a failing database
		o.State, o.Err = job.Exists, nil
		if !p.own.isRecordedBy(earlier) {
			o = stores(o, im.memory.save(foundRecord(d, p.own)))
		}
		return describe(o, d, p.own, "")
	case duplicate:
	case check.State != job.Done:
		o.Err = fmt.Errorf("%w, and may have kept a part of it: the check failed", o.Err)
	case p.own == nil:
		return stores(o, im.memory.restore(d.key, earlier))
	default:
		o.Err = fmt.Errorf("%w, yet kept the document as id %d, perhaps with no content: the corrected row, or --retry-failed, will fill it", o.Err, p.own.ID)
		o.Fields = result{Title: d.Title(), Document: p.own.summary(), Incomplete: &p.own.Updated}.fields()
	}
	return o
}
