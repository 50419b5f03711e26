package push

import (
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/heed/heed/internal/push/site"
	"github.com/heed/heed/internal/push/source"
	"github.com/heed/heed/internal/secret"
)

var (
	// listingPath matches a site's home page, and the pages that list its articles by tag, category, author or month.
	listingPath = regexp.MustCompile(`(?i)^/((index|default)\.\w+/?)?$` +
		`|/(tags?|authors?|标签)(/|\.\w+$|$)` +
		`|/(categor(y|ies)|分类)(\.\w+|/[^/]*|(/[^/.]*)*)$` + // some sites keep their articles under /category/NAME/
		`|/archives/?$|/(19|20)\d\d/\d\d/?$|/archives/(19|20)\d\d/$|/page/\d+/?$`)
	listingQuery = regexp.MustCompile(`(^|&)(tags?|cat|cate|category|author|auth|paged)=`)
	// listingSitemap matches the parts of an index in which AnQiCMS, WordPress and its plugins put such pages.
	listingSitemap = regexp.MustCompile(`(?i)(^|[-_])(tags?|categor(y|ies)|cat|taxonomies|authors?|users)([-_]?\d*|[-_]sitemap\d*|-[\w-]+-\d+)\.(xml|txt)(\.gz)?$`)
	// archiveSitemap matches those in which AnQiCMS lists its articles, from the first to the latest.
	archiveSitemap = regexp.MustCompile(`^(?:sitemap-)?archive(?:-(\d{1,6}))?\.(?:txt|xml)$`)
)

// A standing is what decides a page's turn, beside its date.
type standing struct {
	listing  bool  // it only lists others, and waits behind the articles
	position int64 // of pages with one date or none, the highest is the newest
}

// A ranker gives the entries of one sitemap their standing.
type ranker struct {
	file string
	next standing
}

func (r *ranker) rank(e source.Entry, s site.Site) standing {
	if r.file != e.File {
		name := path.Base(strings.ReplaceAll(e.File, `\`, "/"))
		*r = ranker{e.File, standing{listing: listingSitemap.MatchString(name)}}
		if m := archiveSitemap.FindStringSubmatch(name); m != nil {
			part, _ := strconv.ParseInt(m[1], 10, 64)
			r.next.position = (part + 1) << 32
		}
	}
	if r.next.position > 0 {
		r.next.position++
		return r.next
	}
	return standing{listing: r.next.listing || isListing(e.URL, s)}
}

func isListing(u site.URL, s site.Site) bool {
	target, query, _ := strings.Cut(u.Target, "?")
	if query != "" { // "/?p=7" is an article
		return listingQuery.MatchString(query)
	}
	return listingPath.MatchString(secret.Unescape("/" + strings.TrimPrefix(target, s.Root.Target)))
}
