package secret

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Bounds on what Headers returns.
const (
	maxHeaders     = 32
	maxHeaderName  = 64
	maxValues      = 4
	maxValueLength = 256
)

var (
	requestID = regexp.MustCompile(`(^|-)(request|req|correlation|trace|transaction)-?id$|^(cf-ray|traceparent|x-amz-id-2|x-amz-cf-id)$`)
	// A limit header names a figure. Others of the family (X-RateLimit-Key, -User, -Bucket) may name the caller.
	limitHeader = regexp.MustCompile(`retry-(after|in)(-ms)?$|^x-should-retry$|call-limit$|` +
		`(rate-?limit|quota)(-.*(limit|remaining|reset|used|usage|policy|resource|after|window|period|interval|scope|global|cost).*)?$`)
	partitionKey = regexp.MustCompile(`(?i);\s*pk=("[^"]*"|[^;,]*)`)
	// No figure, date or policy name needs so long a word; a key echoed in one does.
	longWord = regexp.MustCompile(`[\w+/-]*[A-Za-z0-9]{20,}[\w+/-]*`)
)

// Headers returns the response headers that are safe to keep and that explain
// a refusal: request ids, Retry-After, limit headers, Date and Proxy-Status.
// Their number and size are bounded. It returns nil if there are none.
func Headers(header http.Header) http.Header {
	var kept http.Header
	for _, name := range slices.Sorted(maps.Keys(header)) {
		clean := cleanerFor(strings.ToLower(name))
		if clean == nil || len(kept) == maxHeaders {
			continue
		}
		if kept == nil {
			kept = http.Header{}
		}
		values := header[name]
		for _, value := range values[:min(len(values), maxValues)] {
			kept.Add(name, printable(clean(value)))
		}
	}
	return kept
}

// cleanerFor returns what makes a header's value safe, or nil if it is not to be kept.
func cleanerFor(name string) func(string) string {
	switch {
	case len(name) > maxHeaderName, IsHeader(name):
		return nil
	case name == "date", requestID.MatchString(name):
		return Text
	case name == "proxy-status", limitHeader.MatchString(name):
		return func(value string) string {
			return longWord.ReplaceAllString(Text(partitionKey.ReplaceAllString(value, "")), "*")
		}
	}
	return nil
}

// printable shortens a value and replaces what a terminal would act on.
func printable(value string) string {
	return strings.Clone(strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, value[:min(len(value), maxValueLength)]))
}
