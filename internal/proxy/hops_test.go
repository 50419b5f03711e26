package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestAFailedWriteIsPassedOnLikeAnyReply(t *testing.T) {
	t.Parallel()
	up := newAPI(t, failWith(500, "oops", "Connection", "X-Hop", "X-Hop", "1", "Keep-Alive", "timeout=5", "Location", "/v2/jobs/1", "Via", "1.0 edge"))
	s := startFor(t, up.URL+"/v2")
	r := s.post(t)
	r.want(t, 500, "oops")
	for name, want := range map[string]string{
		"X-Hop": "", "Keep-Alive": "", "Location": s.url + "/jobs/1", "Via": "1.0 edge, 1.1 heed", headerOutcome: outcomeUnknown,
	} {
		r.wantHeader(t, name, want)
	}
}

func TestViaAndMaxForwards(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		fmt.Fprintf(w, "%q %q", r.Header["Via"], r.Header.Get("Max-Forwards"))
	})
	s := startFor(t, up.URL)
	send := func(method, forwards string) reply {
		return do(request(t.Context(), method, s.url+"/a?key=SECRET", nil, "Max-Forwards", forwards, "Via", "1.0 first", "Authorization", "Bearer SECRET"))
	}
	send("OPTIONS", "0").want(t, 200, "")
	trace := send("TRACE", "0")
	if trace.want(t, 200, "TRACE /a HTTP/1.1\r\n"); strings.Contains(trace.text, "SECRET") || !strings.Contains(trace.text, "Via: 1.0 first") {
		t.Errorf("the trace is %q", trace.text)
	}
	up.wantHits(t, 0)
	send("OPTIONS", "1").want(t, 200, `["1.0 first" "1.1 heed"] "0"`)
	send("TRACE", "5").want(t, 200, `"4"`)
	send("GET", "0").want(t, 200, `"0"`)
}

func TestATraceShowsNoHeldCredential(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		w.Header().Set("Content-Type", "message/http")
		fmt.Fprint(w, r.RequestURI)
	})
	held := upstream(t, "", up.URL+"?api_key=SECRET-SECRET")
	held.Holds = true
	s := start(t, "", Config{Upstreams: []Upstream{held}, Token: "sesame"})
	do(request(t.Context(), "TRACE", s.url, nil, headerToken, "sesame")).want(t, 200, "api_key=[redacted]")
}
