package heed_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
	"github.com/heed/heed/verdict"
)

// busyAPI refuses its first request with the given Retry-After, and greets the rest.
func busyAPI(wait string) *httptest.Server {
	var requests atomic.Int32
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			w.Header().Set("Retry-After", wait)
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		fmt.Fprintln(w, strings.TrimSpace("hello "+r.Header.Get("Authorization")))
	}))
}

func show(resp *http.Response, err error) {
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	io.Copy(os.Stdout, resp.Body)
}

func ExampleNewClient() {
	api := busyAPI("0.1")
	defer api.Close()

	client := heed.NewClient()
	show(client.Get(api.URL)) // refused, waited for, and sent again
	// Output: hello
}

func ExampleFor() {
	api := httptest.NewServer(http.NotFoundHandler())
	defer api.Close()

	client := heed.NewClient(
		heed.WithConcurrency(8),
		heed.For(api.URL, heed.WithRate(heed.Rate{Count: 20, Per: time.Second}, heed.Rate{Count: 500, Per: time.Minute})),
	)
	began := time.Now()
	for range 5 {
		if resp, err := client.Get(api.URL); err == nil {
			resp.Body.Close()
		}
	}
	fmt.Println("spread out:", time.Since(began) > 150*time.Millisecond)
	// Output: spread out: true
}

func ExampleWithRate() {
	rate, err := heed.ParseRate("1/h")
	if err != nil {
		log.Fatal(err)
	}
	api := httptest.NewServer(http.NotFoundHandler())
	defer api.Close()

	client := heed.NewClient(heed.WithRate(rate), heed.WithStore(store.NewMemory()))
	show(client.Get(api.URL))
	_, err = client.Get(api.URL)
	if deferred, ok := errors.AsType[*heed.DeferredError](err); ok {
		fmt.Println("held by the", deferred.Basis)
	}
	// Output:
	// 404 page not found
	// held by the configured rate
}

// A worker in a job queue hands a long wait back to the queue, and never repeats an uncertain write.
func ExampleDeferredError() {
	api := busyAPI("3600")
	defer api.Close()
	client := heed.NewClient(heed.WithMaxWait(10*time.Second), heed.WithStore(store.NewMemory()))

	resp, err := client.Post(api.URL, "text/plain", strings.NewReader("an order"))
	var (
		uncertain *heed.UncertainError
		deferred  *heed.DeferredError
	)
	switch {
	case errors.As(err, &uncertain):
		fmt.Println("ask the API whether it has the order")
	case errors.As(err, &deferred):
		fmt.Println("not applied: run it again in", time.Until(deferred.Until).Round(time.Hour))
	default:
		show(resp, err)
	}
	// Output: not applied: run it again in 1h0m0s
}

func ExampleUncertainError() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusGatewayTimeout)
	}))
	defer api.Close()

	_, err := heed.NewClient().Post(api.URL, "text/plain", strings.NewReader("an order"))
	if uncertain, ok := errors.AsType[*heed.UncertainError](err); ok {
		fmt.Println("sent once;", uncertain.Err)
	}
	// Output: sent once; the reply was 504 Gateway Timeout
}

func ExampleWithPrepare() {
	api := busyAPI("0.1")
	defer api.Close()

	var issued atomic.Int32
	client := heed.NewClient(heed.WithPrepare(func(req *http.Request) error {
		req.Header.Set("Authorization", fmt.Sprint("Bearer token-", issued.Add(1)))
		return nil
	}))
	show(client.Get(api.URL))
	// Output: hello Bearer token-2
}

func ExampleWithHook() {
	var requests atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			io.WriteString(w, `{"errcode":45011}`)
		} else {
			io.WriteString(w, `{"errcode":0}`)
		}
	}))
	defer api.Close()

	client := heed.NewClient(heed.WithHook(func(_ *http.Response, body []byte, v *verdict.Verdict) {
		if bytes.Contains(body, []byte(`"errcode":45011`)) {
			v.Kind = verdict.Limited
		}
	}))
	show(client.Get(api.URL))
	// Output: {"errcode":0}
}

func ExampleWithLogger() {
	api := busyAPI("1")
	defer api.Close()

	steady := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == "wait" { // these differ from run to run
			return slog.Attr{}
		}
		return a
	}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: steady}))
	client := heed.NewClient(heed.WithLogger(logger), heed.WithScope(heed.Scope{Name: "shop"}))
	show(client.Get(api.URL + "/v1/orders?key=secret"))
	// Output:
	// level=INFO msg="heed: wait" scope=shop operation="GET /v1/orders" attempt=2 basis=Retry-After source=origin status=429
	// hello
}

func ExampleWithCall() {
	api := busyAPI("0.1")
	defer api.Close()

	var report heed.Report
	ctx := heed.WithCall(context.Background(), heed.Call{Job: "nightly", MaxWait: time.Minute, Report: &report})
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, api.URL, nil)
	show(heed.NewClient().Do(req))
	fmt.Println(report.Attempts, "attempts,", report.Refusals, "refused")
	// Output:
	// hello
	// 2 attempts, 1 refused
}
