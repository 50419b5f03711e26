package proxy

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"
)

func echoTarget(w http.ResponseWriter, r *http.Request, _ int64) { fmt.Fprint(w, r.RequestURI) }

// raw sends a request line as it is written.
func (s *sidecar) raw(t *testing.T, line string) reply {
	t.Helper()
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: %s\r\n\r\n", line, s.addr)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return reply{resp, string(text), err}
}

func TestStaysUnderItsUpstream(t *testing.T) {
	t.Parallel()
	up, other := newAPI(t, echoTarget), newAPI(t, echoTarget)
	elsewhere := other.Listener.Addr().String()
	s := startFor(t, up.URL+"/v1/")

	for _, line := range []string{
		"GET " + other.URL + "/x", "CONNECT " + elsewhere, "GET *",
		"GET /../x", "GET /a/../../x", "GET /..", "GET /%2e%2E/x", "GET /..%2fx", "GET /..%5cx", "GET /..;/x", "GET /%252e%252e%252fx",
	} {
		r := s.raw(t, line)
		r.want(t, http.StatusBadRequest, "denied")
		r.wantProxy(t, notSent)
	}
	up.wantHits(t, 0)

	for _, target := range []string{"/", "//" + elsewhere + "/x", "/@" + elsewhere, "/a%2Fb/c..d/...", "/a?b=1;c=%zz&a=..", "/a?"} {
		if r := s.raw(t, "GET "+target); r.text != "/v1"+target {
			t.Errorf("%s reached the upstream as %q", target, r.text)
		}
	}
	other.wantHits(t, 0)
}

func TestNamedUpstreams(t *testing.T) {
	t.Parallel()
	shop, mail := newAPI(t, echoTarget), newAPI(t, echoTarget)
	s := start(t, "", Config{Upstreams: []Upstream{upstream(t, "shop", shop.URL+"/v2?key=k"), upstream(t, "mail", mail.URL)}})
	s.get(t, "/shop/orders?page=2").want(t, http.StatusOK, "/v2/orders?key=k&page=2")
	s.get(t, "/mail").want(t, http.StatusOK, "/")
	s.get(t, "/shopping").want(t, http.StatusNotFound, "/mail, /shop")
	shop.wantHits(t, 1)
	mail.wantHits(t, 1)
}

func TestBrowsersAreRefused(t *testing.T) {
	t.Parallel()
	up := newAPI(t, answerOK)
	s := startFor(t, up.URL)
	for _, header := range [][]string{
		{"Host", "rebound.example"}, {"Host", "localhost.rebound.example"}, {"Host", "127.0.0.1.rebound.example:80"},
		{"Origin", "https://site.example"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"},
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"},
	} {
		s.get(t, "/", header...).want(t, http.StatusForbidden, "denied")
	}
	up.wantHits(t, 0)
	for _, header := range [][]string{{"Host", "LocalHost:1"}, {"Host", "[::1]:1"}, {"Origin", s.url}, {"Sec-Fetch-Site", "none"}} {
		s.get(t, "/", header...).want(t, http.StatusOK, "ok")
	}
}

func TestToken(t *testing.T) {
	t.Parallel()
	up := newAPI(t, answerOK)
	s := start(t, up.URL, Config{Token: "sesame", Metrics: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "figures") })})
	s.get(t, "/").want(t, http.StatusUnauthorized, headerToken)
	s.get(t, "/", headerToken, "sesam").want(t, http.StatusUnauthorized, headerToken)
	s.get(t, "/", "Authorization", "Bearer sesam").want(t, http.StatusUnauthorized, headerToken)
	s.get(t, MetricsPath).want(t, http.StatusUnauthorized, headerToken)
	s.get(t, MetricsPath, "Authorization", "Bearer sesame").want(t, http.StatusOK, "figures")
	s.get(t, HealthPath, "Host", "pod.example").want(t, http.StatusOK, "ok")
	up.wantHits(t, 0)
	s.get(t, "/", headerToken, "sesame", "Host", "service.example").want(t, http.StatusOK, "ok")
}

func TestWillNotListenBeyondLoopbackWithoutAToken(t *testing.T) {
	for _, addr := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		if _, err := new(Server).Listen(t.Context(), addr); !errors.Is(err, ErrNeedsToken) {
			t.Errorf("Listen(%q) = %v", addr, err)
		}
	}
}

func TestUpstreamSeesOnlyTheCallersOwnHeaders(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		fmt.Fprintln(w, r.Host)
		_ = r.Header.Write(w)
	})
	s := start(t, up.URL, Config{Token: "sesame"})
	r := s.get(t, "/", headerToken, "sesame", "Heed-Max-Wait", "5", "Heed-Cost", "2", "Heed-Scope", "team", "Heed-Job", "nightly", "Heed-Repeatable", "true",
		"Authorization", "Bearer mine", "User-Agent", "", "Accept-Encoding", "br, gzip",
		"Connection", "Upgrade, HTTP2-Settings", "Upgrade", "h2c", "HTTP2-Settings", "AAMAAABk")
	if want := up.Listener.Addr().String() + "\nAccept-Encoding: gzip\r\nAuthorization: Bearer mine\r\nVia: 1.1 heed\r\n"; r.text != want {
		t.Errorf("the upstream saw %q, want %q", r.text, want)
	}
}

func TestPriorityIsAWordOrANumber(t *testing.T) {
	for value, want := range map[string]int{"high": 1, "Normal": 0, "low": -1, "1": 1, "-1": -1} {
		if call, err := readControls(http.Header{"Heed-Priority": {value}}); err != nil || call.Priority != want {
			t.Errorf("%s gives %d, %v", value, call.Priority, err)
		}
	}
}

func TestBadControlsAreRefused(t *testing.T) {
	t.Parallel()
	up := newAPI(t, answerOK)
	s := startFor(t, up.URL)
	for _, header := range [][]string{
		{"Heed-Max-Wait", "soon"}, {"Heed-Max-Wait", "-1s"}, {"Heed-Max-Wait", ""}, {"Heed-Cost", "NaN"}, {"Heed-Cost", "0"}, {"Heed-Cost", "Inf"},
		{"Heed-Scope", strings.Repeat("x", 201)}, {"Heed-Repeatable", "maybe"}, {"Heed-Priority", "urgent"}, {"Heed-Maxwait", "1"}, {"X-Heed-Token", "sesame"},
		{"Heed-Cost", "1", "Heed-Cost", "2"},
	} {
		s.get(t, "/", header...).want(t, http.StatusBadRequest, header[0])
	}
	up.wantHits(t, 0)
}

func TestLinksLeadBack(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		w.Header().Set("Location", r.Header.Get("To"))
		w.Header().Set("Link", "<"+r.Header.Get("To")+`>; rel="next"`)
		w.WriteHeader(http.StatusFound)
	})
	s := start(t, "", Config{Upstreams: []Upstream{upstream(t, "shop", up.URL+"/v2?key=secret")}})
	for to, want := range map[string]string{
		up.URL + "/v2/a%2Fb?key=secret&page=2#top": s.url + "/shop/a%2Fb?page=2#top",
		"/v2/orders/1":              s.url + "/shop/orders/1",
		"2":                         s.url + "/shop/orders/2",
		"/v2":                       s.url + "/shop",
		"/v22":                      up.URL + "/v22",
		"https://cdn.example/v2/a?": "https://cdn.example/v2/a?",
	} {
		r := s.get(t, "/shop/orders/", "To", to)
		r.wantHeader(t, "Location", want)
		r.wantHeader(t, "Link", "<"+want+`>; rel="next"`)
	}
}

func FuzzRoute(f *testing.F) {
	for _, seed := range []string{"/a/b", "/a/../..", "//host/x", "/a/%2e%2e/%2e%2e", "/a?x=1", "/a%2F..%2F..", "/%61/x"} {
		f.Add(seed)
	}
	base := &url.URL{Scheme: "https", Host: "api.example", Path: "/v1"}
	s, _ := New(Config{Upstreams: []Upstream{{Name: "a", URL: base}, {URL: base}}})
	f.Fuzz(func(t *testing.T, target string) {
		from, err := url.ParseRequestURI(target)
		if err != nil || target[0] != '/' {
			return
		}
		_, to, p := s.route(from)
		if p != nil {
			return
		}
		sent, err := url.ParseRequestURI(to.RequestURI())
		if err != nil || to.Host != base.Host || !strings.HasPrefix(path.Clean(sent.Path)+"/", "/v1/") {
			t.Errorf("%q is sent to %q (%v)", target, to, err)
		}
	})
}

func FuzzControls(f *testing.F) {
	for _, seed := range []string{"0", "2.5", "5m", "1e400", "true", "9999999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		for _, name := range []string{"Heed-Max-Wait", "Heed-Cost"} {
			now := time.Now()
			call, err := readControls(http.Header{name: {value}})
			if err == nil && (call.MaxWait == 0 && !(call.Cost > 0) || call.MaxWait > 0 && !call.Deadline.After(now)) {
				t.Errorf("%s: %q gives %+v", name, value, call)
			}
		}
	})
}
