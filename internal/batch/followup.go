package batch

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/paging"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/job"
)

// A followUp is a request that a row's reply has led to: the row's own, at another URL and with some changes.
// It is kept in the ledger, and takes its credentials from the row when it is sent.
type followUp struct {
	URL string `json:"url"` // see writeLink
	paging.Step
	// Get makes it a read with no body.
	Get bool `json:"get,omitempty"`
	// Accepted is set for a poll, to when its job was.
	Accepted time.Time `json:"accepted,omitzero"`
	// Receipt is kept until a poll has found the job.
	Receipt *receipt `json:"receipt,omitempty"`
}

func (f *followUp) encode() *job.FollowUp {
	data, _ := json.Marshal(f) // it is only text, numbers and a time
	return &job.FollowUp{Data: data}
}

// linkTo returns u as a follow-up keeps it.
func (x *exchange) linkTo(u *url.URL) string {
	values := slices.DeleteFunc(slices.Clone(x.rootValues()), func(v secret.Value) bool { return !x.census.hides(x.row.url.Host, v) })
	for _, v := range x.hidden { // the row has only a stand-in for a token that is renewed
		if v.Place == secret.Header && v.Name == "Authorization" {
			values = append(values, v)
		}
	}
	// A reply that was saved has lost the credentials that it echoed.
	bare := *u
	bare.RawQuery = without(u.RawQuery, func(field string) bool { return strings.HasSuffix(secret.Unescape(field), "="+secret.Redacted) })
	return writeLink(x.belowBase(&bare), values)
}

// storable writes u for the results: without credentials, and without the path of the base URL, which may hold one.
func (x *exchange) storable(u *url.URL) string {
	kept := *u
	kept.RawQuery = without(u.RawQuery, func(field string) bool {
		name, value, _ := strings.Cut(field, "=")
		return x.scrubber.Holds(field) || slices.ContainsFunc(x.hidden, func(v secret.Value) bool { return isField(v, name, value) })
	})
	return x.scrubber.Text(x.belowBase(&kept))
}

// belowBase writes u without user info and, if it can be put back, without the base URL.
func (b *Batch) belowBase(u *url.URL) string {
	if base := b.opts.Base; base != nil && secret.Origin(base) == secret.Origin(u) {
		prefix := strings.TrimSuffix(base.EscapedPath(), "/")
		rest, ok := strings.CutPrefix(u.RequestURI(), prefix+"/")
		if ok && prefix != "" && !strings.HasPrefix(rest, "/") && !strings.HasPrefix("/"+rest, prefix) && aswritten.Overlap(prefix, "/"+strings.Split(rest, "?")[0]) == "" {
			return "/" + rest
		}
	}
	bare := *u
	bare.User = nil
	return bare.String()
}

// rootValues returns what may be credentials in the request of the input's row.
func (x *exchange) rootValues() []secret.Value {
	if x.values == nil {
		req := x.request(context.Background(), &x.root)
		if authorized, err := x.opts.Authorize(req); err == nil { // sending will meet any error again, and report it
			req = authorized
		}
		x.values = append(secret.Values(req), secret.BodyValues(x.root.fields())...)
	}
	return x.values
}

// exchangeFor returns the exchange that a task stands for.
func (b *Batch) exchangeFor(task *job.Task) (x *exchange, err error) {
	x = &exchange{Batch: b, task: task}
	x.row = &x.root
	if x.root, err = b.parse(task.Root); err == nil && b.opts.Since != nil {
		x.row = new(x.root)
		err = x.row.change(func(req *paging.Request) error { return b.opts.Since.Apply(req, task.Since) })
	}
	if err == nil && task.FollowUp {
		err = x.takeUp()
	}
	x.hide(secret.BodyValues(x.row.fields()))
	return x, err
}

// takeUp changes the exchange's row into the follow-up that its task has.
func (x *exchange) takeUp() (err error) {
	if x.task.Page > maxPages {
		return fmt.Errorf("gave up at the limit of %d pages for one row", maxPages)
	}
	if json.Unmarshal(x.task.Data, &x.came) != nil {
		x.came.URL = string(x.task.Data) // format 1 kept only that
	}
	if err := x.mendPoll(); err != nil {
		return err
	}
	target, err := x.readTarget(x.came.URL)
	if err != nil {
		return err
	}
	r := *x.row
	if x.chain.Away = secret.Origin(target) != secret.Origin(r.url); x.chain.Away || x.came.Get {
		r = r.readAt(target)
	}
	r.url, x.row = target, &r
	for _, change := range x.came.Changes {
		err = cmp.Or(err, r.change(func(req *paging.Request) error { return req.Apply(change) }))
	}
	x.hide(x.rootValues()) // a link may have the row's credentials under other names
	return err
}

// readAt returns a read of u. On r's own origin it has r's credentials and headers.
func (r *row) readAt(u *url.URL) row {
	read := row{id: r.id, method: http.MethodGet, url: u}
	if secret.Origin(u) == secret.Origin(r.url) {
		read.url, read.header, read.names = withCredentials(u, r.url, isCredentialParam), r.header.Clone(), r.names
		maps.DeleteFunc(read.header, func(name string, _ []string) bool {
			return strings.HasPrefix(name, "Content-") || strings.HasPrefix(name, "If-") || strings.HasSuffix(name, "Idempotency-Key")
		})
	}
	return read
}

// readTarget returns the URL that a follow-up has kept, with the row's credentials if it is on the row's origin.
func (x *exchange) readTarget(link string) (_ *url.URL, err error) {
	home, values := x.root.url, x.rootValues()
	var base *url.URL
	if b := x.opts.Base; b != nil { // the link has whatever query it needs
		base = &url.URL{Scheme: b.Scheme, Host: b.Host, Path: b.Path, RawPath: b.RawPath}
	}
	// Many servers leave the credential out of their links.
	needed := func(name, value string) bool {
		return slices.ContainsFunc(values, func(v secret.Value) bool { return isField(v, name, value) && x.census.hides(home.Host, v) })
	}
	if u, err := url.Parse(strings.SplitN(link, gap, 2)[0]); err == nil && u.Host != "" && secret.Origin(u) != secret.Origin(home) {
		values = nil
	}
	if !strings.Contains(link, gap) { // format 1 dropped all that was named like one
		needed = isCredentialParam
	} else if link, err = readLink(link, values); err != nil {
		return nil, err
	}
	page, err := parseURL(link, base)
	if err != nil {
		return nil, err
	}
	return withCredentials(page, home, needed), nil
}

// withCredentials gives u from's user info and the needed parameters that it lacks, if they are of one origin.
func withCredentials(u, from *url.URL, needed func(name, value string) bool) *url.URL {
	if secret.Origin(u) != secret.Origin(from) {
		return u
	}
	if u.User == nil {
		u.User = from.User
	}
	query := u.Query()
	for field := range strings.SplitSeq(from.RawQuery, "&") {
		if name, value, _ := strings.Cut(field, "="); needed(name, value) && !query.Has(name) {
			u.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+field, "&")
		}
	}
	return u
}

// isField reports whether v is this field of a query.
func isField(v secret.Value, name, value string) bool {
	return v.Place == secret.Query && v.Name == name && v.Text == secret.Unescape(value)
}

// without returns a query, as it is written, less the fields that drop picks.
func without(query string, drop func(field string) bool) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), drop), "&")
}
