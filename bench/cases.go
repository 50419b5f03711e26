package main

import (
	"net/http"
	"time"
)

const (
	processes = 4
	workers   = 8   // in each process
	minItems  = 200 // well above the largest burst
	// latency is how long the simulated servers take to answer.
	latency = 20 * time.Millisecond
)

// A benchCase is one kind of limited API.
type benchCase struct {
	name, about string
	limit       trueLimit
	tell        dialect
	// ban is how long a refusal shuts the API. A request in that time is refused, and so starts it again.
	ban time.Duration
	// nginxStatus, unless zero, has real nginx serve the case and refuse with this status.
	nginxStatus int
}

func (c benchCase) String() string { return c.name }

// nginxLimit is limit_req at 40r/s with burst=20, which lets one request through and twenty more.
var nginxLimit = trueLimit{PerSecond: 40, Burst: 21}

var cases = []benchCase{
	{name: "quota-window", about: "Window, quota headers", limit: window(120, 3*time.Second), tell: tellQuota},
	{name: "quota-bucket", about: "Bucket, OpenAI-style headers", limit: trueLimit{PerSecond: 40, Burst: 60}, tell: tellOpenAI},
	{name: "hint-window", about: "Window, Retry-After only", limit: window(80, 2*time.Second), tell: tellRetryAfter},
	{name: "hint-bucket", about: "Bucket, Retry-After only", limit: trueLimit{PerSecond: 50, Burst: 25}, tell: tellRetryAfter},
	{name: "silent-bucket", about: "Bucket, bare 429", limit: trueLimit{PerSecond: 45, Burst: 15}, tell: tellNothing},
	{name: "penalty", about: "Early requests are punished", limit: trueLimit{PerSecond: 40, Burst: 80}, tell: tellRetryAfter, ban: 2 * time.Second},
	{name: "nginx-429", about: "Real nginx, bare 429", limit: nginxLimit, nginxStatus: http.StatusTooManyRequests},
	{name: "nginx-503", about: "Real nginx, bare 503", limit: nginxLimit, nginxStatus: http.StatusServiceUnavailable},
}

// ideal is the least time in which any client could have so many items served.
func (c benchCase) ideal(items int) time.Duration {
	if c.nginxStatus != 0 {
		return c.limit.lastAdmission(items)
	}
	return c.limit.lastAdmission(items) + latency
}
