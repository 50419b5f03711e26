package anqicms

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/heed/heed/job"
)

// send writes the document: as a new one, or over the one given.
func (im *Importer) send(ctx context.Context, task *job.Task, d document, over *stored) job.Outcome {
	if over == nil && !d.Form.Has("id") && im.putOffAutomatic != nil {
		return *im.putOffAutomatic
	}
	form, err := im.form(d, over)
	if err != nil {
		return job.Outcome{State: job.Failed, Err: err}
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
		return im.refused(ctx, task, d, r, o, over)
	default:
		_ = json.Unmarshal(r.Data, &data) // it is done, whether or not the reply says where
		res := result{Title: d.Title(), Document: newSummary(data.ID, storedTitle(d.Title()), im.state(d), data.URL)}
		if over != nil {
			res.Note = "it replaced what was on the site"
		}
		o.Fields = res.fields()
	}
	return o
}

func (im *Importer) form(d document, over *stored) (url.Values, error) {
	form, err := im.categories.form(d.Categories, im.CreateCategories)
	if err != nil {
		return nil, err
	}
	maps.Copy(form, d.Form)
	if form.Has("id") { // the site reserves an id with the title uncut, which its database refuses
		form.Set("title", storedTitle(d.Title()))
	}
	if over == nil || im.fills(d, over) { // a whole document keeps its origin_url, unless the row has one
		form.Set("origin_url", d.origin())
	}
	if over != nil {
		form.Set("id", strconv.FormatInt(over.ID, 10))
		form.Set("cover", "1")
	}
	return form, nil
}

// refused looks the document up after a code of -1. A duplicate's refusal does
// not say which document is in the way, and any other does not prove that
// nothing was written, since the site uses no transaction.
func (im *Importer) refused(ctx context.Context, task *job.Task, d document, r reply, o job.Outcome, over *stored) job.Outcome {
	o.State, o.Err = job.Failed, r.refusal()
	if over == nil && slices.Contains(invalidMessages, r.Msg) || over != nil && !im.fills(d, over) && !over.mayBeHuskOf(d) {
		return o // what the site has was whole before this write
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
	case found != nil && (found.sentBy(d) || over != nil && found.ID == over.ID):
		o.Err = fmt.Errorf("%w, yet kept the document as id %d, perhaps with no content: the corrected row, or --retry-failed, will fill it", o.Err, found.ID)
		o.Fields = result{Title: d.Title(), Document: found.summary(), Incomplete: &found.Updated}.fields()
	}
	return o
}
