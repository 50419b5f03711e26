package limit

import (
	"fmt"
	"strconv"
	"time"
)

// A quota is one limit and the windows that are open under it.
type quota struct {
	name   string
	count  int
	period time.Duration

	windows map[client]window
	// queue holds the clients in the order their windows opened. All windows
	// are as long, so that is the order in which they end.
	queue []client
}

type window struct {
	end  time.Time
	used int
}

// A standing is what a client has left of a quota, and for how long.
type standing struct {
	remaining int
	reset     time.Duration
}

func newQuota(count int, period time.Duration) *quota {
	return &quota{
		name:    fmt.Sprintf("%d-per-%ss", count, strconv.FormatFloat(period.Seconds(), 'f', -1, 64)),
		count:   count,
		period:  period,
		windows: map[client]window{},
	}
}

// look drops the windows that have ended, and returns c's standing.
func (q *quota) look(c client, now time.Time) standing {
	for len(q.queue) > 0 && !q.windows[q.queue[0]].end.After(now) {
		q.dropOldest()
	}
	if w, open := q.windows[c]; open {
		return standing{q.count - w.used, w.end.Sub(now)}
	}
	return standing{q.count, q.period}
}

// spend counts one request. It must follow a look at the same instant.
func (q *quota) spend(c client, now time.Time, maxClients int) {
	w, open := q.windows[c]
	if !open {
		if len(q.queue) >= maxClients {
			q.dropOldest()
		}
		w.end = now.Add(q.period)
		q.queue = append(q.queue, c)
	}
	w.used++
	q.windows[c] = w
}

func (q *quota) dropOldest() {
	delete(q.windows, q.queue[0])
	q.queue = q.queue[1:]
}
