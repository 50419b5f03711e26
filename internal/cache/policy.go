package cache

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heed/heed/internal/secret"
)

// directives are those of a Cache-Control header, in lower case.
type directives map[string]string

// listItem runs to the next comma outside a quoted string. A quote that is never closed counts as any other character.
var listItem = regexp.MustCompile(`(?:"(?:[^"\\]|\\.)*"|[^,])+`)

func parseDirectives(header http.Header) directives {
	lines := header.Values("Cache-Control")
	if lines == nil {
		lines = header.Values("Pragma")
	}
	d := directives{}
	for _, part := range listItem.FindAllString(strings.ToLower(strings.Join(lines, ",")), -1) {
		name, value, _ := strings.Cut(part, "=")
		if name = strings.TrimSpace(name); !d.has(name) { // the first counts (RFC 9111 §4.2.1)
			d[name] = strings.Trim(value, `" `)
		}
	}
	return d
}

func (d directives) has(name string) bool {
	_, ok := d[name]
	return ok
}

// seconds reads a count of seconds. It saturates (RFC 9111 §1.2.2), and gives zero for anything else.
func seconds(text string) time.Duration {
	n, _ := strconv.ParseUint(text, 10, 31)
	return time.Duration(n) * time.Second
}

// lifetime is how long a reply stays fresh. Only the server's own word counts: nothing is guessed.
func lifetime(header http.Header) time.Duration {
	d := parseDirectives(header)
	switch {
	case d.has("no-cache"):
		return 0
	case d.has("max-age"):
		return seconds(d["max-age"])
	}
	expires, err := http.ParseTime(header.Get("Expires"))
	if err != nil {
		return 0
	}
	date, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		return 0
	}
	return max(expires.Sub(date), 0)
}

// storableStatuses are kept if the server gives them a lifetime. No refusal or passing failure is among them.
var storableStatuses = []int{200, 203, 204, 300, 301, 302, 307, 308, 404, 410}

// isStorable reports whether the reply to req may be kept, and could be of use later.
func (r record) isStorable(req *http.Request) bool {
	if parseDirectives(r.header).has("no-store") || strings.Contains(strings.Join(r.header.Values("Vary"), ","), "*") {
		return false
	}
	validates := r.status == http.StatusOK && (r.header.Get("ETag") != "" || r.header.Get("Last-Modified") != "")
	useful := validates || slices.Contains(storableStatuses, r.status) && lifetime(r.header) > 0
	return useful && !echoesCredential(req, r.header)
}

// isStream reports a body that is not to be read ahead: it may never end, or it has trailers.
func isStream(resp *http.Response) bool {
	contentType := strings.ToLower(resp.Header.Get("Content-Type"))
	return strings.Contains(contentType, "event-stream") || strings.Contains(contentType, "x-mixed-replace") || len(resp.Trailer) > 0
}

// A record is all that is stored of a reply, apart from its body.
type record struct {
	status int
	header http.Header
	born   time.Time // by our clock, when its age was zero
}

// newRecord works out a reply's age as in RFC 9111 §4.2.3, and leaves out the headers that must not be replayed.
func newRecord(status int, header http.Header, sent, received time.Time) record {
	first, _, _ := strings.Cut(header.Get("Age"), ",")
	rec := record{status, http.Header{}, sent.Add(-seconds(strings.TrimSpace(first)))}
	for name, lines := range header {
		if isLasting(name) {
			rec.header[name] = slices.Clone(lines)
		}
	}
	for name := range strings.SplitSeq(strings.Join(header.Values("Connection"), ","), ",") {
		rec.header.Del(strings.TrimSpace(name))
	}
	if date, err := http.ParseTime(header.Get("Date")); err != nil {
		rec.header.Set("Date", received.UTC().Format(http.TimeFormat))
	} else if date.Before(rec.born) {
		rec.born = date
	}
	return rec
}

var (
	passingHeaders = []string{"age", "connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "authentication-info"}
	passingWords   = []string{"proxy-", "ratelimit", "rate-limit", "call-limit", "retry", "request-charge"}
)

// isLasting is false for secrets, and for headers about one connection or about the quota at one moment.
func isLasting(name string) bool {
	lower := strings.ToLower(name)
	return !secret.IsHeader(name) && !slices.Contains(passingHeaders, lower) &&
		!slices.ContainsFunc(passingWords, func(word string) bool { return strings.Contains(lower, word) })
}

func withoutCookies(header http.Header) http.Header {
	header = header.Clone()
	header.Del("Set-Cookie")
	return header
}

// isFresh reports whether the record may answer a request with these directives, unchecked.
func (r record) isFresh(asked directives, now time.Time) bool {
	age := now.Sub(r.born)
	if age < 0 || asked.has("no-cache") || asked.has("max-age") && age >= seconds(asked["max-age"]) {
		return false
	}
	return age < lifetime(r.header)-seconds(asked["min-fresh"])
}

// headerAt returns the header of a reply served from the record.
func (r record) headerAt(now time.Time) http.Header {
	header := r.header.Clone()
	header.Set("Age", strconv.Itoa(int(now.Sub(r.born).Seconds())))
	return header
}

// confirmedBy reports whether a 304 with this header is about the stored reply (RFC 9111 §4.3.4).
func (r record) confirmedBy(header http.Header) bool {
	opaque := func(h http.Header) string { return strings.TrimPrefix(h.Get("ETag"), "W/") }
	return opaque(header) == "" || opaque(r.header) == "" || opaque(header) == opaque(r.header)
}

// updated lays a 304's header over the stored one. What describes the stored bytes stays (RFC 9111 §3.2).
func updated(stored, news http.Header) http.Header {
	header := stored.Clone()
	header.Del("Date") // without a new one, the old one would make the reply look its old age
	for name, lines := range news {
		if !slices.Contains([]string{"Content-Length", "Content-Encoding", "Content-Range", "Content-Type"}, name) {
			header[name] = lines
		}
	}
	return header
}

// saysMoreThan reports whether a confirmed reply is worth writing out again. One
// that is checked on every use is not, if all that changed is what each check brings anew.
func (r record) saysMoreThan(old record) bool {
	for name, lines := range r.header {
		perReply := name == "Date" || strings.HasSuffix(name, "-Id")
		if !perReply && !slices.Equal(lines, old.header[name]) {
			return true
		}
	}
	return lifetime(r.header) > 0
}
