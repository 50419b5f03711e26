package proxy

import (
	"bufio"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"testing"
)

const longToken = "0123456789abcdef-token"

func TestTokenAsAnAPIKey(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		r.Header.Del("User-Agent")
		r.Header.Del("Accept-Encoding")
		fmt.Fprint(w, r.RequestURI, " ", r.Header)
	})
	s := start(t, up.URL, Config{Token: longToken})
	basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
	for _, header := range [][]string{
		{"Authorization", "Bearer " + longToken}, {"Authorization", "token " + longToken}, {"Authorization", longToken},
		{"Authorization", `Token token="` + longToken + `"`}, {"Authorization", basic(longToken + ":")}, {"Authorization", basic("api:" + longToken)},
		{"x-api-key", longToken}, {"X-Goog-Api-Key", longToken}, {"X-Anything", longToken}, {headerToken, longToken, "Api-Key", longToken},
	} {
		s.get(t, "/a?b=1", header...).want(t, http.StatusOK, "/a?b=1 map[Via:[1.1 heed]]")
	}
	s.get(t, "/a?b=1&key="+longToken+"&c=%7e").want(t, http.StatusOK, "/a?b=1&c=%7e map[Via:[1.1 heed]]")
	s.get(t, "/a?key="+longToken[1:], "Authorization", "Bearer "+longToken+"x").want(t, http.StatusUnauthorized, "API key")
}

func TestWhatCountsAsAHeldCredential(t *testing.T) {
	for _, c := range []struct {
		query, name, value string
		want               bool
	}{
		{"", "Authorization", "x", true}, {"", "X-Shop", "a1b2c3d4e5f6", true}, {"appid=7", "Accept", "*/*", true}, {"code=0123456789abcdef", "A", "", true},
		{"api-version=2024-02-01", "Anthropic-Version", "2023-06-01", false}, {"", "Openai-Organization", "org-0123456789abcdef", false},
		{"format=json", "User-Agent", "nightly/1.2", false},
	} {
		if got := HoldsCredential(request(t.Context(), http.MethodGet, "https://a.test/v1?"+c.query, nil, c.name, c.value)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAHeldCredentialIsNotEchoed(t *testing.T) {
	t.Parallel()
	more := make(chan struct{})
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		_, password, _ := r.BasicAuth()
		echo := r.URL.Query().Get("key") + " " + password + " " + r.Header.Get("X-Api-Key")
		w.Header().Set("X-Request-Id", echo)
		w.Header().Set("Location", "https://elsewhere.test/?"+r.URL.RawQuery)
		w.Header().Set("Content-Type", "text/plain")
		var body io.Writer = w
		switch r.URL.Path {
		case "/error":
			w.WriteHeader(http.StatusInternalServerError)
		case "/packed":
			w.Header().Set("Content-Encoding", "gzip")
			packer := gzip.NewWriter(w)
			defer packer.Close()
			body = packer
		case "/stream":
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: 1\n\n")
			w.(http.Flusher).Flush()
			<-more
		}
		fmt.Fprint(body, echo)
	})
	held := upstream(t, "", strings.Replace(up.URL, "//", "//me:SECRET-password@", 1)+"?key=SECRET-query")
	held.Holds = true
	s := start(t, "", Config{Token: longToken, Upstreams: []Upstream{held}})
	const want = "[redacted] [redacted] the-callers-own"
	for _, path := range []string{"/", "/error", "/packed"} {
		r := do(request(t.Context(), http.MethodPost, s.url+path, nil, headerToken, longToken, "X-Api-Key", "the-callers-own", "Accept-Encoding", "gzip"))
		if r.err != nil || r.text != want || r.Header.Get("X-Request-Id") != want || strings.Contains(fmt.Sprint(r.Header), "SECRET") {
			t.Errorf("%s: got %v, %q, %v", path, r.Header, r.text, r.err)
		}
	}
	defer close(more)
	resp, err := plain.RoundTrip(request(t.Context(), http.MethodGet, s.url+"/stream", nil, headerToken, longToken))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if _, err := io.ReadFull(resp.Body, make([]byte, len("data: 1\n\n"))); err != nil { // while the rest is still to come
		t.Error(err)
	}
}

// A nameSpy notes the header names that go to the upstream.
type nameSpy struct {
	mu    sync.Mutex
	names []string
}

func (s *nameSpy) RoundTrip(req *http.Request) (*http.Response, error) {
	return plain.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{WroteHeaderField: func(name string, _ []string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.names = append(s.names, name)
	}})))
}

func TestPathsAndNamesGoAsWritten(t *testing.T) {
	t.Parallel()
	up, spy := newAPI(t, echoTarget), new(nameSpy)
	s := start(t, up.URL, Config{Transport: newTransport(t, spy)})
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for _, name := range []string{"SOAPAction", "soapaction", "Soapaction"} {
		fmt.Fprintf(conn, "POST /a%%2Fb|я HTTP/1.1\r\nhost: %s\r\n%s: x\r\ncontent-length: 15\r\n\r\n\r\nSOAPACTION: y", s.addr, name)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		target, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		spy.mu.Lock()
		if string(target) != "/a%2Fb%7C%D1%8F" || !slices.Contains(spy.names, name) {
			t.Errorf("%s: sent %s with %q", name, target, spy.names)
		}
		spy.names = nil
		spy.mu.Unlock()
	}
}
