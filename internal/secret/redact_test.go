package secret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestURL(t *testing.T) {
	for raw, want := range map[string]string{
		"HTTPS://u:MARK@API.Example.com:443/v1/users/42?key=MARK#MARK": "https://api.example.com/v1/users/*",
		"http://h:80":                           "http://h",
		"http://h:443/":                         "http://h:443/",
		"http://[::1]:8080/1.1/users.json":      "http://[::1]:8080/1.1/users.json",
		"https://h/bot1:MARK/sendMessage":       "https://h/*/sendMessage",
		"https://h/hooks/plainword/api.key":     "https://h/hooks/*/*",
		"https://h/v123456/api%2Fusers":         "https://h/*/*",
		"https://h" + strings.Repeat("/me", 99): "https://h" + strings.Repeat("/me", maxSegments-1) + "/*",
	} {
		if got := URL(request(t, raw).URL); got != want {
			t.Errorf("URL(%s) = %s, want %s", raw, got, want)
		}
	}
}

func TestErrorsOfARealClient(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusFound)
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\n\r\n", r.RequestURI) // an echo, not a reply
		conn.Close()
	}))
	defer server.Close()
	host := server.Listener.Addr().String()
	for _, raw := range []string{
		"http://MARK:MARK@" + host + "/v1/MARK?key=MARK",
		"http://" + host + "/?key=a\"bMARK",
		"http://user:MARK/x@" + host,
		"http://" + host + "/MARK%zz",
		"MARK:MARK@" + host,
		host + "/?key=MARK",
		server.URL + "?to=" + url.QueryEscape("/MARK%zz?key=MARK"),
		server.URL + "?to=" + url.QueryEscape("other://h/MARK?key=MARK"),
	} {
		_, cause := server.Client().Get(raw)
		if cause == nil {
			t.Fatalf("%s: no error", raw)
		}
		err := Error(fmt.Errorf("row 3: %w", cause))
		if text := err.Error(); strings.Contains(strings.ToUpper(text), "MARK") || !strings.HasPrefix(text, "row 3: ") || !errors.Is(err, cause) {
			t.Errorf("%s: %v", raw, err)
		}
	}
}

func TestErrorKeepsWhatIsSafe(t *testing.T) {
	plain := errors.New(`open "/tmp/in.jsonl": no such file`)
	if Error(nil) != nil || Error(plain).Error() != plain.Error() {
		t.Error("an error without a URL was changed")
	}
	err := Error(&url.Error{Op: "Get", URL: "https://h/v1/x?k=1", Err: context.DeadlineExceeded})
	if want := `Get "https://h/v1/*": context deadline exceeded`; err.Error() != want || Error(err).Error() != want || !os.IsTimeout(err) {
		t.Errorf("got %v, want the timeout %s", err, want)
	}
	if got, want := Text("proxy socks5://u:MARK@h:1080: refused (see http://h/MARK)."), "proxy socks5://h:1080: refused (see http://h/*)."; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTextKeepsAScopesName(t *testing.T) {
	for text, want := range map[string]string{
		"https://h#0123456789ab is closed":                              "",
		"to http://h:81/v1/*~01234567~model=89abcdef#0123456789ab: EOF": "",
		"http://h:81~model=89abcdef":                                    "",
		"https://h/MARK~01234567":                                       "https://h/*",
		"https://h?k=MARK#0123456789ab":                                 "https://h",
		"https://h#MARK":                                                "https://h",
	} {
		if got := Text(text); got != cmp.Or(want, text) {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func FuzzError(f *testing.F) {
	for _, seed := range []string{"", `"`, " ", "%", `\`, "\n", "#"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, around string) {
		cause := &url.Error{Op: "Get", URL: "http://h/" + around + "MARK?k=" + around + "MARK", Err: errors.New("EOF")}
		if text := Error(fmt.Errorf("as text: %s", cause.Error())).Error(); strings.Contains(text, "MARK") {
			t.Error(text)
		}
	})
}

func TestHeaders(t *testing.T) {
	safe := request(t, `Date: Thu, 01 Jan 2026 00:00:00 GMT
Retry-After: 5
Retry-After-Ms: 5000
X-Request-Id: req_0123456789abcdef0123456789abcdef
X-Amzn-Requestid: 1
Cf-Ray: 1
X-Ratelimit-Remaining-Tokens: 9
Anthropic-Ratelimit-Input-Tokens-Reset: 2026-01-01T00:00:00Z
X-Rate-Limit-Limit: 10
Proxy-Status: heed;error=http_request_error`).Header
	all := request(t, `Set-Cookie: s=MARK
Authorization: MARK
Location: /MARK
X-Ratelimit-Key: MARK
X-Ratelimit-Limit-Key: MARK
X-Ratelimit-User: MARK
X-Ratelimit-Bucket: MARK
Ratelimit: "a";r=1;pk=:MARK:;t=2, "b";pk="MARK;,";r=3
Ratelimit-Policy: "sk-MARK0123456789abcdefghij";q=5
X-Trace-Id: `+"\x1b"+strings.Repeat("x", 9999)).Header
	for name, values := range safe {
		all[name] = values
	}
	safe.Set("Ratelimit", `"a";r=1;t=2, "b";r=3`)
	safe.Set("Ratelimit-Policy", `"*";q=5`)
	safe.Set("X-Trace-Id", "?"+strings.Repeat("x", maxValueLength-1))
	if got := Headers(all); !reflect.DeepEqual(got, safe) {
		t.Errorf("got  %v\nwant %v", got, safe)
	}
	for i := range 999 {
		all.Set(fmt.Sprintf("X-%d-Request-Id", i), "1")
	}
	if got := len(Headers(all)); got != maxHeaders {
		t.Errorf("kept %d headers", got)
	}
}
