package explain

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
)

const refusal = "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 7\r\n\r\n"

var options = Options{Now: time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC), Budget: time.Hour, Method: "GET"}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	w.Write([]byte(text))
	w.Close()
	return b.String()
}

// sameRefusal holds ways to save a 429 that asks for seven seconds.
var sameRefusal = map[string]string{
	"plain":                 refusal,
	"bare line feeds":       strings.ReplaceAll(refusal, "\r", ""),
	"bare returns":          strings.ReplaceAll(refusal, "\n", ""),
	"from a terminal":       "HTTP/2\u00a0429\n\x1b[1mretry-after\x1b[0m:\u00a07\n",
	"no end":                "HTTP/2 429\nretry-after: 7",
	"HTTP/3":                "HTTP/3 429 \r\nretry-after: 7\r\n\r\n",
	"pasted":                "\n\n    HTTP/1.1 429\n    Server: x\n    Retry-After: 7  \n  \n    {}",
	"folded":                "HTTP/1.1 429\r\nRetry-After: Tue, 10 Mar 2026\r\n 12:00:07 GMT\r\n\r\n",
	"CONNECT":               "HTTP/1.1 200 Connection established\r\n\r\n" + refusal,
	"CONNECT, plainly":      "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n" + refusal,
	"CONNECT with a type":   "HTTP/1.0 200 Connection Established\r\nContent-Type: text/html\r\n\r\n" + refusal,
	"proxy login":           "HTTP/1.1 407 Auth\r\nContent-Length: 900\r\n\r\nHTTP/1.1 200 OK\r\n\r\n" + refusal,
	"continue":              "HTTP/1.1 100 Continue\r\n\r\n" + refusal,
	"redirect":              "HTTP/2 301 \r\ncontent-type: text/html\r\ncontent-length: 162\r\nretry-after: 99\r\n\r\n" + refusal,
	"redirect and its body": "HTTP/1.1 302 Found\r\nContent-Length: 5\r\n\r\nmoved" + refusal,
	"a status in the body":  "HTTP/1.1 429\r\nRetry-After: 7\r\nContent-Type: text/plain\r\n\r\nHTTP/1.1 200 OK\r\n\r\n",
	"decoded by curl":       "HTTP/1.1 429\r\nTransfer-Encoding: chunked\r\nContent-Encoding: gzip\r\nContent-Length: 3\r\n\r\n{\"retry_after\":7}",
	"still packed":          "HTTP/1.1 429\r\nContent-Encoding: gzip\r\n\r\n" + zipped(`{"retry_after":7}`),
	"a huge body":           refusal + strings.Repeat("x", 2*readLimit),
}

func TestWaysToSaveOneResponse(t *testing.T) {
	for name, text := range sameRefusal {
		saved, err := Parse(strings.NewReader(text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if e := saved.Explain(options); e.Status != 429 || e.WaitMS == nil || *e.WaitMS != 7000 {
			t.Errorf("%s: %s", name, e.Text)
		}
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "no response",
		`{"error":"only a body"}`:            "line 1 is not a status line",
		"< HTTP/1.1 429\n":                   "curl -i",
		"HTTP/1.1 4290\n":                    "not a status line",
		"HTTP/1.1 429\nA: b\n{\"a\": 1}":     "line 3 is not a header",
		"HTTP/1.1 429\n\nRetry-After: 7\n\n": "line 2 is empty",
		"HTTP/1.1 429\nA: " + strings.Repeat("x", readLimit-20) + "\nRetry-After: 7\n": "past the limit",
		"HTTP/1.1 429\nA: " + strings.Repeat("x", readLimit):                           "past the limit",
	} {
		if _, err := Parse(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestResend(t *testing.T) {
	const partly = "HTTP/1.1 200\n\n" + `{"data":{"a":1},"errors":[{"type":"RATE_LIMITED"}]}`
	for _, c := range []struct {
		response, method string
		keyed            bool
		want             string
	}{
		{"HTTP/1.1 200", "POST", false, ""},
		{refusal, "POST", false, "yes"},
		{"HTTP/1.1 404", "GET", false, "no"},
		{"HTTP/1.1 408", "POST", false, "yes"},
		{"HTTP/1.1 503", "PUT", false, "yes"},
		{"HTTP/1.1 503", "POST", false, "uncertain"},
		{"HTTP/1.1 503", "POST", true, "yes"},
		{"HTTP/1.1 503\n\n<Code>SlowDown</Code>", "POST", false, "uncertain"},
		{"HTTP/1.1 502\nProxy-Status: p; error=dns_error", "POST", false, "yes"},
		{"HTTP/1.1 500\nX-Should-Retry: false", "GET", false, "no"},
		{partly, "POST", false, "uncertain"},
		{partly, "POST", true, "no"},
		{partly, "PUT", false, "no"},
	} {
		saved, err := Parse(strings.NewReader(c.response))
		if err != nil {
			t.Fatal(err)
		}
		opts := options
		opts.Method, opts.Keyed = c.method, c.keyed
		if got := saved.Explain(opts).Resend; got != c.want {
			t.Errorf("%s answered by %q: resend is %q, want %q", c.method, c.response, got, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range sameRefusal {
		f.Add(text[:min(len(text), 500)])
	}
	f.Add("HTTP/1.1 400\n\n{\"code\":\"\\u001b[2Jthrottled\"}")
	f.Fuzz(func(t *testing.T, text string) {
		saved, err := Parse(strings.NewReader(text))
		if err != nil {
			return
		}
		e := saved.Explain(options)
		if _, err := json.Marshal(e); err != nil || strings.ContainsFunc(e.Text, unicode.IsControl) {
			t.Errorf("cannot be shown: %q, %v", e.Text, err)
		}
	})
}
