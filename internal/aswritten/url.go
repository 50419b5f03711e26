// Package aswritten keeps the parts of a request that net/http would spell in its
// own way as their writer had them: the escapes in a path, and a header's capitals.
package aswritten

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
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

// ParseHTTP is [ParseURL] with [CheckHTTP].
func ParseHTTP(text string) (*url.URL, error) {
	u, err := ParseURL(text)
	return u, CheckHTTP(u, err)
}

// CheckHTTP says what keeps the result of parsing from being an http or https URL.
// Its errors leave out the text, since that may hold a credential.
func CheckHTTP(u *url.URL, parseErr error) error {
	switch {
	case parseErr != nil:
		return errors.New("the URL cannot be read: look for a bad host or port, a control character, or a % that should be %25")
	case u.Scheme != "http" && u.Scheme != "https":
		return errors.New("the URL must begin with http:// or https://")
	case u.Hostname() == "":
		return errors.New("the URL has no host")
	}
	if _, err := strconv.ParseUint("0"+u.Port(), 10, 16); err != nil {
		return errors.New("the URL's port is above 65535")
	}
	return nil
}

// KeepEscapes escapes what a parsed URL's path cannot carry, and leaves the
// rest as it was. Given one such character, net/url would decode the whole path
// and encode it afresh, which turns %2F into a slash and names another resource.
func KeepEscapes(u *url.URL) {
	u.RawPath = escape(u.RawPath, notInPath)
}

// Resolve returns the HTTP URL that a reference in a reply to from leads to, with no user info or fragment.
func Resolve(from *url.URL, reference string) (*url.URL, error) {
	u, err := ParseURL(reference)
	if err == nil {
		u.RawQuery = Query(u.RawQuery)
		u = from.ResolveReference(u)
		u.User, u.Fragment, u.RawFragment = nil, "", ""
	}
	return u, CheckHTTP(u, err)
}

// Query escapes spaces and non-ASCII text in a query as a browser does. net/url would send them as they are.
func Query(query string) string {
	return escape(query, func(c byte) bool { return c <= ' ' || c >= utf8.RuneSelf || c == '"' || c == '<' || c == '>' })
}

// QueryValue escapes text for a query. A space becomes %20, since not every reader takes + for one.
func QueryValue(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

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

var versionSegment = regexp.MustCompile(`/v\d[\w.]*(/|$)`)

// Overlap returns the end of a base path that path begins with, if an API's version is in it. SDKs and
// batch files differ on whether /v1 belongs to the base or to the path, and nobody means /v1/v1.
func Overlap(base, path string) string {
	for i := range len(base) {
		if end := base[i:]; end[0] == '/' && strings.HasPrefix(path+"/", end+"/") && versionSegment.MatchString(end) {
			return end
		}
	}
	return ""
}
