package main

import (
	"net/http"
	"time"

	"github.com/didip/tollbooth/v8"
	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	"github.com/ulule/limiter/v3/drivers/store/memory"
)

// A benchCase is an API behind limiters that other people wrote.
type benchCase struct {
	name, about string
	limit       limit
	middleware  func(http.Handler) http.Handler // in the API's own process, or nil
	gateway     *gateway                        // in front of it, or nil
}

// Every case allows 50 requests a second in the long run.
const (
	perSecond = 50
	period    = 3 * time.Second
	perPeriod = perSecond * int(period/time.Second)
	latency   = 100 * time.Millisecond // of a request that is served
)

var cases = []benchCase{
	{"ulule", "Window, quota headers", window(), withUlule, nil},
	{"go-limiter", "Window, resets as dates", window(), withGoLimiter, nil},
	{"httprate", "Sliding counter, quota headers", slidingCounter(), withHTTPRate, nil},
	{"throttled", "Bucket, reset is the time to fill", bucket(perSecond, 100), withThrottled, nil},
	{"tollbooth", "Bucket, reset is always 1", bucket(perSecond, perSecond), withTollbooth, nil},
	{"nginx-burst", "Bucket, bare 503", bucket(perSecond, 21), nil, nginx(perSecond, "limit_req zone=pace burst=20 nodelay;")},
	{"nginx-strict", "No burst, bare 429", bucket(perSecond, 1), nil, nginx(perSecond, "limit_req zone=pace; limit_req_status 429;")},
	{"nginx-conn", "Five at a time, bare 503", slots(5), nil, nginx(perSecond, "limit_conn slots 5;")},
	{"nginx-ulule", "Hidden bucket, then a quota", pacedWindow(bucket(100, 21)), withUlule, nginx(100, "limit_req zone=pace burst=20 nodelay;")},
	{"haproxy", "Refusals count, bare 429", slidingCounter(), nil, haproxy(perPeriod, period)},
}

func withUlule(api http.Handler) http.Handler {
	store := memory.NewStoreWithOptions(ulule.StoreOptions{}) // without a sweeper, which would outlive the batch
	return stdlib.NewMiddleware(ulule.New(store, ulule.Rate{Limit: int64(perPeriod), Period: period})).Handler(api)
}

func withGoLimiter(api http.Handler) http.Handler {
	store := must(memorystore.New(&memorystore.Config{Tokens: uint64(perPeriod), Interval: period, DisablePurge: true}))
	return must(httplimit.NewMiddleware(store, httplimit.IPKeyFunc())).Handle(api)
}

func withHTTPRate(api http.Handler) http.Handler {
	return httprate.LimitBy(perPeriod, period, httprate.Key("all"))(api)
}

func withThrottled(api http.Handler) http.Handler {
	quota := throttled.RateQuota{MaxRate: throttled.PerSec(perSecond), MaxBurst: 99} // beyond the first request
	middleware := throttled.HTTPRateLimiterCtx{RateLimiter: must(throttled.NewGCRARateLimiterCtx(must(memstore.NewCtx(0)), quota))}
	return middleware.RateLimit(api)
}

func withTollbooth(api http.Handler) http.Handler {
	// By default each path has a bucket of its own.
	return tollbooth.HTTPMiddleware(tollbooth.NewLimiter(perSecond, nil).SetIgnoreURL(true))(api)
}

// must is for calls that fail only if this program is wrong.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
