package batch

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/jsonpath"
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
	// Trusted believes its answers without trying it on writes whose fate is known.
	Trusted bool

	url pattern
}

// SetURL reads the template of the check's URL.
func (c *Check) SetURL(text string) (err error) {
	if c.url, err = urlPattern(text); err == nil && len(c.url.columns()) == 0 {
		err = errors.New("it would ask the same for every row: put in what names the write, as in /orders/{id}")
	}
	return err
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
	u, err := parseURL(target, base)
	if err != nil {
		return row{}, fmt.Errorf("--check: %w", err)
	}
	return write.readAt(u), nil
}

// value returns what a name in a check's template stands for: a table's cell,
// or else the row's id, json.PATH, form.NAME, query.NAME or header.NAME.
func (r *row) value(name string) string {
	if r.cell != nil {
		return r.cell(name)
	}
	if text, ok := r.extra[extraKey(name)]; ok {
		return text
	}
	switch part, key, _ := strings.Cut(name, "."); part {
	case "id", "custom_id":
		return r.name()
	case "json", "body":
		return jsonpath.Scalar(jsonpath.Get(gjson.Parse(r.body), key))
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
	found, unclear := b.ask(ctx, task, write)
	if due := task.UncertainSince.Add(b.opts.Check.After); unclear == nil && !found && asked.Before(due) {
		return job.Outcome{State: job.Uncertain, RetryAt: due, Err: errors.New("the check did not find it, but it may still be on its way")}, false
	}
	if unclear == nil {
		unclear = b.believe(ctx, task, write, found)
	}
	if unclear != nil {
		if unclear.State == job.Uncertain {
			b.note(func(f *Findings) { f.Doubt = unclear.Err })
		}
		return *unclear, false
	}
	if found {
		return job.Outcome{State: job.Done, Fields: []byte(`{"settled":"check"}`)}, false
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
