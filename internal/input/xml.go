package input

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html/charset"
)

// encoding/xml holds a whole run of text, and every open element, in memory.
const (
	maxXMLText    = 16 << 20
	maxXMLNesting = 100
)

var (
	errLongText = fmt.Errorf("an element is larger than the limit of %d MiB", maxXMLText>>20)

	xmlStart = regexp.MustCompile(`<(\?xml|urlset|sitemapindex|rss|feed|rdf:RDF)[\s>]`)
	// notStray matches what makes a file a web page or a list, whatever XML it goes on to quote.
	notStray = regexp.MustCompile(`(?im)<(!doctype html|html)|<!--[^>]*\z|^\s*"?https?://|^#.*<\z|\A\s*[{\[]\s*["{]`)
)

// An XML reads a file's tokens in bounded memory.
type XML struct {
	file    *File
	decoder *xml.Decoder
	left    int // of what the token being read may take
	depth   int
	skipped int // lines
}

// XML returns a reader if the file is XML, and otherwise leaves it unread. Call it first. If the
// file is likely to be, it passes over what a server's scripts print before a sitemap or a feed, such as warnings.
func (f *File) XML(likely bool) (*XML, bool) {
	if f.IsWorkbook() {
		return nil, false
	}
	// A byte order mark, or an encoding that was named, wins over the one that is declared.
	mark, _ := f.raw.Peek(2)
	x, decoded := &XML{file: f}, f.named || slices.Contains([]string{"\xef\xbb", "\xff\xfe", "\xfe\xff"}, string(mark))
	head, _ := f.text.Peek(bufferSize) // a read error comes back with the next read
	if at := xmlStart.FindIndex(head); at != nil && likely && !notStray.Match(head[:at[0]+1]) && !f.isTable() {
		x.skipped = bytes.Count(head[:at[0]], []byte("\n"))
		_, _ = f.text.Discard(at[0])
	} else if !bytes.HasPrefix(bytes.TrimLeft(head, " \t\r\n\ufeff"), []byte("<")) || bytes.IndexByte(head, 0) >= 0 {
		return nil, false
	}
	x.decoder = xml.NewDecoder(xmlSource{x})
	// Generators often leave the & in a query unescaped, and feeds use HTML's entities.
	x.decoder.Strict, x.decoder.Entity = false, xml.HTMLEntity
	x.decoder.CharsetReader = func(label string, r io.Reader) (io.Reader, error) {
		// Had the text still been UTF-16, its declaration could not have been read.
		if decoded || strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return r, nil
		}
		return charset.NewReaderLabel(label, r)
	}
	return x, true
}

type xmlSource struct{ *XML }

// Read makes spaces of the control characters that XML forbids. They get into posts by pasting, and WordPress exports them.
func (s xmlSource) Read(p []byte) (int, error) {
	n, err := s.file.text.Read(p)
	if s.left -= n; s.left < 0 {
		return 0, errLongText
	}
	for i, c := range p[:n] {
		if c < ' ' && c != '\n' && c != '\r' && c != '\t' {
			p[i] = ' '
		}
	}
	return n, err
}

// Next returns the next token, or [io.EOF].
func (x *XML) Next() (xml.Token, error) {
	x.left = maxXMLText
	token, err := x.decoder.Token()
	switch token.(type) {
	case xml.StartElement:
		if x.depth++; x.depth > maxXMLNesting {
			return nil, fmt.Errorf("elements are nested more than the limit of %d deep", maxXMLNesting)
		}
	case xml.EndElement:
		x.depth--
	}
	return token, err
}

// Depth returns how many elements are open.
func (x *XML) Depth() int { return x.depth }

func (x *XML) line() int {
	line, _ := x.decoder.InputPos()
	return x.skipped + line
}

// Explain gives an error that ended the reading its place in the file, and its remedy.
func (x *XML) Explain(err error) error {
	syntax, malformed := errors.AsType[*xml.SyntaxError](err)
	switch {
	case err == nil:
		return nil
	case !malformed:
		return x.file.Errorf(x.line(), "%w", err)
	case strings.Contains(syntax.Msg, "UTF-8"):
		return x.file.Errorf(x.skipped+syntax.Line, "the text is not UTF-8: declare its encoding in the file, or name it, such as --encoding gbk")
	default:
		return x.file.Errorf(x.skipped+syntax.Line, "the XML is damaged or cut short (%.80s): generate it again", syntax.Msg)
	}
}

// An Element is one that has been read to its end.
type Element struct {
	xml.StartElement
	Line     int
	Text     string // its own, without the space around it
	Children []*Element
}

// Element reads the rest of the element that [XML.Next] has just opened, leaving out those with the names to skip.
func (x *XML) Element(start xml.StartElement, skip ...string) (*Element, error) {
	room := MaxRow
	return x.element(start, skip, &room)
}

func (x *XML) element(start xml.StartElement, skip []string, room *int) (*Element, error) {
	const overhead = 200 // of an element in memory
	e := &Element{StartElement: start, Line: x.line()}
	var text []byte
	for *room -= overhead; *room >= 0; {
		token, err := x.Next()
		if err != nil {
			return nil, err
		}
		switch token := token.(type) {
		case xml.StartElement:
			before := *room
			child, err := x.element(token, skip, room)
			if err != nil {
				return nil, err
			}
			if slices.Contains(skip, token.Name.Local) {
				*room = before
			} else {
				e.Children = append(e.Children, child)
			}
		case xml.CharData:
			text, *room = append(text, token...), *room-len(token)
		case xml.EndElement:
			e.Text = string(bytes.TrimSpace(text))
			return e, nil
		}
	}
	return nil, fmt.Errorf("one entry is larger than the limit of %d MiB", MaxRow>>20)
}

// Get returns the text of the first child with the given local name, or "".
func (e *Element) Get(name string) string {
	for _, child := range e.Children {
		if child.Name.Local == name {
			return child.Text
		}
	}
	return ""
}

// Attribute returns the value of the attribute with the given local name, or "".
func (e *Element) Attribute(name string) string {
	for _, a := range e.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}
