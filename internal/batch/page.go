package batch

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/internal/written"
	"github.com/heed/heed/job"
)

// maxPages ends a listing that invents pages for ever.
const maxPages = 100_000

// nextPage reports whether a reply links to a next page, and returns the
// follow-up that fetches it if that is wanted and safe.
func (x *exchange) nextPage(header http.Header) (_ *job.FollowUp, exists bool) {
	link, exists := nextLink(header)
	if !exists || !x.opts.Paginate || !wire.Reads(x.row.method) || x.chain.Away {
		return nil, exists
	}
	next, err := written.Resolve(x.url, link)
	if err != nil || secret.Origin(next) != secret.Origin(x.row.url) {
		return nil, true
	}
	_, values, err := x.rootOf(x.task)
	if err != nil {
		return nil, true
	}
	values = slices.DeleteFunc(values, func(v secret.Value) bool { return !x.census.hides(next.Host, v) })
	return &job.FollowUp{Data: []byte(writeLink(x.belowBase(next), values))}, true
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
		if ok && prefix != "" && !strings.HasPrefix(rest, "/") && !strings.HasPrefix("/"+rest, prefix) && written.Overlap(prefix, "/"+strings.Split(rest, "?")[0]) == "" {
			return "/" + rest
		}
	}
	bare := *u
	bare.User = nil
	return bare.String()
}

// rootOf returns the input's row that a task comes from, and what may be credentials in its request.
func (b *Batch) rootOf(task *job.Task) (row, []secret.Value, error) {
	r, err := b.parse(task.Root)
	if err != nil {
		return r, nil, err
	}
	req := b.request(context.Background(), &r)
	if authorized, err := b.opts.Authorize(req); err == nil { // sending will meet any error again, and report it
		req = authorized
	}
	return r, append(secret.Values(req), secret.BodyValues(r.fields())...), nil
}

// rowOf returns the row that a task stands for. A later page is the input's
// row, credentials and all, at another URL.
func (b *Batch) rowOf(task *job.Task) (row, error) {
	if task.Page <= 1 {
		return b.parse(task.Data)
	}
	if task.Page > maxPages {
		return row{}, fmt.Errorf("gave up at the limit of %d pages for one row", maxPages)
	}
	r, values, err := b.rootOf(task)
	if err != nil {
		return r, err
	}
	var base *url.URL
	if b.opts.Base != nil { // the link has whatever query it needs
		base = &url.URL{Scheme: b.opts.Base.Scheme, Host: b.opts.Base.Host, Path: b.opts.Base.Path, RawPath: b.opts.Base.RawPath}
	}
	// Many servers leave the credential out of their links.
	needed := func(name, value string) bool {
		return slices.ContainsFunc(values, func(v secret.Value) bool { return isField(v, name, value) && b.census.hides(r.url.Host, v) })
	}
	link := string(task.Data)
	if !strings.Contains(link, gap) { // format 1 dropped all that was named like one
		needed = isCredentialParam
	} else if link, err = readLink(link, values); err != nil {
		return r, err
	}
	page, err := parseURL(link, base)
	if err != nil {
		return r, err
	}
	r.url = withCredentials(page, r.url, needed)
	return r, nil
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
