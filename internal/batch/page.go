package batch

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/job"
)

// maxPages ends a listing that invents pages for ever.
const maxPages = 100_000

// nextPage reports whether a reply links to a next page, and returns the
// follow-up that fetches it if that is wanted and safe.
func (x *exchange) nextPage(header http.Header) (_ *job.FollowUp, exists bool) {
	link, exists := nextLink(header)
	if !exists || !x.opts.Paginate || !reads(x.row.method) || x.away {
		return nil, exists
	}
	next, err := resolve(x.url, link)
	if err != nil || secret.Origin(next) != secret.Origin(x.row.url) {
		return nil, true
	}
	data := x.storable(next)
	if strings.Contains(data, redacted) {
		return nil, true
	}
	return &job.FollowUp{Data: []byte(data)}, true
}

// storable writes u without the credentials that were sent, and without the
// path of the base URL, which may hold one.
func (x *exchange) storable(u *url.URL) string {
	sent := credentialFields(x.url)
	kept := *u
	kept.User = nil
	kept.RawQuery = strings.Join(slices.DeleteFunc(queryFields(u), func(field string) bool {
		return slices.Contains(sent, field) || x.scrubber.holds(field)
	}), "&")
	text := kept.String()
	if base := x.opts.Base; base != nil && secret.Origin(base) == secret.Origin(u) {
		prefix := strings.TrimSuffix(base.EscapedPath(), "/")
		rest, ok := strings.CutPrefix(kept.RequestURI(), prefix+"/")
		if ok && prefix != "" && !strings.HasPrefix(rest, "/") && !strings.HasPrefix("/"+rest, prefix) {
			text = "/" + rest
		}
	}
	return x.scrubber.text(text)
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
	r, err := b.parse(task.Root)
	if err != nil {
		return r, err
	}
	var base *url.URL
	if b.opts.Base != nil { // the link has whatever query it needs
		base = &url.URL{Scheme: b.opts.Base.Scheme, Host: b.opts.Base.Host, Path: b.opts.Base.Path, RawPath: b.opts.Base.RawPath}
	}
	page, err := parseURL(string(task.Data), base)
	if err != nil {
		return r, err
	}
	r.url = withCredentials(page, r.url)
	return r, nil
}

// withCredentials gives u those of from's credentials that it lacks, if they are of one origin.
func withCredentials(u, from *url.URL) *url.URL {
	if secret.Origin(u) != secret.Origin(from) {
		return u
	}
	if u.User == nil {
		u.User = from.User
	}
	fields, query := queryFields(u), u.Query()
	for _, field := range credentialFields(from) {
		if name, _, _ := strings.Cut(field, "="); !query.Has(name) {
			fields = append(fields, field)
		}
	}
	u.RawQuery = strings.Join(fields, "&")
	return u
}

// queryFields returns each name=value of u's query, as it is written.
func queryFields(u *url.URL) []string {
	return strings.FieldsFunc(u.RawQuery, func(r rune) bool { return r == '&' })
}

func credentialFields(u *url.URL) []string {
	return slices.DeleteFunc(queryFields(u), func(field string) bool {
		name, value, _ := strings.Cut(field, "=")
		return !isCredentialParam(name, value)
	})
}
