package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/job"
)

// maxResends is how many times one run sends a write again after finding it missing.
const maxResends = 2

// A Check is a read that tells whether a write was applied.
type Check struct {
	// Field, unless empty, is the path in a JSON reply that has a value only if it was.
	Field string
	// After is how long a write may take to show. Until then, its absence proves nothing.
	After time.Duration
	// Resend sends a write that is missing again. Otherwise it is left pending.
	Resend bool

	url pattern
}

// ParseCheck reads the template of a check's URL.
func ParseCheck(text string) (*Check, error) {
	p, err := urlPattern(text)
	if err == nil && len(p.columns()) == 0 {
		err = errors.New("it would ask the same for every row: put in what names the write, as in /orders/{id}")
	}
	return &Check{url: p}, err
}

// checkRow returns the read that asks about a write. On the write's own origin
// it has the write's credentials and headers.
func (b *Batch) checkRow(write *row) (row, error) {
	target, err := b.opts.Check.url.fill(write.value)
	if err != nil {
		return row{}, fmt.Errorf("--check: %w", err)
	}
	for _, name := range b.opts.Check.url.columns() {
		if write.value(name) == "" {
			return row{}, fmt.Errorf("--check: this row has no value for {%s}", name)
		}
	}
	base := b.opts.Base
	if base == nil {
		base = &url.URL{Scheme: write.url.Scheme, Host: write.url.Host}
	}
	r := row{method: http.MethodGet}
	if r.url, err = parseURL(target, base); err != nil {
		return row{}, fmt.Errorf("--check: %w", err)
	}
	if secret.Origin(r.url) == secret.Origin(write.url) {
		r.url, r.header = withCredentials(r.url, write.url), write.header.Clone()
		for name := range r.header {
			if strings.HasPrefix(name, "Content-") || strings.HasPrefix(name, "If-") || strings.HasSuffix(name, "Idempotency-Key") {
				delete(r.header, name)
			}
		}
	}
	return r, nil
}

// value returns what a name in a check's template stands for: a table's cell,
// or else the row's id, json.PATH, form.NAME, query.NAME or header.NAME.
func (r *row) value(name string) string {
	if r.cell != nil {
		return r.cell(name)
	}
	switch part, key, _ := strings.Cut(name, "."); part {
	case "id", "custom_id":
		return r.name()
	case "json", "body":
		if text, ok := scalar(gjson.Get(r.body, key)); ok {
			return text
		}
	case "form":
		form, _ := url.ParseQuery(r.body) // what cannot be read has no value
		return form.Get(key)
	case "query":
		return r.url.Query().Get(key)
	case "header":
		return r.header.Get(key)
	}
	return ""
}

// check settles an uncertain write, or reports that it is to be sent again.
func (b *Batch) check(ctx context.Context, task *job.Task, write *row) (_ job.Outcome, resend bool) {
	asked := time.Now()
	outcome, missing := b.ask(ctx, task, write)
	outcome.Attempts = 0 // they count the write's
	if !missing {
		return outcome, false
	}
	if due := task.UncertainSince.Add(b.opts.Check.After); asked.Before(due) {
		return job.Outcome{State: job.Uncertain, RetryAt: due, Err: errors.New("the check did not find it, but it may still be on its way")}, false
	}
	if err := task.Unapplied(); err != nil {
		return job.Judge(nil, err, heed.Report{}), false
	}
	if !b.opts.Check.Resend {
		return job.Outcome{State: job.Pending}, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.resends[task.ID]++; b.resends[task.ID] > maxResends {
		return job.Outcome{State: job.Failed, Err: fmt.Errorf("sent %d times with no clear reply, and the check never found it", maxResends+1)}, false
	}
	return job.Outcome{}, true
}

// ask sends the check. Whatever is not a plain yes or no leaves the write uncertain.
func (b *Batch) ask(ctx context.Context, task *job.Task, write *row) (_ job.Outcome, missing bool) {
	r, err := b.checkRow(write)
	if err != nil {
		return job.Outcome{State: job.Uncertain, Err: err}, false
	}
	x := b.newExchange(task, &r)
	call := heed.CallFrom(ctx)
	call.Fresh = true
	if secret.Origin(r.url) != secret.Origin(write.url) {
		call.Scope = ""
	}
	ctx, x.cancel = context.WithCancelCause(heed.WithCall(ctx, call))
	defer x.cancel(nil)

	resp, err := x.send(x.request(ctx, &r))
	if err == nil {
		defer resp.Body.Close()
	}
	if putOff := job.Judge(resp, err, task.Report); putOff.State == job.Pending {
		putOff.Err = x.scrubber.error(putOff.Err)
		return putOff, false
	}
	applied := false
	if err == nil {
		applied, err = x.answer(resp)
	}
	if err != nil {
		return job.Outcome{State: job.Uncertain, Err: x.scrubber.error(fmt.Errorf("the check did not settle it: %w", err))}, false
	}
	return job.Outcome{State: job.Done, Fields: []byte(`{"settled":"check"}`)}, !applied
}

// answer reads whether the reply to a check says that the write was applied.
func (x *exchange) answer(resp *http.Response) (applied bool, _ error) {
	code, field := resp.StatusCode, x.opts.Check.Field
	if code == http.StatusNotFound || code == http.StatusGone {
		return false, nil
	}
	if code/100 != 2 || job.Judge(resp, nil, x.task.Report).State != job.Done {
		return false, fmt.Errorf("its reply was %s", display.Status(code))
	}
	text, err := io.ReadAll(io.LimitReader(x.watch(resp.Body), maxInline))
	switch {
	case err != nil:
		return false, errBrokeOff
	case field != "" && !isJSON(text):
		return false, errors.New("its reply is not JSON, or is over 1 MiB")
	case field != "":
		value := gjson.GetBytes(text, field)
		return !isEmpty(value) && value.Raw != "0", nil
	case strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html"):
		return false, errors.New("its reply is a web page, which may be a login or an error")
	case isJSON(text) && mayMeanNo(gjson.ParseBytes(text), x.row.url.RawQuery != ""):
		return false, errors.New("its reply succeeded but may mean no: name the field that tells with --check-field")
	}
	return true, nil
}

func isEmpty(value gjson.Result) bool {
	if value.Type == gjson.JSON {
		return strings.Trim(value.Raw, "[]{} \t\r\n") == ""
	}
	return value.Type == gjson.Null || value.Type == gjson.False || value.Type == gjson.String && value.Str == ""
}

// mayMeanNo reports a reply such as [], {"exists":false} or, to a search, {"total":0,"data":[]}.
func mayMeanNo(reply gjson.Result, search bool) bool {
	return isEmpty(reply) || reply.IsObject() && slices.ContainsFunc(slices.Collect(reply.Keys()), func(key gjson.Result) bool {
		value := reply.Get(gjson.Escape(key.Str))
		return (search && value.IsArray() || slices.Contains(answerFields, key.Str)) && (isEmpty(value) || value.Raw == "0")
	})
}

// answerFields are the fields in which APIs say, with a 200, that they have nothing.
var answerFields = []string{"applied", "count", "data", "exists", "found", "items", "ok", "result", "results", "success", "total"}
