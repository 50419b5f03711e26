package main

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/heed/heed"
	"github.com/heed/heed/store/filestore"
)

// An inMemory is a base transport that answers 200 at once, with a JSON body or with none.
type inMemory struct {
	header http.Header
	body   string
}

func (m *inMemory) RoundTrip(req *http.Request) (*http.Response, error) {
	resp := &http.Response{StatusCode: http.StatusOK, Header: m.header, Body: http.NoBody, ContentLength: int64(len(m.body)), Request: req}
	if m.body != "" {
		resp.Body = io.NopCloser(strings.NewReader(m.body))
	}
	return resp, nil
}

// BenchmarkCall measures one successful GET with no network. The "empty" reply
// has no body. The "json" one has, and heed looks in it for a limit; that
// request also carries a token, and a context that can be cancelled.
func BenchmarkCall(b *testing.B) {
	files, err := filestore.Open(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	defer files.Close()

	empty, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, "https://call.test/v1/items", nil)
	typical := empty.Clone(b.Context())
	typical.Header.Set("Authorization", "Bearer "+strings.Repeat("t", 40))
	for _, kind := range []struct {
		name string
		req  *http.Request
		base *inMemory
	}{
		{"empty", empty, &inMemory{header: http.Header{}}},
		{"json", typical, &inMemory{http.Header{"Content-Type": {"application/json"}}, `{"id":1,"name":"one"}`}},
	} {
		peer := retryablehttp.NewClient()
		peer.Logger, peer.HTTPClient = nil, &http.Client{Transport: kind.base}
		for _, way := range []struct {
			name      string
			transport http.RoundTripper
		}{
			{"bare", kind.base},
			{"retryablehttp", &retryablehttp.RoundTripper{Client: peer}},
			{"heed", heed.NewTransport(kind.base)},
			{"heed-file", heed.NewTransport(kind.base, heed.WithStore(files))},
		} {
			b.Run(kind.name+"/"+way.name, func(b *testing.B) { callRepeatedly(b, way.transport, kind.req) })
		}
	}
}

// callRepeatedly also reports CPU time, which other work on the machine disturbs far less than the clock.
func callRepeatedly(b *testing.B, transport http.RoundTripper, req *http.Request) {
	b.ReportAllocs()
	before := ownCPU()
	for b.Loop() {
		resp, err := transport.RoundTrip(req)
		if err != nil {
			b.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
	b.ReportMetric(float64(ownCPU()-before)/float64(b.N), "cpu-ns/op")
}

// BenchmarkWaiting reports the share of a core that 10,000 goroutines use while they wait out one pause.
func BenchmarkWaiting(b *testing.B) {
	const callers, watch = 10_000, 5 * time.Second
	files, err := filestore.Open(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	defer files.Close()

	for name, opts := range map[string][]heed.Option{"heed": nil, "heed-file": {heed.WithStore(files)}} {
		b.Run(name, func(b *testing.B) {
			transport := heed.NewTransport(&inMemory{header: http.Header{}}, opts...)
			req, _ := http.NewRequestWithContext(b.Context(), http.MethodGet, "https://waiting.test/", nil)
			req = req.WithContext(heed.WithCall(req.Context(), heed.Call{MaxWait: 2 * time.Hour}))
			if err := transport.Pause(b.Context(), transport.Scope(req), time.Hour); err != nil {
				b.Fatal(err)
			}
			for range callers {
				go transport.RoundTrip(req) //nolint:errcheck // each ends with the benchmark's context
			}
			time.Sleep(2 * time.Second) // for all to join the line

			before := ownCPU()
			for b.Loop() {
				time.Sleep(watch)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*float64(ownCPU()-before)/float64(b.Elapsed()), "%core")
		})
	}
}
