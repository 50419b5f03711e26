package main

import (
	"io"
	"net/http"
	"time"

	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/go-resty/resty/v2"
	"github.com/hashicorp/go-retryablehttp"
	"golang.org/x/time/rate"

	"github.com/heed/heed"
)

// retries is so high that a peer which waits between them runs out of time first.
const retries = 100

// A contestant is a client library, set up on a given transport. Only x/time/rate looks at the limit.
type contestant struct {
	name  string
	setUp func(base http.RoundTripper, burst int) getter
}

// A getter fetches a URL, with all the waits and retries that its library makes.
type getter func(url string) error

var contestants = []contestant{
	{"heed", setUpHeed},
	{"go-retryablehttp", setUpRetryable},
	{"failsafe-go", setUpFailsafe},
	{"resty", setUpResty},
	{"x/time/rate (told)", setUpRate},
}

func setUpHeed(base http.RoundTripper, _ int) getter {
	return through(&http.Client{Transport: heed.NewTransport(base, heed.WithMachineStore())})
}

func setUpRetryable(base http.RoundTripper, _ int) getter {
	client := retryablehttp.NewClient()
	client.HTTPClient.Transport, client.RetryMax, client.Logger = base, retries, nil
	return through(client.StandardClient())
}

// setUpFailsafe uses the policy and the backoff of https://failsafe-go.dev/http.
func setUpFailsafe(base http.RoundTripper, _ int) getter {
	//nolint:bodyclose // a policy for responses is no response
	policy := failsafehttp.NewRetryPolicyBuilder().WithBackoff(time.Second, 30*time.Second).WithMaxRetries(retries).Build()
	return through(&http.Client{Transport: failsafehttp.NewRoundTripper(base, policy)})
}

// setUpResty adds a retry condition, as its README says to: by itself resty retries no status.
func setUpResty(base http.RoundTripper, _ int) getter {
	client := resty.New().SetTransport(base).SetRetryCount(retries).AddRetryCondition(func(resp *resty.Response, err error) bool {
		return err != nil || resp.StatusCode() == http.StatusTooManyRequests || resp.StatusCode() >= http.StatusInternalServerError
	})
	return func(url string) error {
		_, err := client.R().Get(url)
		return err
	}
}

// setUpRate gives this process an even share of the true limit. A rate.Limiter
// does not retry, so go-retryablehttp stands behind it for the odd refusal.
func setUpRate(base http.RoundTripper, burst int) getter {
	// One of the burst is kept back, since requests do not arrive as evenly as they leave.
	pace := rate.NewLimiter(rate.Limit(perSecond)/processes, max(1, burst/processes-1))
	return setUpRetryable(roundTripper(func(req *http.Request) (*http.Response, error) {
		if err := pace.Wait(req.Context()); err != nil {
			return nil, err
		}
		return base.RoundTrip(req)
	}), burst)
}

func through(client *http.Client) getter {
	return func(url string) error {
		resp, err := client.Get(url)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		_, err = io.Copy(io.Discard, resp.Body)
		return err
	}
}
