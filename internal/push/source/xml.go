package source

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/net/html/charset"
)

// encoding/xml holds a whole run of text, and every open element, in memory.
const (
	maxText    = 16 << 20
	maxNesting = 100
)

var errLongText = fmt.Errorf("an element is larger than the limit of %d MiB", maxText>>20)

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

// An xmlReader yields a document's tokens within the limits.
type xmlReader struct {
	decoder *xml.Decoder
	bound   boundedReader
	depth   int
}

// newXMLReader reads r in the encoding that it declares, unless it is decoded already.
func newXMLReader(r io.Reader, decoded bool) *xmlReader {
	x := &xmlReader{bound: boundedReader{r: r, tooLarge: errLongText}}
	x.decoder = xml.NewDecoder(&x.bound)
	// Generators often leave the & in a query unescaped, and feeds use HTML's entities.
	x.decoder.Strict, x.decoder.Entity = false, xml.HTMLEntity
	x.decoder.CharsetReader = func(label string, r io.Reader) (io.Reader, error) {
		// Had the text still been UTF-16, its declaration could not have been read.
		if decoded || strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return r, nil
		}
		return charset.NewReaderLabel(label, r)
	}
	return x
}

func (x *xmlReader) next() (xml.Token, error) {
	x.bound.left = maxText
	token, err := x.decoder.Token()
	switch token.(type) {
	case xml.StartElement:
		if x.depth++; x.depth > maxNesting {
			return nil, fmt.Errorf("elements are nested more than the limit of %d deep", maxNesting)
		}
	case xml.EndElement:
		x.depth--
	}
	return token, err
}

func (x *xmlReader) line() int {
	line, _ := x.decoder.InputPos()
	return line
}

func (d *document) readXML(r io.Reader, decoded bool) error {
	x := newXMLReader(r, decoded)
	err := d.readItems(x)
	syntax, malformed := errors.AsType[*xml.SyntaxError](err)
	switch {
	case err == nil:
		return nil
	case !malformed:
		return d.file.Errorf(x.line(), "%w", err)
	case strings.Contains(syntax.Msg, "UTF-8"):
		return d.file.Errorf(syntax.Line, "the text is not UTF-8: declare its encoding in the file, or name it, such as --encoding gbk")
	default:
		return d.file.Errorf(syntax.Line, "the XML is damaged or cut short (%.80s): generate it again", syntax.Msg)
	}
}

func (d *document) readItems(x *xmlReader) error {
	var root string
	for {
		token, err := x.next()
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
		case x.depth == 1 && itemNames[name] != "":
			root = name
		case root == "":
			return fmt.Errorf("%w: it begins with <%.40s>", errFormat, name)
		case name == itemNames[root]:
			it, err := x.readItem(start.Name.Space)
			if err != nil {
				return err
			}
			if err := d.addItem(root, it); err != nil {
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

// readItem reads to the end of an item in the given namespace. Only its own
// children count: extensions nest elements with the same local names, such as image:loc.
func (x *xmlReader) readItem(space string) (item, error) {
	it, depth := item{line: x.line()}, x.depth
	var child xml.StartElement
	var text []byte
	for x.depth >= depth {
		token, err := x.next()
		if err != nil {
			return item{}, err
		}
		switch token := token.(type) {
		case xml.StartElement:
			if x.depth == depth+1 {
				child, text = token, text[:0]
			}
		case xml.CharData:
			if x.depth == depth+1 && len(text) < maxText {
				text = append(text, token...)
			}
		case xml.EndElement:
			if x.depth == depth {
				it.set(child, child.Name.Space == space, strings.TrimSpace(string(text)))
			}
		}
	}
	return it, nil
}

// set takes what one child says. Links must be in the item's own namespace;
// RSS borrows its dates from Atom and Dublin Core.
func (it *item) set(child xml.StartElement, own bool, text string) {
	switch name := child.Name.Local; {
	case name == "lastmod", name == "updated", name == "modified":
		it.updated = text
	case name == "pubDate", name == "published", name == "date":
		it.published = text
	case !own:
	case name == "loc", name == "link" && cmp.Or(attribute(child, "rel"), "alternate") == "alternate":
		it.link = cmp.Or(it.link, text, attribute(child, "href"))
	case name == "guid" && attribute(child, "isPermaLink") != "false" && strings.HasPrefix(text, "http"):
		it.guid = text
	}
}

func attribute(element xml.StartElement, name string) string {
	for _, a := range element.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}
