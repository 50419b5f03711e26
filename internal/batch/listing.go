package batch

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/tidwall/gjson"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/paging"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/job"
)

const (
	// maxPages ends a listing that invents pages for ever.
	maxPages = 1_000_000
	// maxPage is the size of the largest reply that is searched for records and a next page.
	maxPage = 256 << 20
)

var errNotAQuery = errors.New("the next page would take another POST, which could apply a write again: if it is only a query, add --repeatable")

// onlyQueries is the [heed.Call.BeforeSend] of a page that heed found by itself.
func onlyQueries(a heed.Attempt) error {
	if !a.Repeatable {
		return errNotAQuery
	}
	return nil
}

// reply returns the latest reply as PATHs read it, with any credential that it echoes unless it was saved.
func (x *exchange) reply(resp *http.Response) (gjson.Result, error) {
	text := x.body.raw
	if x.body.file != "" && x.body.size > maxPage {
		return gjson.Result{}, fmt.Errorf("the reply is over the limit of %d MiB for a page: ask for smaller pages", maxPage>>20)
	} else if x.body.file != "" {
		var err error
		if text, err = os.ReadFile(filepath.Join(filepath.Dir(x.opts.Bodies), x.body.file)); err != nil {
			return gjson.Result{}, err
		}
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	return paging.Reply(resp.StatusCode, resp.Header, text, isJSON(text)), nil
}

// turnPage reads a reply that succeeded as a page of a listing.
func (x *exchange) turnPage(resp *http.Response, outcome *job.Outcome) (err error) {
	settings := &x.opts.Paging
	wanted := settings.Follows() || settings.Records != "" || x.opts.Since != nil
	switch {
	case !wire.Reads(x.row.method) && x.row.method != http.MethodPost:
		return nil
	case wanted:
	case x.body.file != "" && (!x.body.isJSON || x.body.size > 16*maxInline): // not worth reading again, only for the summary
		_, x.unfetched = paging.NextLink(resp.Header)
		return nil
	case x.body.file == "" && resp.Header["Link"] == nil && !paging.MayBeListing(x.body.raw):
		return nil
	}
	reply, err := x.reply(resp)
	if err != nil {
		return err
	}
	page := &paging.Page{Request: x.row.parts(), Number: x.task.Page, Came: x.came.Step}
	found, err := settings.Read(page, reply)
	if x.unfetched = found.Left; err != nil || !wanted {
		return err
	}
	if outcome.CutShort = found.Left && settings.Follows(); x.opts.Since != nil {
		if found.Left && !settings.Follows() {
			return errors.New("the reply has a next page, whose records --since would skip for good: add --paginate")
		}
		if outcome.Mark, err = x.opts.Since.Advance(x.task.Mark, found.Records); err != nil {
			return err
		}
	}
	if found.Next != nil {
		if outcome.Next, err = x.nextPage(found.Next, found.Records); err != nil {
			return err
		}
	}
	if outcome.Records = len(found.Records); found.Form != "" && x.opts.OnForm != nil && !x.toldForm.Swap(true) {
		x.opts.OnForm(found.Form)
	}
	return nil
}

// nextPage returns the follow-up that takes a step, or nil if an empty page leads back to itself.
func (x *exchange) nextPage(step *paging.Step, records []gjson.Result) (_ *job.FollowUp, err error) {
	now, next := x.row.parts(), x.row.parts()
	if step.Link != "" {
		if next.URL, err = aswritten.Resolve(x.url, step.Link); err != nil {
			return nil, errors.New("its link to the next page is not an HTTP URL: say how to go on with --next")
		}
	}
	f := followUp{Step: *step, Get: x.came.Get}
	f.Changes = nil
	for _, change := range step.Changes {
		if err := next.Apply(change); err != nil {
			return nil, fmt.Errorf("--next: %w", err)
		}
		if change.Place != "query" {
			f.Changes = append(f.Changes, change)
		}
	}
	same := next.URL.RequestURI() == now.URL.RequestURI() && next.Body == now.Body && fmt.Sprint(next.Header) == fmt.Sprint(now.Header)
	switch moves := secret.Origin(next.URL) != secret.Origin(now.URL); {
	case same && !moves && len(records) == 0:
		return nil, nil
	case same && !moves:
		return nil, errors.New("its cursor repeats, so the next page would be this one again: give another with --next, or the end with --while")
	case moves && !wire.Reads(x.row.method):
		return nil, fmt.Errorf("its next page is on another origin, %s, and the request's body is not sent there: if that is the right place, put it in the row", secret.Origin(next.URL))
	}
	f.URL = x.linkTo(next.URL)
	return f.encode(), nil
}

// explainLaterPage makes sense of a rejection that the first page did not meet.
func (x *exchange) explainLaterPage(outcome *job.Outcome) {
	switch status := outcome.Status; {
	case x.task.Page == 1 || outcome.State != job.Failed:
	case x.came.Counted && status == http.StatusNotFound: // the last page was full
		outcome.State, outcome.Err = job.Done, nil
		x.pastEnd = true
	case status != 0 && status < http.StatusInternalServerError:
		outcome.Err = fmt.Errorf("%w; if the cursor has expired, --again starts the listing anew", outcome.Err)
	}
}

func (r *row) parts() paging.Request {
	return paging.Request{URL: r.url, Header: r.header, Body: r.body}
}

// change lets paging change the row.
func (r *row) change(change func(*paging.Request) error) error {
	parts := r.parts()
	err := change(&parts)
	r.url, r.header, r.body = parts.URL, parts.Header, parts.Body
	return err
}
