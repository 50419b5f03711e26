package source

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/heed/heed/internal/input"
)

// maxExport bounds the posts of one export. They are held until its end, since
// a post's picture and its categories' parents may come after it.
const maxExport = 512 << 20

// An export is what WordPress's Tools > Export writes: RSS, with elements of its own (WXR).
type export struct {
	file       string
	types      []string
	versioned  bool
	posts      []post
	size       int
	categories map[string]*input.Element // by slug
	pictures   map[string]string         // the attachments' addresses, by id
	leftOut    map[string]int            // by type or status
}

type post struct {
	record
	picture    string   // an attachment's id
	categories []string // slugs
}

func readWordPress(f *input.File, x *input.XML, types []string, each func(record) error) error {
	e := export{file: f.Name, types: types, categories: map[string]*input.Element{}, pictures: map[string]string{}, leftOut: map[string]int{}}
	if len(types) == 0 {
		e.types = []string{"post"}
	}
	if err := e.read(x); err != nil {
		return x.Explain(err)
	}
	if !e.versioned {
		return f.Errorf(0, "this XML is not a WordPress export: make one with Tools > Export in WordPress")
	}
	var leftOut []string
	for _, kind := range slices.Sorted(maps.Keys(e.leftOut)) {
		leftOut = append(leftOut, fmt.Sprintf("%.40s × %d", kind, e.leftOut[kind]))
	}
	if len(e.posts) == 0 {
		return f.Errorf(0, "it has nothing of type %q, only %s: choose with --post-type", e.types, cmp.Or(strings.Join(leftOut, ", "), "settings"))
	}
	if len(leftOut) > 0 {
		e.posts[0].notices = []string{fmt.Sprintf("left out of this export: %s; --post-type chooses the types to import", strings.Join(leftOut, ", "))}
	}
	for _, p := range e.posts {
		var paths []string
		for _, slug := range p.categories {
			paths = append(paths, e.categoryPath(slug))
		}
		p.addList("category_title", paths)
		p.add("logo", e.pictures[p.picture])
		if err := each(p.record); err != nil {
			return err
		}
	}
	return nil
}

func (e *export) read(x *input.XML) error {
	for {
		token, err := x.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		start, ok := token.(xml.StartElement)
		if !ok || x.Depth() != 3 { // within <rss> and <channel>
			continue
		}
		element, err := x.Element(start, "comment")
		if err != nil {
			return err
		}
		switch start.Name.Local {
		case "wxr_version":
			e.versioned = true
		case "category":
			e.categories[element.Get("category_nicename")] = element
		case "item":
			e.addItem(element)
		}
		if e.size > maxExport {
			return fmt.Errorf("its posts are larger than the limit of %d MiB: export a few years at a time", maxExport>>20)
		}
	}
}

func (e *export) addItem(item *input.Element) {
	kind, status := cmp.Or(item.Get("post_type"), "post"), item.Get("status")
	e.versioned = e.versioned || item.Get("post_type") != ""
	switch {
	case kind == "attachment":
		e.pictures[item.Get("post_id")] = item.Get("attachment_url")
	case !slices.Contains(e.types, kind):
		e.leftOut[kind]++
	case status == "trash" || status == "auto-draft":
		e.leftOut[status]++
	default:
		e.posts = append(e.posts, e.post(item))
	}
}

func (e *export) post(item *input.Element) post {
	p := post{record: record{file: e.file, line: item.Line, format: Raw}, picture: "none"}
	if id := item.Get("post_id"); id != "" {
		p.label = "post-" + id
	}
	var tags []string
	for _, child := range item.Children {
		e.size += len(child.Text)
		switch name, domain := child.Name.Local, child.Attribute("domain"); {
		case name == "encoded" && strings.Contains(child.Name.Space, "excerpt"):
			p.add("description", plainText(child.Text))
		case name == "encoded":
			p.add("content", wordPressHTML(child.Text))
		case name == "link", name == "guid":
			p.aliases = append(p.aliases, child.Text)
		case name == "category" && (domain == "post_tag" || domain == "tag" || strings.HasSuffix(domain, "_tag")):
			tags = append(tags, html.UnescapeString(child.Text))
		case name == "category" && (domain == "category" || strings.HasSuffix(domain, "_cat")):
			p.addCategory(e, child)
		case name == "postmeta" && child.Get("meta_key") == "_thumbnail_id":
			p.picture = child.Get("meta_value")
		}
	}
	p.add("title", plainText(item.Get("title")))
	p.add("status", cmp.Or(item.Get("status"), "draft"))
	p.add("password", item.Get("post_password"))
	p.addList("tag", slices.Compact(tags))
	if date := item.Get("post_date"); !strings.HasPrefix(date, "0000") {
		p.add("publish_time", date)
	}
	if slug := item.Get("post_name"); !strings.Contains(slug, "%") { // for a Chinese one, the site makes its own in pinyin
		p.add("url_token", slug)
	}
	return p
}

// addCategory passes over the category that WordPress gives a post with none, so that --category applies.
func (p *post) addCategory(e *export, category *input.Element) {
	slug := cmp.Or(category.Attribute("nicename"), category.Text)
	if slug == "uncategorized" && among(category.Text, []string{"uncategorized", "未分类"}) {
		return
	}
	if p.categories = append(p.categories, slug); e.categories[slug] == nil {
		e.categories[slug] = category // an export of some posts may not list it
	}
}

// categoryPath returns a category's name after those of its parents.
func (e *export) categoryPath(slug string) string {
	var names []string
	for c := e.categories[slug]; c != nil && slug != "" && len(names) < maxNesting; c = e.categories[slug] {
		names, slug = append(names, html.UnescapeString(cmp.Or(c.Get("cat_name"), c.Text))), c.Get("category_parent")
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}
