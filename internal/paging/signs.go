package paging

import (
	"bytes"
	"errors"
	"iter"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/jsonpath"
)

// What a reply shows by itself, whatever its form: where its records are, and whether there are more.

// maxDepth is how many objects deep a reply is searched.
const maxDepth = 8

// members yields the paths and values of an object's members, and of theirs. It does not look inside lists.
func members(object gjson.Result, path string) iter.Seq2[string, gjson.Result] {
	return func(yield func(string, gjson.Result) bool) {
		if !object.IsObject() || strings.Count(path, ".") > maxDepth {
			return
		}
		for key, value := range object.All() {
			inner := path + "." + key.Str
			if !yield(inner, value) {
				return
			}
			for path, value := range members(value, inner) {
				if !yield(path, value) {
					return
				}
			}
		}
	}
}

// plainName returns the last part of a path in lower case, without separators or a prefix such as "hydra:".
func plainName(path string) string {
	return strings.ToLower(separators.Replace(path[strings.LastIndexAny(path, ".:")+1:]))
}

var (
	separators = strings.NewReplacer("_", "", "-", "")

	usualLists = []string{"data", "items", "results", "value", "values", "records", "issues", "nodes", "edges", "rows", "list", "hits", "content", "entries"}
	otherLists = []string{"errors", "warnings", "links", "included", "schemas"}
)

// findRecords returns the path of the list that seems to hold the records, or "".
func findRecords(body gjson.Result) (found string) {
	if body.IsArray() {
		if body.Get("0").IsObject() && body.Get("1").IsArray() && !body.Get("2").Exists() { // a heading, and then the list
			return "body.1"
		}
		return "body"
	}
	longest := -1
	for path, value := range members(body, "body") {
		switch name := plainName(path); {
		case !value.IsArray() || slices.Contains(otherLists, name):
		case slices.Contains(usualLists, name):
			return path
		case len(value.Raw) > longest:
			found, longest = path, len(value.Raw)
		}
	}
	return found
}

var (
	saysMore   = regexp.MustCompile(`^(hasmore|hasnext|more)(page|pages|results|items|records|data|available|itemsincollection)?$|^(istruncated|exceededtransferlimit)$`)
	saysLast   = regexp.MustCompile(`^(islast|islastpage|lastpage|last|endofstream)$`)
	isCursor   = regexp.MustCompile(`^x?next(page)?(cursor|token|marker|key|id|offset|url|uri|link|href|number|start)?$|^((end)?cursor|after|continue|bookmark|scrollid|(page|paging|pagination)token|lastevaluatedkey)$|continuation`)
	isTotal    = regexp.MustCompile(`^x?(wp)?total(count|results|entries|size|items|elements|records|hits|rows)?$|^(count|numfound|nbhits)$`)
	isPages    = regexp.MustCompile(`^x?(wp)?(total|nb|num)pages$|^(pagecount|lastpage)$`)
	inHeading  = regexp.MustCompile(`(?i)\.(pagination|paging|page_?info)\.[^.]+$`)
	isCounter  = regexp.MustCompile(`(?i)(?:^|[_$\[])(?:(page(?:_?n(?:o|um|umber))?)|offset|skip|start(?:_?(?:at|index))?)\]?$`)
	notCounter = regexp.MustCompile(`(?i)(per|next|last|first|prev|previous|current)_(page|start|offset)$`)
	inMarkup   = regexp.MustCompile(`(?i)<IsTruncated>true|<(Next(Marker|\w*Token)|resumptionToken)\b[^>/]*>[^<\s]|<(\w+:)?link\b[^>]*\brel=["']next["']`)
	inAnyList  = regexp.MustCompile(`"hasNextPage"\s*:\s*true`)
)

// MayBeListing is a quick look at a body, for a caller who only wants to know whether it is one page of several.
func MayBeListing(body []byte) bool {
	has := func(word string) bool { return bytes.Contains(body, []byte(word)) }
	return has("nextPage") || has("[") && slices.ContainsFunc(pagingWords, has) // Google leaves an empty list out
}

var pagingWords = []string{"next", "Next", "more", "More", "ursor", "otal", "count", "ontinuation", "offset", "ookmark", "isLast", "continue", "after", "numFound", "nbHits", "exceeded"}

// signs are what a reply says of further pages.
type signs struct {
	more, last string // the paths that say so outright
	cursor     string // of a value that is named like a way on
	total      string // of a count that is more than this page has
	nullNext   bool   // it has a field for the way on, and that is empty
}

func (p *Page) readSigns() (s signs) {
	isListing := p.records.IsArray() && (p.recordsPath == "body" || !p.reply.Get("body.id").Exists())
	heading := "body"
	if p.recordsPath == "body.1" {
		heading = "body.0"
	}
	for _, part := range []string{heading, "headers"} {
		for path, value := range members(p.reply.Get(part), part) {
			switch name := plainName(path); {
			case value.IsBool() && (saysMore.MatchString(name) || saysLast.MatchString(name)):
				if value.Bool() == saysMore.MatchString(name) {
					s.more = path
				} else {
					s.last = path
				}
			case !isListing:
			case isCursor.MatchString(name) && (jsonpath.IsZero(value) || value.Raw == "-1"):
				s.nullNext = s.nullNext || strings.HasPrefix(name, "next")
			case name == "after" && (strings.HasSuffix(path, ".cursors.after") || value.String() == p.value("query", name)):
				// Meta's last page has one too, and a filter may be echoed.
			case isCursor.MatchString(name):
				s.cursor = path
			case strings.Count(path, ".") > strings.Count(p.recordsPath, ".")+1 && !inHeading.MatchString(path): // it counts something else
			case isTotal.MatchString(name) && max(value.Int(), value.Get("value").Int()) > p.count(),
				isPages.MatchString(name) && value.Int() > 1,
				name == "contentrange" && gjson.Parse(value.Str[strings.LastIndexByte(value.Str, '/')+1:]).Int() > p.count() && !strings.HasPrefix(value.Str, "bytes"):
				s.total = path
			}
		}
	}
	return s
}

// innerMore reports a GraphQL reply in which a list inside a record goes on.
func (p *Page) innerMore() bool { return inAnyList.MatchString(p.records.Raw) }

// counter returns a rule for the page's number or the offset that the request has or the reply echoes, or "".
func (p *Page) counter() string {
	names := slices.Sorted(maps.Keys(p.URL.Query()))
	for path := range members(p.reply.Get("body"), "body") {
		names = append(names, path[strings.LastIndexByte(path, '.')+1:])
	}
	for _, name := range names {
		if m := isCounter.FindStringSubmatch(name); m != nil && !notCounter.MatchString(name) {
			rule := Rule{place: "param", name: name, adds: true, value: "{" + p.recordsPath + ".#}"}
			if m[1] != "" {
				rule.name, rule.value = strings.Replace(name, "pageNumber", "page", 1), "1" // Spring echoes it under a longer name
			}
			return rule.placedFor(&p.Request).String()
		}
	}
	return ""
}

// fields returns the names of a JSON object's first members, or "" alone for a list. Text has none.
func fields(body gjson.Result) (names []string) {
	if body.IsArray() {
		return []string{""}
	}
	for name := range body.Keys() {
		if !body.IsObject() || len(names) == 16 {
			break
		}
		names = append(names, name.Str)
	}
	return names
}

// checkIsPage returns an error if a reply that succeeded stands in the place of a page, as a notice of maintenance does.
// Taking it for the last page would cut the listing short.
func (p *Page) checkIsPage() error {
	body := p.reply.Get("body")
	text := strings.TrimSpace(body.Str)
	firstLine, _, _ := strings.Cut(text, "\n") // JSON Lines may be labelled as JSON
	switch {
	case strings.IndexAny(text, "{[") == 0 && !gjson.Valid(firstLine) && strings.HasSuffix(strings.Split(p.reply.Get("headers.Content-Type").Str, ";")[0], "/json"):
		return errors.New("the page's JSON is broken or cut off")
	case len(p.Came.Fields) == 0, p.records.Exists(), p.reply.Get("status").Int() == http.StatusNoContent:
	case body.Type == gjson.String && (text != "" || !p.Came.Counted):
		return errors.New("the page before was JSON and this reply is not")
	case body.IsObject() && !jsonpath.IsEmpty(body) && !p.Came.Counted && !slices.ContainsFunc(p.Came.Fields, func(name string) bool { return body.Get(gjson.Escape(name)).Exists() }):
		return errors.New("the reply has no records, and none of the fields of the page before it")
	}
	return nil
}
