package paging

import (
	"bytes"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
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

// plainName returns the last part of a path in lower case, without separators.
func plainName(path string) string {
	return strings.ToLower(separators.Replace(path[strings.LastIndexByte(path, '.')+1:]))
}

var (
	separators = strings.NewReplacer("_", "", "-", "")

	usualLists = []string{"data", "items", "results", "value", "values", "records", "issues", "nodes", "edges", "rows", "list", "hits", "content", "entries"}
	otherLists = []string{"errors", "warnings", "links", "included"}
)

// findRecords returns the path of the list that seems to hold the records, or "".
func findRecords(body gjson.Result) (found string) {
	if body.IsArray() {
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
	saysMore  = regexp.MustCompile(`^(hasmore|hasnext|more)(page|pages|results|items|records|data|available)?$|^istruncated$`)
	saysLast  = regexp.MustCompile(`^(islast|islastpage|lastpage|last|endofstream)$`)
	isCursor  = regexp.MustCompile(`^x?next(page)?(cursor|token|marker|key|id|offset|url|uri|link|href|number)?$|^(cursor|bookmark|pagetoken|lastevaluatedkey)$|continuation`)
	isTotal   = regexp.MustCompile(`^x?(wp)?total(count|results|entries|size|items|elements|records)?$|^count$`)
	inAnyList = regexp.MustCompile(`"hasNextPage"\s*:\s*true`)
)

// MayBeListing is a quick look at a body, for a caller who only wants to know whether it is one page of several.
func MayBeListing(body []byte) bool {
	has := func(word string) bool { return bytes.Contains(body, []byte(word)) }
	return has("nextPage") || has("[") && slices.ContainsFunc(pagingWords, has) // Google leaves an empty list out
}

var pagingWords = []string{"next", "Next", "more", "More", "ursor", "otal", "count", "ontinuation", "offset", "ookmark", "isLast"}

// signs are what a reply says of further pages.
type signs struct {
	more, last string // the paths that say so outright
	cursor     string // of a value that is named like a way on
	total      string // of a count that is more than this page has
	nullNext   bool   // it has a field for the way on, and that is empty
}

func (p *Page) readSigns() (s signs) {
	isListing := p.records.IsArray() && (p.recordsPath == "body" || !p.reply.Get("body.id").Exists())
	for _, part := range []string{"body", "headers"} {
		for path, value := range members(p.reply.Get(part), part) {
			switch name := plainName(path); {
			case value.IsBool() && (saysMore.MatchString(name) || saysLast.MatchString(name)):
				if value.Bool() == saysMore.MatchString(name) {
					s.more = path
				} else {
					s.last = path
				}
			case !isListing:
			case isCursor.MatchString(name) && (isEmpty(value) || value.Raw == "0" || value.Raw == "-1"):
				s.nullNext = s.nullNext || strings.HasPrefix(name, "next")
			case isCursor.MatchString(name):
				s.cursor = path
			case isTotal.MatchString(name) && value.Int() > p.count() && strings.Count(path, ".") <= strings.Count(p.recordsPath, ".")+1:
				s.total = path
			}
		}
	}
	return s
}

// innerMore reports a GraphQL reply in which a list inside a record goes on.
func (p *Page) innerMore() bool { return inAnyList.MatchString(p.records.Raw) }
