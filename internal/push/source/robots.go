package source

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

var (
	robotsRule  = regexp.MustCompile(`(?im)^\s*(user-agent|disallow)\s*:|\A\s*sitemap\s*:\s*\S+\s*$`)
	sitemapLine = regexp.MustCompile(`(?i)^sitemap\s*[:：]\s*([^\s#]+)`)

	errNotFound = errors.New("the server answered 404 Not Found")
)

// isRobots reports a robots.txt, which is read as an index.
func (d *document) isRobots(head []byte) bool {
	return strings.HasSuffix(d.place.name, "robots.txt") || robotsRule.Match(head)
}

func (d *document) readRobots() error {
	for line, err := range d.file.Lines() {
		if err != nil {
			return err
		}
		if m := sitemapLine.FindSubmatch(line.Text); m != nil {
			if err := d.addSitemap(d.entry(line.Number, d.resolve(string(m[1])), "")); err != nil {
				return err
			}
		}
	}
	if len(d.sitemaps) == 0 {
		return d.file.Errorf(0, "it has no Sitemap line: give the sitemap's own address")
	}
	return nil
}

// suggest adds to a 404 where the site's robots.txt says that its sitemap is.
func (r *Reader) suggest(ctx context.Context, p place, source *url.URL, notFound error) error {
	robots := source.ResolveReference(&url.URL{Path: "/robots.txt"})
	if robots.Path == source.Path {
		return notFound
	}
	// A server that answers every address with a sitemap must not get it queued by this.
	d := &document{Reader: &Reader{Site: r.Site, Transport: r.Transport, Page: func(Entry) error { return errFormat }, Note: func(error) {}}}
	d.place = place{name: robots.Scheme + "://" + robots.Host + robots.Path, url: robots.String(), host: p.host}
	_ = d.fetch(ctx) // without it there is only less to say
	for _, e := range d.sitemaps {
		if e.Err == nil && displayName(e.URL) != p.name {
			return fmt.Errorf("%w; the site's robots.txt names %s: give that, or %s, as the source", notFound, displayName(e.URL), d.place.name)
		}
	}
	return fmt.Errorf("%w: check the address; AnQiCMS's is /sitemap.txt, and WordPress's is /wp-sitemap.xml", notFound)
}
