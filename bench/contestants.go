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

// retries is so high that the time runs out before a peer's retries do.
const retries = 100

// A contestant is a client library. Only x/time/rate looks at the limit.
type contestant struct {
	name  string
	setUp func(trueLimit) getter
}

func (c contestant) String() string { return c.name }

// A getter fetches a URL, with all the waits and retries that its library makes.
type getter func(url string) error

var contestants = []contestant{
	{"heed", setUpHeed},
	{"go-retryablehttp", setUpRetryable},
	{"failsafe-go", setUpFailsafe},
	{"resty", setUpResty},
	{"x/time/rate (told)", setUpRate},
}

func setUpHeed(trueLimit) getter { return through(heed.NewClient(heed.WithMachineStore())) }

func setUpRetryable(trueLimit) getter { return through(newRetryable().StandardClient()) }

func newRetryable() *retryablehttp.Client {
	client := retryablehttp.NewClient()
	client.RetryMax, client.Logger = retries, nil
	return client
}

// setUpFailsafe uses the policy and the backoff of https://failsafe-go.dev/http.
func setUpFailsafe(trueLimit) getter {
	//nolint:bodyclose // a policy for responses is no response
	policy := failsafehttp.NewRetryPolicyBuilder().WithBackoff(time.Second, 30*time.Second).WithMaxRetries(retries).Build()
	return through(&http.Client{Transport: failsafehttp.NewRoundTripper(http.DefaultTransport, policy)})
}

// setUpResty adds a retry condition, as its README says to: by itself resty retries no status.
func setUpResty(trueLimit) getter {
	client := resty.New().SetRetryCount(retries).AddRetryCondition(func(resp *resty.Response, err error) bool {
		return err != nil || resp.StatusCode() == http.StatusTooManyRequests || resp.StatusCode() >= http.StatusInternalServerError
	})
	return func(url string) error {
		_, err := client.R().Get(url)
		return err
	}
}

// setUpRate gives this process an even share of the true limit. A rate.Limiter
// does not retry, so go-retryablehttp stands behind it for the odd refusal.
func setUpRate(limit trueLimit) getter {
	// A burst on top of the full rate would overfill a window.
	burst := 1
	if limit.Window == 0 {
		// One is kept back, since requests do not arrive as evenly as they leave.
		burst = max(1, limit.Burst/processes-1)
	}
	client := newRetryable()
	client.HTTPClient.Transport = pacedTransport{rate.NewLimiter(rate.Limit(limit.PerSecond/processes), burst), client.HTTPClient.Transport}
	return through(client.StandardClient())
}

type pacedTransport struct {
	limiter *rate.Limiter
	base    http.RoundTripper
}

func (t pacedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := t.limiter.Wait(req.Context()); err != nil {
		return nil, err
	}
	return t.base.RoundTrip(req)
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
