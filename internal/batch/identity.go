package batch

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/secret"
)

// appendContent appends what the row asks for, in a form that stays the same
// when a credential is replaced or the file is written again by another tool.
// Ledgers keep a hash of it, so a change here changes their format.
func (r *row) appendContent(dst []byte) []byte {
	dst = append(append(dst, r.method...), ' ')
	dst = appendResource(dst, r.url)
	if len(r.header) > 0 {
		for _, name := range slices.Sorted(maps.Keys(r.header)) {
			for _, value := range r.header[name] {
				if !isCredentialHeader(name, value) {
					dst = appendSized(appendSized(append(dst, '\n'), name), value)
				}
			}
		}
	}
	dst = append(dst, "\n\n"...)
	switch r.bodyType {
	case jsonType:
		return appendCanonical(dst, gjson.Parse(r.body), 0)
	case formType:
		return appendFields(dst, r.body, func(name, _ string) bool { return isCredentialField(name) })
	default:
		return append(dst, r.body...)
	}
}

// appendResource appends u without its credentials.
func appendResource(dst []byte, u *url.URL) []byte {
	dst = append(append(dst, secret.Origin(u)...), u.EscapedPath()...)
	return appendFields(append(dst, '?'), u.RawQuery, isCredentialParam)
}

// appendFields appends the fields of a query or a form, sorted by name.
func appendFields(dst []byte, encoded string, omit func(name, value string) bool) []byte {
	if encoded == "" {
		return dst
	}
	fields := strings.Split(encoded, "&")
	nameOf := func(field string) string { name, _, _ := strings.Cut(field, "="); return name }
	slices.SortStableFunc(fields, func(a, b string) int { return strings.Compare(nameOf(a), nameOf(b)) })
	for _, field := range fields {
		if name, value, _ := strings.Cut(field, "="); !omit(name, value) {
			dst = append(append(dst, field...), '&')
		}
	}
	return dst
}

// maxSortedDepth bounds the work on deeply nested JSON, since each level reads what is inside it again.
const maxSortedDepth = 16

// appendCanonical appends a JSON value whatever its spacing, its escapes and the order of its members.
func appendCanonical(dst []byte, value gjson.Result, depth int) []byte {
	switch {
	case value.Type == gjson.String:
		return appendSized(append(dst, '"'), value.Str)
	case value.Type != gjson.JSON, depth == maxSortedDepth:
		return append(append(dst, value.Raw...), ',')
	case value.IsArray():
		dst = append(dst, '[')
		value.ForEach(func(_, element gjson.Result) bool {
			dst = appendCanonical(dst, element, depth+1)
			return true
		})
		return append(dst, ']')
	}
	type member struct{ name, raw string }
	members := make([]member, 0, 16)
	value.ForEachRaw(func(name, raw string) bool {
		if depth > 0 || !isCredentialField(name) {
			members = append(members, member{name, raw})
		}
		return true
	})
	slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	dst = append(dst, '{')
	for _, m := range members {
		dst = appendCanonical(appendSized(dst, m.name), gjson.Parse(m.raw), depth+1)
	}
	return append(dst, '}')
}

// appendSized puts text's length before it, so that two lists of texts never read alike.
func appendSized(dst []byte, text string) []byte {
	return append(append(strconv.AppendInt(dst, int64(len(text)), 10), ':'), text...)
}
