package redisstore

import (
	"sync"
	"time"
)

// drift is how much slower than this machine's the server's clock may run: one
// part in this many, twice what NTP allows when it slews.
const drift = 1000

// A clock estimates the server's time between replies. The estimate is never
// ahead, so no wait is taken for over too soon, and it is behind by about the
// time that the quickest recent reply took to arrive.
type clock struct {
	mu     sync.Mutex
	server time.Time // the server's time was at least this
	local  time.Time // at this instant of the monotonic clock
}

func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.at(time.Now())
}

func (c *clock) at(local time.Time) time.Time {
	elapsed := local.Sub(c.local)
	return c.server.Add(elapsed - elapsed/drift).Truncate(time.Microsecond)
}

// observe notes a time that the server read between sent and received.
func (c *clock) observe(server, sent, received time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	closer := server.After(c.at(received))
	steppedBack := server.Before(c.at(sent)) // or another server has taken over
	if closer || steppedBack {
		c.server, c.local = server, received
	}
}
