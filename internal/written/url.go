// Package written keeps the parts of a request that net/http would spell in its
// own way as their writer had them: the escapes in a path, and a header's capitals.
package written

import (
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"
)

// ParseURL is [url.Parse], with [KeepEscapes].
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err == nil {
		KeepEscapes(u)
	}
	return u, err
}

// IsHTTP reports whether u is an http or https URL with a host.
func IsHTTP(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

// KeepEscapes escapes what a parsed URL's path cannot carry, and leaves the
// rest as it was. Given one such character, net/url would decode the whole path
// and encode it afresh, which turns %2F into a slash and names another resource.
func KeepEscapes(u *url.URL) {
	u.RawPath = escape(u.RawPath, notInPath)
}

// Resolve returns the URL that a reference in a reply to from leads to.
func Resolve(from *url.URL, reference string) (*url.URL, error) {
	ref, err := ParseURL(reference)
	if err != nil {
		return nil, err
	}
	ref.RawQuery = Query(ref.RawQuery)
	return from.ResolveReference(ref), nil
}

// Query escapes spaces and non-ASCII text in a query as a browser does. net/url would send them as they are.
func Query(query string) string {
	return escape(query, func(c byte) bool { return c <= ' ' || c >= utf8.RuneSelf || c == '"' || c == '<' || c == '>' })
}

func notInPath(c byte) bool {
	return c <= ' ' || c > '~' || strings.IndexByte("\"#<>?\\^`{|}", c) >= 0
}

func escape(text string, unsafe func(byte) bool) string {
	var escaped []byte
	end := 0
	for i := range len(text) {
		if unsafe(text[i]) {
			escaped, end = fmt.Appendf(append(escaped, text[end:i]...), "%%%02X", text[i]), i+1
		}
	}
	if end == 0 {
		return text
	}
	return string(escaped) + text[end:]
}
