package verdict

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// A field is a header that may bear on the verdict.
type field struct {
	name  string // as received
	lower string
	value string // trimmed, with repeated lines joined by commas
}

// fields are in order of name, so that a verdict does not depend on map order.
type fields []field

// signalFields picks out the headers that may bear on the verdict. It
// allocates nothing when there are none.
func signalFields(header http.Header) fields {
	var fs fields
	for name, lines := range header {
		if !isSignal(name) {
			continue
		}
		if fs == nil {
			fs = make(fields, 0, 8)
		}
		fs = append(fs, field{name, strings.ToLower(name), strings.Trim(strings.Join(lines, ","), " \t,")})
	}
	if len(fs) > 1 {
		slices.SortFunc(fs, func(a, b field) int {
			return cmp.Or(strings.Compare(a.lower, b.lower), strings.Compare(a.name, b.name))
		})
	}
	return fs
}

func isSignal(name string) bool {
	switch name {
	case "Content-Type", "Content-Length", "Date", "Server", "Cache-Control", "Connection", "Etag", "Vary":
		return false
	}
	for i := range len(name) {
		var word string
		switch name[i] | 0x20 { // lower case
		case 'l':
			word = "limit"
		case 'r':
			word = "retry"
		case 'p':
			word = "proxy-status"
		case 'q':
			word = "quota"
		case 'c':
			word = "charge"
		case 'e':
			word = "errortype"
		default:
			continue
		}
		if end := i + len(word); end <= len(name) && strings.EqualFold(name[i:end], word) {
			return true
		}
	}
	return false
}

// get returns the value of the field with the given lower-case name, or "".
func (fs fields) get(name string) string {
	for _, f := range fs {
		if f.lower == name {
			return f.value
		}
	}
	return ""
}

// shouldRetry reports whether a header such as X-Should-Retry gives this answer.
func (fs fields) shouldRetry(answer string) bool {
	// A heed sidecar says "false" to keep SDKs from retrying on top of it. That
	// is the origin's own word only where the sidecar marks it "rejected".
	for _, hop := range parseMembers(fs.get("proxy-status")) {
		if answer == "false" && hop.value == sidecar && !slices.Contains(hop.params, "rejected") {
			return false
		}
	}
	return slices.ContainsFunc(fs, func(f field) bool {
		return strings.HasSuffix(f.lower, "-should-retry") && strings.EqualFold(f.value, answer)
	})
}

// headerValue is like [http.Header.Get], but also finds a name that is not in
// canonical form. A leading * stands for any start.
func headerValue(header http.Header, canonical string) string {
	lines := header[canonical]
	if lines == nil {
		end, anyStart := strings.CutPrefix(canonical, "*")
		for name := range header {
			if start := len(name) - len(end); (start == 0 || start > 0 && anyStart) && strings.EqualFold(name[start:], end) {
				lines = header[name]
			}
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return strings.TrimSpace(lines[0])
}

// sidecar is the name that "heed proxy" gives itself in Proxy-Status.
const sidecar = "heed"

// readProxyStatus reads a Proxy-Status list (RFC 9209).
func readProxyStatus(list string) Proxy {
	var p Proxy
	for _, hop := range parseMembers(list) {
		p.Heed = p.Heed || hop.value == sidecar
		failure := hop.param("error")
		if failure != "" && !p.Made {
			// The hop nearest the origin knows best how far the request got.
			p.Made, p.Unsent = true, slices.Contains(failuresBeforeSending, failure)
		}
	}
	return p
}

// failuresBeforeSending are the RFC 9209 errors that leave a request unforwarded.
var failuresBeforeSending = []string{
	"http_request_error", "http_request_denied", "connection_limit_reached",
	"dns_error", "dns_timeout", "connection_refused", "connection_timeout",
	"destination_not_found", "destination_unavailable", "destination_ip_prohibited", "destination_ip_unroutable",
	"tls_certificate_error",
}
