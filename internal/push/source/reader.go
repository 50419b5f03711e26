package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/push/site"
	"github.com/heed/heed/internal/secret"
)

const (
	// fetchTimeout keeps a stalled download from holding the run lock for ever.
	fetchTimeout = 5 * time.Minute
	// maxOutages in a row end the reading of an index.
	maxOutages = 3
)

var errTooMany = fmt.Errorf("more than the limit of %d sitemaps", maxSitemaps)

// A Reader reads the sources of one site. All its functions must be set.
type Reader struct {
	Site      site.Site
	Transport http.RoundTripper
	Stdin     io.Reader
	Encoding  string // as for [input.New]
	Sheet     string // of a workbook that has several

	// Page receives each entry. Its error ends the reading.
	Page func(Entry) error
	// Missed receives the reason why a sitemap on the web, or one in an index,
	// was not read in full. The reading goes on without it.
	Missed func(error)
	// Note receives what was passed over in a file that was otherwise read.
	Note func(error)

	seen    map[string]bool // the sitemaps that have been reached
	pageErr error
}

// A place is where a document is.
type place struct {
	name  string // for messages: without a query or password
	url   string // empty for a file
	path  string // empty for a URL; "-" for stdin
	host  string // of the source that the user named, if that is a URL
	dir   string // of the source that the user named, if that is a file
	depth int
}

// Read reads a file, a URL or, for "-", stdin, and the sitemaps that it lists.
// A fault in a file that the user named is an error; see also [Reader.Missed].
func (r *Reader) Read(ctx context.Context, name string) error {
	if r.seen == nil {
		r.seen = map[string]bool{}
	}
	if lower := strings.ToLower(name); !strings.HasPrefix(lower, "http://") && !strings.HasPrefix(lower, "https://") {
		if name == "-" {
			return r.read(ctx, place{name: "stdin", path: name})
		}
		return r.read(ctx, place{name: name, path: name, dir: filepath.Dir(name)})
	}
	u, err := url.Parse(name)
	if err != nil {
		return secret.Error(err)
	}
	address, err := site.ParseURL(withoutUser(u))
	if err != nil {
		return fmt.Errorf("%s: %w", secret.URL(u), err)
	}
	r.seen[address.Key()] = true
	p := place{name: displayName(address), url: name, host: address.Host}
	if err = r.read(ctx, p); errors.Is(err, errNotFound) {
		err = r.suggest(ctx, p, u, err)
	}
	return r.tolerate(ctx, err)
}

func withoutUser(u *url.URL) string { return u.Scheme + "://" + u.Host + u.RequestURI() }

func displayName(u site.URL) string {
	name, _, _ := strings.Cut(u.String(), "?")
	return name
}

// tolerate reports a missed sitemap, and returns only what must end the reading.
func (r *Reader) tolerate(ctx context.Context, err error) error {
	switch {
	case r.pageErr != nil:
		return r.pageErr
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		r.Missed(err)
	}
	return nil
}

func (r *Reader) read(ctx context.Context, p place) error {
	d := &document{Reader: r, place: p}
	if err := d.load(ctx); err != nil {
		return err
	}
	if len(d.sitemaps) > 0 && p.depth == maxDepth {
		return d.file.Errorf(0, "indexes are nested more than the limit of %d deep", maxDepth)
	}
	down := 0
	for _, e := range d.sitemaps {
		err := d.follow(ctx, e)
		if down++; !IsOutage(err) {
			down = 0
		}
		if down == maxOutages || errors.Is(err, errTooMany) { // the rest would fare no better
			return r.tolerate(ctx, fmt.Errorf("%w; the rest of %s was left too", err, p.name))
		}
		if err := r.tolerate(ctx, err); err != nil {
			return err
		}
	}
	return nil
}

// follow reads a sitemap that an index lists.
func (d *document) follow(ctx context.Context, e Entry) error {
	switch {
	case e.Err != nil:
		return &input.Error{File: e.File, Line: e.Line, Err: e.Err}
	case !d.mayFetch(e.URL):
		return d.file.Errorf(e.Line, "%s is not on %s, so it was not read: if it is yours, name it as a source", displayName(e.URL), d.Site.Root.Host)
	case d.seen[e.URL.Key()]:
		return nil
	case len(d.seen) > maxSitemaps:
		return d.file.Errorf(e.Line, "%w", errTooMany)
	}
	d.seen[e.URL.Key()] = true
	next := d.place
	next.name, next.url, next.path = displayName(e.URL), e.URL.String(), ""
	next.depth++
	if path, ok := localCopy(next.dir, e.URL); ok {
		next.name, next.url, next.path = path, "", path
	}
	err := d.read(ctx, next)
	if d.guessed && errors.Is(err, errFormat) { // a page that is only named like a sitemap
		return d.addPage(e)
	}
	return err
}

// mayFetch keeps what a document says from leading heed to other hosts.
func (d *document) mayFetch(u site.URL) bool {
	return u.Host == d.Site.Root.Host || u.Host == d.place.host
}

// localCopy finds u in dir, for an index that is read from the site's own folder.
func localCopy(dir string, u site.URL) (string, bool) {
	name, err := url.PathUnescape(strings.TrimPrefix(u.Target, "/"))
	if dir == "" || err != nil || !filepath.IsLocal(name) {
		return "", false
	}
	path := filepath.Join(dir, name)
	info, err := os.Stat(path)
	return path, err == nil && info.Mode().IsRegular()
}

func (d *document) load(ctx context.Context) error {
	switch {
	case d.place.url != "":
		return d.fetch(ctx)
	case d.place.path == "-":
		return d.parse(d.Stdin)
	}
	f, err := os.Open(d.place.path)
	if err != nil {
		return err
	}
	return errors.Join(d.parse(f), f.Close())
}

// An outageError is a request that failed through no fault of the source's.
type outageError struct {
	name string
	err  error
}

func (e *outageError) Error() string {
	return e.name + ": " + strings.TrimPrefix(secret.Error(e.err).Error(), "heed: ")
}

func (e *outageError) Unwrap() error { return e.err }

// IsOutage reports whether a sitemap was missed because its server is down or limiting.
func IsOutage(err error) bool {
	_, ok := errors.AsType[*outageError](err)
	return ok
}

func (d *document) fetch(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, d.place.url, nil)
	if err != nil {
		return secret.Error(err)
	}
	req.Header.Set("User-Agent", "heed")
	client := http.Client{Transport: d.Transport, Timeout: fetchTimeout, CheckRedirect: d.checkRedirect}
	resp, err := client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return &outageError{d.place.name, failed.Err}
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if target, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		return fmt.Errorf("%s: redirects off the site or in a loop, to %s%s: if that is right, name it as the source",
			d.place.name, secret.Origin(target), target.EscapedPath())
	}
	if resp.StatusCode == http.StatusOK {
		return d.parse(resp.Body)
	}
	err = fmt.Errorf("the server answered %s", display.Status(resp.StatusCode))
	if resp.StatusCode == http.StatusNotFound {
		err = errNotFound
	}
	if resp.StatusCode >= 500 || resp.StatusCode == http.StatusTooManyRequests {
		return &outageError{d.place.name, err}
	}
	return fmt.Errorf("%s: %w", d.place.name, err)
}

func (d *document) checkRedirect(req *http.Request, via []*http.Request) error {
	if u, err := site.ParseURL(withoutUser(req.URL)); err != nil || !d.mayFetch(u) || len(via) == 10 {
		return http.ErrUseLastResponse
	}
	req.Header.Del("Referer") // the source's query may hold a token
	return nil
}

// resolve completes a link that is relative to the document or, in a file, to the site.
func (d *document) resolve(link string) string {
	from := d.place.name
	if d.place.url == "" {
		from = d.Site.Root.String()
	}
	base, baseErr := url.Parse(from)
	ref, err := url.Parse(strings.TrimSpace(link))
	if baseErr != nil || err != nil || ref.IsAbs() {
		return link
	}
	return base.ResolveReference(ref).String()
}
