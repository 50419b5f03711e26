package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
)

// A scripted API gives its reply to the first request, or to all, and 200 to the rest.
type scripted struct {
	status       int // 0 drops the connection, and -1 never answers
	header, body string
	always       bool
	requests     int
}

func (s *scripted) RoundTrip(req *http.Request) (*http.Response, error) {
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: req}
	if s.requests++; s.requests > 1 && !s.always {
		return resp, nil
	}
	switch s.status {
	case 0:
		return nil, errors.New("connection reset")
	case -1:
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	for line := range strings.Lines(s.header) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		resp.Header.Set(name, value)
	}
	resp.StatusCode, resp.Body, resp.ContentLength = s.status, io.NopCloser(strings.NewReader(s.body)), int64(len(s.body))
	return resp, nil
}

func ending(resp *http.Response, err error) string {
	switch {
	case err == nil:
		resp.Body.Close()
		return fmt.Sprint(resp.StatusCode)
	case errors.As(err, new(*heed.UncertainError)):
		return "uncertain"
	case errors.As(err, new(*heed.ReviewError)):
		return "review"
	case errors.Is(err, context.DeadlineExceeded):
		return "deadline"
	case errors.As(err, new(*heed.DeferredError)):
		return "deferred"
	}
	return "error"
}

// TestBesideRetryablehttp checks each row of docs/reference/retryablehttp.md.
func TestBesideRetryablehttp(t *testing.T) {
	const spent = "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 30"
	for name, c := range map[string]struct {
		api          scripted
		method, key  string
		stream       bool          // the body has no GetBody
		second       bool          // it is a call a second after the first that counts
		deadline     time.Duration // zero for none
		theirs, ours string        // patterns for "ENDING after REQUESTS in SECONDS"
	}{
		"a write's 5xx":     {api: scripted{status: 502}, method: "POST", theirs: "200 after 2 .*", ours: "uncertain after 1 in 0"},
		"a dropped write":   {method: "POST", theirs: "200 after 2 .*", ours: "uncertain after 1 in 0"},
		"a keyed write":     {method: "POST", key: "k", theirs: "200 after 2 .*", ours: "200 after 2 .*"},
		"500 without end":   {api: scripted{status: 500, always: true}, theirs: "error after 5 in 15", ours: "500 after 4 in [12]"},
		"501":               {api: scripted{status: 501}, theirs: "501 after 1 .*", ours: "200 after 2 .*"},
		"408":               {api: scripted{status: 408}, theirs: "408 after 1 .*", ours: "200 after 2 .*"},
		"429 without end":   {api: scripted{status: 429, always: true}, theirs: "error after 5 .*", ours: "429 after 20 .*"},
		"another's wait":    {api: scripted{status: 429, header: "Retry-After: 30"}, second: true, theirs: "200 after 2 in 1", ours: "200 after . in 3[01]"},
		"an hour's wait":    {api: scripted{status: 429, header: "Retry-After: 3600"}, theirs: "200 after 2 in 3600", ours: "deferred after 1 in 0"},
		"past the deadline": {api: scripted{status: 429, header: "Retry-After: 30"}, deadline: 10 * time.Second, theirs: "deadline after 1 in 10", ours: "deadline after 1 in 0"},
		"unreadable":        {api: scripted{status: 429, header: "Retry-After: soon"}, theirs: "200 after 2 .*", ours: "review after 1 in 0"},
		"a limit in a 403":  {api: scripted{status: 403, header: spent}, theirs: "403 after 1 .*", ours: "200 after 2 in 3[01]"},
		"a limit in a 200":  {api: scripted{status: 200, body: `{"ok":false,"error":"ratelimited"}`}, theirs: "200 after 1 .*", ours: "200 after 2 .*"},
		"a spent quota":     {api: scripted{status: 200, header: spent}, second: true, theirs: "200 after 2 in 1", ours: "200 after 2 in 3[01]"},
		"a streamed body":   {api: scripted{status: 429}, method: "POST", stream: true, theirs: "200 after 2 .*", ours: "429 after 1 in 0"},
		"a silent read":     {api: scripted{status: -1}, deadline: time.Hour, theirs: "deadline after 1 in 3600", ours: "200 after 2 in 60"},
		"a silent write":    {api: scripted{status: -1}, method: "POST", deadline: time.Hour, theirs: "deadline after 1 in 3600", ours: "uncertain after 1 in 600"},
	} {
		check := func(t *testing.T, want string, over func(base http.RoundTripper) *http.Client) {
			api, began := c.api, time.Now()
			client := over(&api)
			call := func() string {
				ctx := t.Context()
				if c.deadline > 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, c.deadline)
					defer cancel()
				}
				req, _ := http.NewRequestWithContext(ctx, cmp.Or(c.method, "GET"), "http://api.test/", nil)
				if c.stream {
					req.Body = io.NopCloser(strings.NewReader("{}"))
				}
				if c.key != "" {
					req.Header.Set("Idempotency-Key", c.key)
				}
				return ending(client.Do(req))
			}
			if c.second {
				go call()
				time.Sleep(time.Second)
				defer time.Sleep(time.Minute)
			}
			end := call()
			synctest.Wait()
			if got := fmt.Sprintf("%s after %d in %d", end, api.requests, time.Since(began)/time.Second); !regexp.MustCompile("^" + want + "$").MatchString(got) {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
		synctest.Test(t, func(t *testing.T) {
			check(t, c.theirs, func(base http.RoundTripper) *http.Client {
				client := retryablehttp.NewClient()
				client.HTTPClient.Transport, client.Logger = base, nil
				return client.StandardClient()
			})
		})
		synctest.Test(t, func(t *testing.T) {
			check(t, c.ours, func(base http.RoundTripper) *http.Client {
				return &http.Client{Transport: heed.NewTransport(base, heed.WithStore(store.NewMemory()))}
			})
		})
	}
}
