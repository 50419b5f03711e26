package main

import (
	"fmt"
	"net/http"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
)

// shareVariable makes this program a sender: one of a batch's processes. It holds
// the contestant's name, the limit's burst, the URL, and the first and last item.
const (
	shareVariable = "HEED_BENCH_SHARE"
	shareFormat   = "%q %d %s %d %d"
)

// sendShare is the main function of a sender. It goes on after a client gives
// up on an item, which the log shows as never served.
func sendShare(share string) {
	var name, url string
	var burst, first, last int
	must(fmt.Sscanf(share, shareFormat, &name, &burst, &url, &first, &last))
	i := slices.IndexFunc(contestants, func(c contestant) bool { return c.name == name })
	get := contestants[i].setUp(logged(&http.Transport{MaxIdleConnsPerHost: workers}), burst)
	var pool errgroup.Group
	pool.SetLimit(workers)
	for item := first; item <= last; item++ {
		pool.Go(func() error { return get(fmt.Sprintf("%s/items/%d", url, item)) })
	}
	if err := pool.Wait(); err != nil {
		fmt.Fprintf(os.Stderr, "%s gave up on an item: %v\n", name, err)
	}
}

// logged prints each reply's status and path. It lies beneath the client, so it sees every retry.
func logged(base http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(req)
		if err == nil {
			fmt.Println(resp.StatusCode, req.URL.Path)
		}
		return resp, err
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
