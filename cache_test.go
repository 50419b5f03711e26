package heed_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
	"github.com/heed/heed/verdict"
)

// A cachedAPI is a server, without a network, and a caching client of it.
type cachedAPI struct {
	*testing.T
	dir     string
	client  *http.Client
	handler func(*http.Request) *http.Response
	sent    atomic.Int32
}

const cachedURL = "http://api.test/item"

// withCachedAPI runs test on a fake clock, against a server that takes a second to answer.
func withCachedAPI(t *testing.T, handler func(*http.Request) *http.Response, test func(*cachedAPI), opts ...heed.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		api := &cachedAPI{T: t, dir: t.TempDir(), handler: handler}
		api.client = api.newClient(api, opts...)
		test(api)
	})
}

func (a *cachedAPI) newClient(base http.RoundTripper, opts ...heed.Option) *http.Client {
	transport := heed.NewTransport(base, append([]heed.Option{heed.WithStore(store.NewMemory()), heed.WithCache(a.dir, 4<<20)}, opts...)...)
	a.Cleanup(func() { transport.Close() })
	return &http.Client{Transport: transport}
}

func (a *cachedAPI) RoundTrip(req *http.Request) (*http.Response, error) {
	a.sent.Add(1)
	select {
	case <-time.After(time.Second):
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	resp := a.handler(req)
	resp.Request = req
	return resp, nil
}

func parseCacheHeaders(lines []string) http.Header {
	header := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		header.Add(name, value)
	}
	return header
}

func cacheReply(status int, body string, headers ...string) *http.Response {
	return &http.Response{StatusCode: status, Header: parseCacheHeaders(headers), ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body))}
}

func alwaysReply(status int, body string, headers ...string) func(*http.Request) *http.Response {
	return func(*http.Request) *http.Response { return cacheReply(status, body, headers...) }
}

func (a *cachedAPI) try(ctx context.Context, method, url string, headers ...string) (*http.Response, string, error) {
	req, _ := http.NewRequestWithContext(ctx, method, url, nil)
	req.Header = parseCacheHeaders(headers)
	resp, err := a.client.Do(req)
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp, string(body), err
}

// get reads cachedURL, and checks the body.
func (a *cachedAPI) get(ctx context.Context, want string, headers ...string) *http.Response {
	a.Helper()
	resp, body, err := a.try(ctx, http.MethodGet, cachedURL, headers...)
	if err != nil || body != want {
		a.Errorf("got %d bytes %.40q and %v, want %d bytes %.40q", len(body), body, err, len(want), want)
		return &http.Response{}
	}
	return resp
}

func (a *cachedAPI) wantSent(want int32) {
	a.Helper()
	if got := a.sent.Load(); got != want {
		a.Errorf("the server got %d requests, want %d", got, want)
	}
}

func filesUnder(dir string) (content []byte) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		text, _ := os.ReadFile(path)
		content = append(append(content, path...), text...)
		return nil
	})
	return content
}

func TestCacheSendsConcurrentReadsOnce(t *testing.T) {
	var sent atomic.Int32
	want := strings.Repeat("body ", 100_000)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		sent.Add(1)
		w.Header().Set("Cache-Control", "max-age=600")
		io.WriteString(w, want)
	}))
	defer server.Close()
	api := &cachedAPI{T: t, dir: t.TempDir()}
	api.client = api.newClient(nil)
	var wg sync.WaitGroup
	for range 200 {
		wg.Go(func() {
			if _, body, err := api.try(t.Context(), http.MethodGet, server.URL); err != nil || body != want {
				t.Errorf("got %d bytes and %v", len(body), err)
			}
		})
	}
	if wg.Wait(); sent.Load() != 1 {
		t.Errorf("the server got %d requests", sent.Load())
	}
}

func TestCacheReuse(t *testing.T) {
	const fresh = "Cache-Control: max-age=60"
	for name, c := range map[string]struct {
		status        int
		reply, asking []string
		after         time.Duration
		reused        bool
	}{
		"fresh":                 {200, []string{fresh}, nil, 58 * time.Second, true},
		"stale":                 {200, []string{fresh}, nil, 60 * time.Second, false},
		"aged on the way":       {200, []string{fresh, "Age: 50"}, nil, 10 * time.Second, false},
		"dated long ago":        {200, []string{fresh, "Date: Fri, 31 Dec 1999 23:00:00 GMT"}, nil, 0, false},
		"expires":               {200, []string{"Expires: Sat, 01 Jan 2000 00:01:00 GMT", "Date: Sat, 01 Jan 2000 00:00:01 GMT"}, nil, 0, true},
		"expires, with no date": {200, []string{"Expires: Sat, 01 Jan 2000 00:01:00 GMT"}, nil, 0, true},
		"expires unreadably":    {200, []string{"Expires: 0"}, nil, 0, false},
		"a huge lifetime":       {200, []string{"Cache-Control: private, max-age=99999999999999999999"}, nil, time.Hour, true},
		"no guessing":           {200, []string{"Last-Modified: Mon, 01 Jan 1990 00:00:00 GMT"}, nil, 0, false},
		"no-cache":              {200, []string{fresh, "Cache-Control: No-Cache"}, nil, 0, false},
		"a quoted lifetime":     {200, []string{`Cache-Control: ext="a, max-age=60"`}, nil, 0, false},
		"a quoted no-store":     {200, []string{`Cache-Control: ext="a\", no-store, b", max-age="60"`}, nil, 0, true},
		"an unclosed quote":     {200, []string{`Cache-Control: max-age=60, ext="a, no-store`}, nil, 0, false},
		"no-store":              {200, []string{fresh + ", no-store"}, nil, 0, false},
		"varies by anything":    {200, []string{fresh, "Vary: *"}, nil, 0, false},
		"not found":             {404, []string{fresh}, nil, 0, true},
		"forbidden":             {403, []string{fresh}, nil, 0, false},
		"refused":               {429, []string{fresh}, nil, 0, false},
		"failed":                {500, []string{fresh}, nil, 0, false},
		"asked to check":        {200, []string{fresh}, []string{"Pragma: no-cache"}, 0, false},
		"asked not to store":    {200, []string{fresh}, []string{"Cache-Control: no-store"}, 0, false},
		"asked for younger":     {200, []string{fresh}, []string{"Cache-Control: max-age=5"}, 5 * time.Second, false},
		"asked for a range":     {200, []string{fresh}, []string{"Range: bytes=0-1"}, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			withCachedAPI(t, alwaysReply(c.status, "body", c.reply...), func(api *cachedAPI) {
				api.get(api.Context(), "body", c.asking...)
				time.Sleep(c.after)
				resp := api.get(api.Context(), "body", c.asking...)
				if reused := api.sent.Load() == 1; reused != c.reused || resp.StatusCode != c.status {
					api.Errorf("status %d, reused = %v", resp.StatusCode, reused)
				}
			}, heed.WithAttempts(1, 1))
		})
	}
}

func TestCacheHasOneEntryWhateverItIsAsked(t *testing.T) {
	version := 0
	withCachedAPI(t, func(*http.Request) *http.Response {
		version++
		return cacheReply(200, fmt.Sprint("v", version), "Cache-Control: max-age=60")
	}, func(api *cachedAPI) {
		const storedOnly = "Cache-Control: only-if-cached"
		for _, headers := range [][]string{{storedOnly}, {storedOnly, "Range: bytes=0-1"}} {
			if resp := api.get(api.Context(), "", headers...); resp.StatusCode != http.StatusGatewayTimeout {
				api.Errorf("%q with nothing stored: status %d", headers, resp.StatusCode)
			}
		}
		api.get(api.Context(), "v1")
		api.get(api.Context(), "v1", storedOnly)
		api.get(api.Context(), "v1", "Traceparent: 00-5a0282ca0090514de07026f95e577a54-4aa73282d2a63d1d-01", "Tracestate: a=1")
		api.get(api.Context(), "v1", "Cache-Control: max-age=30")
		api.get(api.Context(), "v2", "Cache-Control: no-cache")
		api.get(api.Context(), "v2")
		api.get(api.Context(), "v3", "Pragma: no-cache")
		api.get(api.Context(), "v3", storedOnly)
		api.wantSent(3)
	})
}

func TestCacheFollowerGoesAloneAtItsDeadline(t *testing.T) {
	withCachedAPI(t, alwaysReply(200, "body"), func(api *cachedAPI) {
		var wg sync.WaitGroup
		wg.Go(func() { api.get(api.Context(), "body") })
		synctest.Wait()
		api.get(heed.WithCall(api.Context(), heed.Call{Deadline: time.Now().Add(300 * time.Millisecond)}), "body")
		wg.Wait()
		api.wantSent(2)
	})
}

func TestCacheKeepsNoLimitInsideA200(t *testing.T) {
	const body = `{"errors":[{"type":"RATE_LIMITED"}]}`
	withCachedAPI(t, alwaysReply(200, body, "Cache-Control: max-age=600"), func(api *cachedAPI) {
		api.get(api.Context(), body)
		if bytes.Contains(filesUnder(api.dir), []byte(body)) {
			api.Error("the refusal was stored")
		}
	}, heed.WithAttempts(1, 1))
}

func TestCacheKeepsNothingThatAHookCallsAFailure(t *testing.T) {
	withCachedAPI(t, alwaysReply(200, "sorry", "Cache-Control: max-age=600"), func(api *cachedAPI) {
		api.get(api.Context(), "sorry")
		api.get(api.Context(), "sorry")
		api.wantSent(2)
	}, heed.WithHook(func(_ *http.Response, _ []byte, v *verdict.Verdict) { v.Kind = verdict.Rejected }))
}

func TestCacheRevalidates(t *testing.T) {
	for validator, condition := range map[string]string{"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"} {
		version := "1"
		withCachedAPI(t, func(req *http.Request) *http.Response {
			if req.Header.Get(condition) == version {
				return cacheReply(304, "", "X-Seen: again", "Cache-Control: max-age=10", "Content-Length: 0")
			}
			return cacheReply(200, "v"+version, validator+": "+version, "X-Seen: once", "Content-Length: 2")
		}, func(api *cachedAPI) {
			api.get(api.Context(), "v1")
			api.client = api.newClient(api) // as another process would
			var report heed.Report
			resp := api.get(heed.WithCall(api.Context(), heed.Call{Report: &report}), "v1")
			if resp.StatusCode != 200 || resp.Header.Get("X-Seen") != "again" || resp.Header.Get("Content-Length") != "2" || report.Attempts != 1 {
				api.Errorf("after a 304: status %d, %v, %+v", resp.StatusCode, resp.Header, report)
			}
			version = "2"
			api.get(api.Context(), "v1") // the 304 gave it a lifetime
			api.wantSent(2)
			time.Sleep(10 * time.Second)
			api.get(api.Context(), "v2")
		})
	}
}

func TestCacheHitSpendsNoQuotaAndReplaysNone(t *testing.T) {
	withCachedAPI(t, alwaysReply(200, "body", "Cache-Control: max-age=600", `RateLimit: "a";r=0;t=100`), func(api *cachedAPI) {
		api.get(api.Context(), "body")
		var report heed.Report
		began := time.Now()
		resp := api.get(heed.WithCall(api.Context(), heed.Call{Report: &report, MaxWait: heed.NoWait}), "body")
		if time.Since(began) != 0 || resp.Header.Get("RateLimit") != "" || resp.Header.Get("Age") != "1" {
			api.Errorf("a hit took %v and has %v", time.Since(began), resp.Header)
		}
		if report.Attempts != 0 || report.Verdict.Kind != "ok" || report.Scope == "" {
			api.Errorf("report: %+v", report)
		}
		api.get(heed.WithCall(api.Context(), heed.Call{Fresh: true}), "body")
		api.wantSent(2)
	})
}

func TestCacheKeepsCallersApartAndCredentialsOffDisk(t *testing.T) {
	withCachedAPI(t, func(req *http.Request) *http.Response {
		who := fmt.Sprint(len(req.Header.Get("Authorization") + req.Header.Get("X-Tenant")))
		return cacheReply(200, who, "Cache-Control: public, max-age=600", "Set-Cookie: id=SECRET", "Link: <"+req.URL.RequestURI()+">")
	}, func(api *cachedAPI) {
		for range 2 {
			var wg sync.WaitGroup
			wg.Go(func() { api.get(api.Context(), "0") })
			wg.Go(func() { api.get(api.Context(), "1", "X-Tenant: a") })
			wg.Go(func() { api.get(api.Context(), "14", "Authorization: Bearer SECRET1") })
			wg.Go(func() { api.get(api.Context(), "15", "Authorization: Bearer SECRET22") })
			wg.Wait()
			api.wantSent(4)
		}
		for _, url := range []string{cachedURL + "?access_token=SECRET333", "http://ann:SECRET@api.test/item"} {
			if _, _, err := api.try(api.Context(), http.MethodGet, url); err != nil {
				api.Error(err)
			}
		}
		if api.wantSent(6); bytes.Contains(filesUnder(api.dir), []byte("SECRET")) {
			api.Errorf("a secret is on disk: %q", filesUnder(api.dir))
		}
	})
}

type signingTransport struct {
	token string
	next  http.RoundTripper
}

func (s signingTransport) sign(req *http.Request) error {
	req.Header.Set("Authorization", s.token)
	return nil
}

func (s signingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	_ = s.sign(req)
	return s.next.RoundTrip(req)
}

func TestCacheIsNotFooledByCredentialsAddedLater(t *testing.T) {
	withCachedAPI(t, func(req *http.Request) *http.Response {
		return cacheReply(200, req.Header.Get("Authorization"), "Cache-Control: max-age=600")
	}, func(api *cachedAPI) {
		for _, token := range []string{"ann", "bob"} {
			api.client = api.newClient(signingTransport{token, api})
			api.get(api.Context(), token)
			api.client = api.newClient(api, heed.WithPrepare(signingTransport{token: token}.sign))
			api.get(api.Context(), token)
		}
	})
}

func TestCacheSeesWrites(t *testing.T) {
	var version atomic.Int32
	withCachedAPI(t, func(req *http.Request) *http.Response {
		if req.Method != http.MethodGet {
			version.Add(1)
			return cacheReply(201, "", "Location: /item")
		}
		resp := cacheReply(200, fmt.Sprint(version.Load()), "Cache-Control: max-age=600")
		time.Sleep(5 * time.Second)
		return resp
	}, func(api *cachedAPI) {
		write := func(url string) {
			if _, _, err := api.try(api.Context(), http.MethodPost, url, "X-Other: header"); err != nil {
				api.Fatal(err)
			}
		}
		api.get(api.Context(), "0")
		write(cachedURL)
		api.get(api.Context(), "1")
		write("http://api.test/all")

		var wg sync.WaitGroup
		wg.Go(func() { api.get(api.Context(), "2") })
		time.Sleep(2 * time.Second)
		write(cachedURL) // overtakes that read
		wg.Wait()
		api.get(api.Context(), "3")
	})
}

// trickle is a reply whose body comes in parts, 100 ms apart, and then ends with end.
func trickle(req *http.Request, parts []string, end error, headers ...string) *http.Response {
	r, w := io.Pipe()
	go func() {
		for _, part := range parts {
			time.Sleep(100 * time.Millisecond)
			if _, err := io.WriteString(w, part); err != nil || req.Context().Err() != nil {
				w.CloseWithError(context.Canceled)
				return
			}
		}
		w.CloseWithError(end)
	}()
	return &http.Response{StatusCode: 200, Header: parseCacheHeaders(headers), ContentLength: -1, Body: r}
}

func TestCacheSharesNoCancellation(t *testing.T) {
	for _, after := range []time.Duration{500 * time.Millisecond, 1250 * time.Millisecond} { // before the reply, and within its body
		withCachedAPI(t, func(req *http.Request) *http.Response {
			return trickle(req, []string{"a", "b", "c", "d"}, nil)
		}, func(api *cachedAPI) {
			var wg sync.WaitGroup
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(api.Context(), after)
				defer cancel()
				began := time.Now()
				if _, _, err := api.try(ctx, http.MethodGet, cachedURL); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != after {
					api.Errorf("the first caller got %v after %v", err, time.Since(began))
				}
			})
			synctest.Wait()
			wg.Go(func() { api.get(api.Context(), "abcd") })
			wg.Go(func() { api.get(api.Context(), "abcd") })
			wg.Wait()
			api.wantSent(1)
		})
	}
}

func TestCacheSharesNoBounds(t *testing.T) {
	bounds := map[string]func(context.Context) (context.Context, func()){
		"MaxWait": func(ctx context.Context) (context.Context, func()) {
			return heed.WithCall(ctx, heed.Call{MaxWait: 5 * time.Second}), func() {}
		},
		"Deadline": func(ctx context.Context) (context.Context, func()) {
			return heed.WithCall(ctx, heed.Call{Deadline: time.Now().Add(5 * time.Second)}), func() {}
		},
		"context": func(ctx context.Context) (context.Context, func()) { return context.WithTimeout(ctx, 5*time.Second) },
		"Stop": func(ctx context.Context) (context.Context, func()) {
			stop := make(chan struct{})
			time.AfterFunc(2*time.Second, func() { close(stop) })
			return heed.WithCall(ctx, heed.Call{Stop: stop}), func() {}
		},
	}
	for name, bound := range bounds {
		for _, hastyFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " first=", hastyFirst), func(t *testing.T) {
				var refused atomic.Bool
				withCachedAPI(t, func(*http.Request) *http.Response {
					if !refused.Swap(true) {
						return cacheReply(429, "", "Retry-After: 30")
					}
					return cacheReply(200, "body")
				}, func(api *cachedAPI) {
					var wg sync.WaitGroup
					patient := func() { api.get(api.Context(), "body") }
					if !hastyFirst {
						wg.Go(patient)
						synctest.Wait()
					}
					wg.Go(func() {
						ctx, cancel := bound(api.Context())
						defer cancel()
						began := time.Now()
						_, _, err := api.try(ctx, http.MethodGet, cachedURL)
						_, deferred := errors.AsType[*heed.DeferredError](err)
						if !deferred && !errors.Is(err, heed.ErrStopped) || time.Since(began) > 2*time.Second {
							api.Errorf("the hasty caller got %v after %v", err, time.Since(began))
						}
					})
					synctest.Wait()
					wg.Go(patient)
					wg.Go(patient)
					wg.Wait()
					api.wantSent(2)
				})
			})
		}
	}
}

func TestCacheSharesNoWorkers(t *testing.T) {
	withCachedAPI(t, alwaysReply(200, "body"), func(api *cachedAPI) {
		pooled := heed.WithCall(api.Context(), heed.Call{Workers: heed.NewWorkers(1)})
		req, _ := http.NewRequestWithContext(pooled, http.MethodGet, "http://api.test/other", nil)
		holder, err := api.client.Do(req)
		if err != nil {
			api.Fatal(err)
		}
		var wg sync.WaitGroup
		wg.Go(func() { api.get(pooled, "body") })
		synctest.Wait()
		api.get(api.Context(), "body")
		holder.Body.Close()
		wg.Wait()
	})
}

func TestCacheLetsStreamsFlow(t *testing.T) {
	for _, contentType := range []string{"text/event-stream", "application/x-ndjson"} {
		withCachedAPI(t, func(req *http.Request) *http.Response {
			return trickle(req, strings.Split(strings.Repeat("x", 1000), ""), nil, "Content-Type: "+contentType)
		}, func(api *cachedAPI) {
			var wg sync.WaitGroup
			for i, within := range []time.Duration{1100 * time.Millisecond, 4 * time.Second} {
				wg.Go(func() {
					began := time.Now()
					resp, err := api.client.Get(cachedURL)
					if err != nil {
						api.Error(err)
						return
					}
					defer resp.Body.Close()
					if _, err := resp.Body.Read(make([]byte, 1)); err != nil || time.Since(began) > within {
						api.Errorf("%s: caller %d got %v after %v", contentType, i+1, err, time.Since(began))
					}
				})
				synctest.Wait()
			}
			wg.Wait()
			time.Sleep(time.Second) // for the server to notice
		})
	}
}

func TestCacheKeepsNoPartOfABody(t *testing.T) {
	withCachedAPI(t, func(req *http.Request) *http.Response {
		return trickle(req, []string{"half"}, io.ErrUnexpectedEOF, "Cache-Control: max-age=600")
	}, func(api *cachedAPI) {
		for range 2 {
			if _, _, err := api.try(api.Context(), http.MethodGet, cachedURL); !errors.Is(err, io.ErrUnexpectedEOF) {
				api.Errorf("got %v", err)
			}
		}
	})
}

func TestCacheStoresABodyThatIsClosedJustBeforeItsEnd(t *testing.T) {
	withCachedAPI(t, func(req *http.Request) *http.Response {
		return trickle(req, []string{"{}", ""}, nil, "Cache-Control: max-age=600")
	}, func(api *cachedAPI) {
		resp, err := api.client.Get(cachedURL)
		if err != nil {
			api.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
		resp.Body.Close()
		api.get(api.Context(), "{}")
		api.wantSent(1)
	})
}

func TestCachePassesOnWhatIsTooLargeToKeep(t *testing.T) {
	part := strings.Repeat("0123456789", 100_000)
	withCachedAPI(t, func(req *http.Request) *http.Response {
		return trickle(req, []string{part, part, part}, nil, "Cache-Control: max-age=600")
	}, func(api *cachedAPI) {
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { api.get(api.Context(), part+part+part) })
		}
		if wg.Wait(); len(filesUnder(api.dir)) > len(part) {
			api.Error("it was stored")
		}
	})
}

func TestCacheThatCannotWriteWarnsOnce(t *testing.T) {
	var warnings atomic.Int32
	withCachedAPI(t, alwaysReply(200, "body", "Cache-Control: max-age=600"), func(api *cachedAPI) {
		if err := errors.Join(os.Remove(api.dir), os.WriteFile(api.dir, nil, 0o600)); err != nil {
			api.Fatal(err)
		}
		api.get(api.Context(), "body")
		api.get(api.Context(), "body")
		if warnings.Load() != 1 {
			api.Errorf("%d warnings", warnings.Load())
		}
	}, heed.WithEvents(func(e heed.Event) {
		if strings.Contains(e.Message, "cache") {
			warnings.Add(1)
		}
	}))
}

func TestASlowReplyToAWriteIsAnnouncedBehindACache(t *testing.T) {
	dir := t.TempDir()
	inWorld(t, nil, func(w *world) {
		body, server := io.Pipe()
		w.answer = func(*hit) *http.Response {
			return &http.Response{StatusCode: 200, Header: http.Header{"Content-Type": {"image/png"}}, Body: body, ContentLength: -1}
		}
		go func() {
			for range 3 {
				time.Sleep(20 * second)
				io.WriteString(server, "x")
			}
			server.Close()
		}()
		w.caller(heed.WithCache(dir, 0)).call(heed.Call{Patient: true, Receive: func(resp *http.Response) { io.Copy(io.Discard, resp.Body) }}, "POST /")
		if advice := w.heard(heed.EventAdvice); len(advice) != 1 || advice[0].Scope != w.url {
			w.Errorf("got %+v", advice)
		}
	})
}

func TestAReportOfAReusedReplyHidesTheCredential(t *testing.T) {
	const body = `{"message":"nothing for open-sesame"}`
	withCachedAPI(t, alwaysReply(404, body, "Cache-Control: max-age=60"), func(api *cachedAPI) {
		for range 2 {
			var report heed.Report
			api.get(heed.WithCall(api.Context(), heed.Call{Report: &report}), body, "Authorization: Bearer open-sesame")
			if got := report.Verdict.Message; got != "nothing for [redacted]" {
				api.Errorf("the message is %q", got)
			}
		}
		api.wantSent(1)
	})
}
