package source

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/heed/heed/internal/input"
)

// itemNames gives the element that holds one entry, for each kind of root.
var itemNames = map[string]string{
	"urlset":       "url",
	"sitemapindex": "sitemap",
	"rss":          "item",
	"RDF":          "item", // RSS 1.0
	"feed":         "entry",
}

// An item is one entry of a sitemap or a feed.
type item struct {
	line               int
	link, guid         string
	updated, published string
}

func (d *document) readItems(x *input.XML) error {
	var root string
	for {
		token, err := x.Next()
		switch {
		case errors.Is(err, io.EOF) && root == "":
			return errFormat
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		start, ok := token.(xml.StartElement)
		switch name := start.Name.Local; {
		case !ok:
		case x.Depth() == 1 && itemNames[name] != "":
			root = name
		case root == "":
			return fmt.Errorf("%w: it begins with <%.40s>", errFormat, name)
		case name == itemNames[root]:
			element, err := x.Element(start)
			if err != nil {
				return err
			}
			if err := d.addItem(root, itemOf(element)); err != nil {
				return err
			}
		}
	}
}

func (d *document) addItem(root string, it item) error {
	link, date := cmp.Or(it.link, it.guid), cmp.Or(it.updated, it.published)
	switch {
	case root == "urlset":
		return d.addPage(d.entry(it.line, link, date))
	case link == "": // a feed's item need not have a page
		return nil
	case root == "sitemapindex":
		return d.addSitemap(d.entry(it.line, d.resolve(link), ""))
	default:
		return d.addPage(d.entry(it.line, d.resolve(link), date))
	}
}

// itemOf reads only an element's own children: extensions nest others with the same local names, such as image:loc.
func itemOf(element *input.Element) item {
	it := item{line: element.Line}
	for _, child := range element.Children {
		it.set(child, child.Name.Space == element.Name.Space, child.Text)
	}
	return it
}

// set takes what one child says. Links must be in the item's own namespace;
// RSS borrows its dates from Atom and Dublin Core.
func (it *item) set(child *input.Element, own bool, text string) {
	switch name := child.Name.Local; {
	case name == "lastmod", name == "updated", name == "modified":
		it.updated = text
	case name == "pubDate", name == "published", name == "date":
		it.published = text
	case !own:
	case name == "loc", name == "link" && cmp.Or(child.Attribute("rel"), "alternate") == "alternate":
		it.link = cmp.Or(it.link, text, child.Attribute("href"))
	case name == "guid" && child.Attribute("isPermaLink") != "false" && strings.HasPrefix(text, "http"):
		it.guid = text
	}
}
