package limit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/heed/heed/limit"
)

func Example() {
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	api := limit.New(2, time.Minute).Wrap(hello)

	for range 3 {
		w := httptest.NewRecorder()
		api.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("RateLimit-Policy"), w.Header().Get("Retry-After") != "")
	}
	// Output:
	// 200 "2-per-60s";q=2;w=60 false
	// 200 "2-per-60s";q=2;w=60 false
	// 429 "2-per-60s";q=2;w=60 true
}

func ExampleByCredential() {
	limiter := limit.New(1, time.Minute, limit.And(1000, 24*time.Hour), limit.ByCredential("Authorization"))
	api := limiter.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for _, token := range []string{"ann", "bob", "ann"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Authorization", "Bearer "+token)
		api.ServeHTTP(w, r)
		fmt.Println(token, w.Code)
	}
	// Output:
	// ann 200
	// bob 200
	// ann 429
}
