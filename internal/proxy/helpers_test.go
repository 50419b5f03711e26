package proxy

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/store"
	"github.com/heed/heed/verdict"
)

// An api is an upstream that counts its requests.
type api struct {
	*httptest.Server
	hits atomic.Int64
}

// newAPI gives handle each request's number, from 1.
func newAPI(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, n int64)) *api {
	a := new(api)
	a.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, a.hits.Add(1)) }))
	t.Cleanup(a.Close)
	return a
}

func (a *api) wantHits(t *testing.T, want int64) {
	t.Helper()
	if got := a.hits.Load(); got != want {
		t.Errorf("the upstream got %d requests, want %d", got, want)
	}
}

func refuse(w http.ResponseWriter, retryAfter string) {
	w.Header().Set("Retry-After", retryAfter)
	http.Error(w, "slow down", http.StatusTooManyRequests)
}

func answerOK(w http.ResponseWriter, _ *http.Request, _ int64) { _, _ = io.WriteString(w, "ok") }

// dropReply takes in a request and closes the connection.
func dropReply(_ http.ResponseWriter, r *http.Request, _ int64) {
	_, _ = io.Copy(io.Discard, r.Body)
	panic(http.ErrAbortHandler)
}

func newTransport(t *testing.T, base http.RoundTripper, opts ...heed.Option) *heed.Transport {
	transport := heed.NewTransport(base, append(opts, heed.WithStore(store.NewMemory()))...)
	t.Cleanup(func() { transport.Close() })
	return transport
}

func upstream(t *testing.T, name, base string) Upstream {
	t.Helper()
	u, err := url.Parse(base)
	if err != nil {
		t.Fatal(err)
	}
	return Upstream{Name: name, URL: u}
}

type sidecar struct {
	*Server
	addr, url string
	// stop drains the sidecar, and returns what Serve did.
	stop func() error
}

func startFor(t *testing.T, base string, opts ...heed.Option) *sidecar {
	return start(t, base, Config{Transport: newTransport(t, nil, opts...)})
}

// start adds base, unless it is empty, to config's upstreams.
func start(t *testing.T, base string, config Config, adjust ...func(*Server)) *sidecar {
	t.Helper()
	if base != "" {
		config.Upstreams = append(config.Upstreams, upstream(t, "", base))
	}
	if config.Transport == nil {
		config.Transport = newTransport(t, nil)
	}
	server, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range adjust {
		f(server)
	}
	listener, err := server.Listen(t.Context(), "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	stop, served := make(chan struct{}), make(chan error, 1)
	go func() { served <- server.Serve(t.Context(), listener, stop) }()
	s := &sidecar{server, listener.Addr().String(), "http://" + listener.Addr().String(), sync.OnceValue(func() error {
		close(stop)
		return <-served
	})}
	t.Cleanup(func() { _ = s.stop() })
	return s
}

// A reply is a response with its body read.
type reply struct {
	*http.Response
	text string
	err  error
}

func (r reply) verdict() verdict.Verdict { return verdict.Read(r.Response, []byte(r.text), time.Now()) }

// request takes headers as name, value, name, value.
func request(ctx context.Context, method, url string, body io.Reader, headers ...string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		panic(err)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	return req
}

// plain follows no redirect, and leaves no spare connection for a drain to wait on.
var plain = &http.Transport{DisableKeepAlives: true, DisableCompression: true}

func do(req *http.Request) reply {
	resp, err := plain.RoundTrip(req)
	if err != nil {
		return reply{Response: new(http.Response), err: err}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return reply{resp, string(text), err}
}

func (s *sidecar) get(t *testing.T, path string, headers ...string) reply {
	return do(request(t.Context(), http.MethodGet, s.url+path, nil, headers...))
}

func (s *sidecar) post(t *testing.T, headers ...string) reply {
	return do(request(t.Context(), http.MethodPost, s.url+"/items", strings.NewReader("x"), headers...))
}

func (r reply) want(t *testing.T, status int, text string) {
	t.Helper()
	if r.err != nil || r.StatusCode != status || !strings.Contains(r.text, text) {
		t.Fatalf("got %d %.300q, %v; want %d with %q", r.StatusCode, r.text, r.err, status, text)
	}
}

func (r reply) wantHeader(t *testing.T, name, want string) {
	t.Helper()
	if got := strings.Join(r.Header.Values(name), ", "); got != want {
		t.Errorf("%s is %q, want %q", name, got, want)
	}
}

func (r reply) wantProxy(t *testing.T, want verdict.Proxy) {
	t.Helper()
	if got := r.verdict().Proxy; got != want {
		t.Errorf("Proxy-Status %q reads as %+v, want %+v", r.Header.Values("Proxy-Status"), got, want)
	}
}

var (
	notSent  = verdict.Proxy{Heed: true, Made: true, Unsent: true}
	notKnown = verdict.Proxy{Heed: true, Made: true}
	passedOn = verdict.Proxy{Heed: true}
)

func (s *sidecar) awaitPending(t *testing.T, n int64) {
	t.Helper()
	testenv.Eventually(t, 30*time.Second, "the queue has the length expected", func() bool { return s.pending.Load() == n })
}
