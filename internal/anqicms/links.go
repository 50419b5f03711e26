package anqicms

import (
	"context"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/heed/heed/job"
)

var (
	pageEnding = regexp.MustCompile(`(?i)(/index)?\.(md|markdown|html?)$`)
	datePrefix = regexp.MustCompile(`^\d{4}-\d\d?-\d\d?-`)
	// permalink matches what the generators put before a post's name by default.
	permalink = regexp.MustCompile(`(?:^/?(?:posts?|blog|archives?)|/\d{4}(?:/\d\d?){1,2})/([^/]+)$`)
)

// pagePath is the same for the ways in which links spell one page's path.
func pagePath(name string) string { return pageEnding.ReplaceAllString(path.Join("/", name), "") }

// A directory finds the row that a link means. A name that several rows have finds none.
type directory map[string]*document

func (dir directory) add(name string, d *document) {
	if other, taken := dir[name]; taken && (other == nil || other.key != d.key) {
		d = nil
	}
	dir[name] = d
}

// oldAddress returns the directory's name for an address on the site that the rows come from.
func oldAddress(u *url.URL) string {
	return "old=" + strings.TrimPrefix(strings.ToLower(u.Host), "www.") + pagePath(u.Path) + "?" + u.RawQuery
}

// connect finds the links between rows.
func connect(docs []*document) {
	dir := directory{}
	for _, d := range docs {
		if d.Label != "" {
			dir["file=/"+d.Label] = d
			dir.add("page="+pagePath(d.Label), d)
			dir.add("post="+datePrefix.ReplaceAllString(path.Base(pagePath(d.Label)), ""), d)
			dir.add("post="+d.Form.Get("url_token"), d)
		}
		for _, alias := range d.Aliases {
			if u, err := url.Parse(alias); err == nil {
				dir.add(oldAddress(u), d)
				u.Host = ""
				dir.add(oldAddress(u), d)
			}
		}
	}
	for _, d := range docs {
		for _, href := range d.hrefs {
			if target := dir.find(d, href); target != nil {
				if d.links == nil {
					d.links = map[string]*document{}
				}
				d.links[href] = target
			} else if name := localPath(href); name != "" && d.Label != "" && (name[0] != '/' || path.Ext(name) == ".md") {
				d.noticef("the link to %.200q leads to no document of the source, so it is sent as it is", name)
			}
		}
		d.hrefs = nil
	}
}

func (dir directory) find(from *document, href string) *document {
	if u, err := url.Parse(strings.TrimSpace(href)); err == nil && (u.Path != "" || u.RawQuery != "") && dir[oldAddress(u)] != nil {
		return dir[oldAddress(u)]
	}
	name := localPath(href)
	if name == "" || from.Label == "" {
		return nil
	}
	for _, place := range places(from.Label, name) {
		if d := dir["file=/"+place]; d != nil {
			return d
		} else if d := dir["page="+pagePath(place)]; d != nil && pagePath(name) != "/" {
			return d
		}
	}
	if m := permalink.FindStringSubmatch(pagePath(name)); m != nil {
		return dir["post="+m[1]]
	}
	return nil
}

// addresses returns where a row's links lead, as far as their rows are on the site.
func (im *Importer) addresses(d *document) map[string]string {
	addresses := map[string]string{}
	for href, target := range d.links {
		if r := im.memory.records[target.key]; r != nil && r.Link != "" {
			_, fragment, _ := strings.Cut(href, "#")
			addresses[href] = strings.TrimSuffix(r.Link+"#"+fragment, "#")
		}
	}
	return addresses
}

// hasStaleLinks reports a document that was written before one that it links to, or before that moved.
func (im *Importer) hasStaleLinks(d *document) bool {
	r := im.memory.records[d.key]
	if r == nil || r.Found || r.Unfinished || r.Digest != d.digest || d.repeat || d.Fault != "" {
		return false
	}
	for href, address := range im.addresses(d) {
		if r.Links[href] != address {
			return true
		}
	}
	return false
}

// relink writes each document with stale links again. If the outcome is Pending, some are left.
func (im *Importer) relink(ctx context.Context) job.Outcome {
	for _, d := range im.docs {
		if !im.hasStaleLinks(d) {
			continue
		}
		if o := im.start(ctx); o.State != job.Done {
			return o
		}
		r := *im.memory.records[d.key]
		p, o := im.find(ctx, d)
		switch {
		case o.State != job.Done:
		case p.own == nil || r.savedSince(p.own) || r.differs(p.own):
			im.tell("%s: its links to other documents are left as they are, since it has been changed on the site", d.Where())
			r.Links = im.addresses(d)
			o = stores(o, im.memory.save(r))
		default:
			o = im.update(ctx, d, p.own)
		}
		if o.State == job.Pending {
			return o
		} else if o.State != job.Done {
			im.tell("%s: cannot update its links to other documents: %v", d.Where(), o.Err)
			im.unlinked++
		}
	}
	return job.Outcome{State: job.Done}
}

// learnTargets looks up the rows that d links to and of which there is no record, though they are done.
func (im *Importer) learnTargets(ctx context.Context, d *document) job.Outcome {
	for _, target := range d.links {
		if im.memory.records[target.key] != nil || !im.earlier.present[target.Title()] {
			continue
		}
		p, o := im.find(ctx, target)
		if p.own != nil {
			o = stores(o, im.memory.save(foundRecord(target, p.own)))
		}
		if o.State != job.Done {
			return o
		}
	}
	return job.Outcome{State: job.Done}
}
