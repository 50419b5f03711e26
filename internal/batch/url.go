package batch

import (
	"errors"
	"net/url"
	"strings"

	"github.com/heed/heed/internal/aswritten"
)

// ParseBaseURL reads the URL under which relative ones are put.
func ParseBaseURL(text string) (*url.URL, error) {
	if !hasScheme(text) {
		return nil, errors.New("it must begin with http:// or https://")
	}
	return readURL(url.Parse, text, nil) // New sees to its escapes, since [Batch.former] needs it without
}

// parseBareURL is parseURL for a line that might as well be something else,
// such as a table's header.
func parseBareURL(text string, base *url.URL) (*url.URL, error) {
	if !hasScheme(text) && (base == nil || !strings.HasPrefix(text, "/")) {
		return nil, errors.New("not a JSON object, a URL that begins with http:// or https://, or a /path to go with --base-url; " +
			"to make requests from a table's rows, give a template with --url")
	}
	return parseURL(text, base)
}

// parseURL reads an HTTP URL, or a path to put under base.
func parseURL(text string, base *url.URL) (*url.URL, error) {
	return readURL(aswritten.ParseURL, text, base)
}

func readURL(parse func(string) (*url.URL, error), text string, base *url.URL) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, errors.New("the URL is empty")
	}
	u, err := parse(text)
	if err == nil && u.Scheme == "" {
		if u.Host != "" || base == nil {
			return nil, errors.New("the URL does not begin with http:// or https://: write it in full, or give --base-url and a path")
		}
		u = under(base, u)
	}
	if err := aswritten.CheckHTTP(u, err); err != nil {
		return nil, err
	}
	u.RawQuery, u.Fragment, u.RawFragment = aswritten.Query(u.RawQuery), "", ""
	return u, nil
}

func hasScheme(text string) bool {
	scheme, _, ok := strings.Cut(text, "://")
	return ok && (strings.EqualFold(scheme, "https") || strings.EqualFold(scheme, "http"))
}

// under appends ref's path to base's, unless it begins with it already, and without their [aswritten.Overlap].
func under(base, ref *url.URL) *url.URL {
	prefix, path := strings.TrimSuffix(base.EscapedPath(), "/"), ref.EscapedPath()
	if path != "" && path[0] != '/' {
		path = "/" + path
	}
	if !strings.HasPrefix(path+"/", prefix+"/") {
		path = prefix + strings.TrimPrefix(path, aswritten.Overlap(prefix, path))
	}
	u := *base
	u.RawPath = path
	u.Path, _ = url.PathUnescape(path) // both parts came from EscapedPath
	if u.RawQuery != "" && ref.RawQuery != "" {
		u.RawQuery += "&"
	}
	u.RawQuery += ref.RawQuery
	return &u
}
