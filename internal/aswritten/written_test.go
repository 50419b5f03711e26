package aswritten

import (
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestEscapesInAPathAreKept(t *testing.T) {
	from, _ := ParseURL("https://a.test/d%2Fя/x")
	for text, want := range map[string]string{
		"/a%2Fb":         "/a%2Fb",
		"/a%2fя":         "/a%2f%D1%8F",
		"/a%2Fb|c d^{e}": "/a%2Fb%7Cc%20d%5E%7Be%7D",
		"/a%3Bb;c(я)[1]": "/a%3Bb;c(%D1%8F)[1]",
		"/a%252F|":       "/a%252F%7C",
		"y%2F|?q=a b":    "/d%2F%D1%8F/y%2F%7C?q=a%20b",
		"?page=2":        "/d%2F%D1%8F/x?page=2",
	} {
		if u, err := Resolve(from, text); err != nil || u.RequestURI() != want {
			t.Errorf("%s gave %v, %v; want %s", text, u, err, want)
		}
	}
	for c := range 256 {
		if u, err := ParseURL("/a%2F" + string([]byte{byte(c)}) + "20"); err == nil && !strings.HasPrefix(u.EscapedPath(), "/a%2F") {
			t.Errorf("beside byte %#x the path became %s", c, u.EscapedPath())
		}
	}
}

func TestHeadersAreSpelledAsWritten(t *testing.T) {
	var got http.Header
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got = r.Header }))
	defer server.Close()
	var wrote []string
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteHeaderField: func(name string, _ []string) { wrote = append(wrote, name) }})
	ctx = WithNames(WithNames(ctx, "soapaction", "x-one", "absent"), "SOAPAction", "X-One", "user-agent", "accept-encoding")
	u, _ := url.Parse(server.URL)
	req := (&http.Request{URL: u, Header: http.Header{"Soapaction": {"a"}, "X-One": {"1"}, "User-Agent": {"me"}, "Accept-Encoding": {"br"}}}).WithContext(ctx)
	resp, err := RoundTrip(server.Client().Transport, req)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	for _, name := range []string{"SOAPAction", "X-One", "user-agent", "Accept-Encoding"} {
		if !slices.Contains(wrote, name) || len(got.Values(name)) != 1 {
			t.Errorf("%s: wrote %q, and %v arrived", name, wrote, got)
		}
	}
	if resp.Request.Header.Get("Soapaction") != "a" {
		t.Errorf("the reply's request has %v", resp.Request.Header)
	}
}
