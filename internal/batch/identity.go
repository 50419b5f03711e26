package batch

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/jsonpath"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/job"
)

// An omitter says which values a description of a row leaves out.
type omitter func(place secret.Place, name, value string) bool

func isCertain(place secret.Place, name, value string) bool {
	return place != secret.Segment && secret.KindOf(place, name, value) == secret.Certain
}

// identify gives an item what its job knows it by, in slices of buf, and returns what is left of that.
func (b *Batch) identify(item *job.Item, r *row, buf []byte) []byte {
	describe := func(r *row, omit omitter) []byte {
		text := r.appendContent(buf, omit)
		buf = text[len(text):]
		return text
	}
	token := secret.FindToken(r.url.Path)
	kindOf := func(place secret.Place, name, value string) secret.Kind {
		if place == secret.Segment || place == secret.Query {
			value = secret.Unescape(value)
		}
		if place == secret.Segment && token != "" && strings.Contains(value, token) {
			return secret.Token
		}
		return secret.KindOf(place, name, value)
	}
	inDoubt := false
	item.Content = describe(r, func(place secret.Place, name, value string) bool {
		kind := kindOf(place, name, value)
		inDoubt = inDoubt || kind.InDoubt()
		return kind == secret.Certain
	})
	if parsed := r.withParsedBody(); inDoubt || parsed != r {
		item.Outline = describe(parsed, func(place secret.Place, name, value string) bool {
			kind := kindOf(place, name, value)
			// A body that is given as text is content whole, with whatever credential it holds.
			if kind.InDoubt() || kind == secret.Certain && place == secret.Field && parsed != r {
				item.Doubts = append(item.Doubts, name+"="+value)
			}
			return kind != secret.Data
		})
	}
	item.Order = r.order(isCertain)
	if was := b.former(item.Data, r); inDoubt || was != r {
		item.FormerContent, item.FormerOrder = describe(was, wasCredential), r.order(wasCredential)
	}
	return buf
}

// withParsedBody returns r, or a copy with a bodyType if its body is JSON or a form that was given as text.
func (r *row) withParsedBody() *row {
	if r.bodyType != "" || r.body == "" {
		return r
	}
	parsed := *r
	switch {
	case strings.HasPrefix(strings.TrimSpace(r.body), "{") && isJSON([]byte(r.body)):
		parsed.bodyType = jsonType
	case strings.Contains(r.body, "="):
		parsed.bodyType = formType
	default:
		return r
	}
	return &parsed
}

// appendContent appends what the row asks for, in a form that stays the same
// when the file is written again by another tool. Ledgers keep a hash of it, so
// a change here, or to what [secret.KindOf] calls certain, changes their format.
func (r *row) appendContent(dst []byte, omit omitter) []byte {
	dst = append(append(dst, r.method...), ' ')
	dst = appendResource(dst, r.url, omit)
	if len(r.header) > 0 {
		for _, name := range slices.Sorted(maps.Keys(r.header)) {
			for _, value := range r.header[name] {
				if !omit(secret.Header, name, value) {
					dst = appendSized(appendSized(append(dst, '\n'), name), value)
				}
			}
		}
	}
	dst = append(dst, "\n\n"...)
	switch r.bodyType {
	case jsonType:
		return appendCanonical(dst, gjson.Parse(r.body), 0, omit)
	case formType:
		return appendFields(dst, r.body, secret.Field, omit)
	default:
		return append(dst, r.body...)
	}
}

// appendResource appends u without its user info.
func appendResource(dst []byte, u *url.URL, omit omitter) []byte {
	dst = append(dst, secret.Origin(u)...)
	path := u.EscapedPath()
	for before := ""; path != ""; {
		segment, rest, more := strings.Cut(path, "/")
		if !omit(secret.Segment, before, segment) {
			dst = append(dst, segment...)
		}
		if before, path = segment, rest; more {
			dst = append(dst, '/')
		}
	}
	return appendFields(append(dst, '?'), u.RawQuery, secret.Query, omit)
}

// appendFields appends the fields of a query or a form, sorted by name.
func appendFields(dst []byte, encoded string, place secret.Place, omit omitter) []byte {
	if encoded == "" {
		return dst
	}
	fields := strings.Split(encoded, "&")
	nameOf := func(field string) string { name, _, _ := strings.Cut(field, "="); return name }
	slices.SortStableFunc(fields, func(a, b string) int { return strings.Compare(nameOf(a), nameOf(b)) })
	for _, field := range fields {
		if name, value, _ := strings.Cut(field, "="); !omit(place, name, value) {
			dst = append(append(dst, field...), '&')
		}
	}
	return dst
}

// maxSortedDepth bounds the work on deeply nested JSON, since each level reads what is inside it again.
const maxSortedDepth = 16

// appendCanonical appends a JSON value whatever its spacing, its escapes and the order of its members.
func appendCanonical(dst []byte, value gjson.Result, depth int, omit omitter) []byte {
	switch {
	case value.Type == gjson.String:
		return appendSized(append(dst, '"'), value.Str)
	case value.Type != gjson.JSON, depth == maxSortedDepth:
		return append(append(dst, value.Raw...), ',')
	case value.IsArray():
		dst = append(dst, '[')
		value.ForEach(func(_, element gjson.Result) bool {
			dst = appendCanonical(dst, element, depth+1, omit)
			return true
		})
		return append(dst, ']')
	}
	place := secret.Field
	if depth > 0 {
		place = secret.Nested
	}
	type member struct{ name, raw string }
	members := make([]member, 0, 16)
	value.ForEachRaw(func(name, raw string) bool {
		if inner := gjson.Parse(raw); !isScalar(inner) && !isCertain(place, name, "") || !omit(place, name, jsonpath.Text(inner)) {
			members = append(members, member{name, raw})
		}
		return true
	})
	slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	dst = append(dst, '{')
	for _, m := range members {
		dst = appendCanonical(appendSized(dst, m.name), gjson.Parse(m.raw), depth+1, omit)
	}
	return append(dst, '}')
}

// appendSized puts text's length before it, so that two lists of texts never read alike.
func appendSized(dst []byte, text string) []byte {
	return append(append(strconv.AppendInt(dst, int64(len(text)), 10), ':'), text...)
}
