package proxy

import (
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/heed/heed/internal/secret"
)

// addVia notes that a message has passed through, having come by the given protocol (RFC 9110, section 7.6.3).
func addVia(header http.Header, proto string) {
	header.Add("Via", strings.Replace(strings.TrimPrefix(proto, "HTTP/"), "2.0", "2", 1)+" heed")
}

// forwardsLeft returns the Max-Forwards of a request that it counts for (RFC 9110, section 7.6.2).
func forwardsLeft(r *http.Request) (n uint64, limited bool) {
	n, err := strconv.ParseUint(r.Header.Get("Max-Forwards"), 10, 64)
	return n, err == nil && (r.Method == http.MethodOptions || r.Method == http.MethodTrace)
}

// answerAsLast answers an OPTIONS or a TRACE that may go no further.
func answerAsLast(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodTrace {
		w.Header().Set("Content-Type", "message/http")
		fmt.Fprintf(w, "TRACE %s %s\r\nHost: %s\r\n", r.URL.EscapedPath(), r.Proto, r.Host)
		maps.DeleteFunc(r.Header, func(name string, _ []string) bool { return secret.IsHeader(name) })
		_ = r.Header.Write(w) // fails only if the caller has gone
		fmt.Fprint(w, "\r\n")
	}
}
