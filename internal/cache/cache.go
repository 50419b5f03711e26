// Package cache saves requests. Identical reads in flight are sent once, and
// replies are kept on disk and revalidated, as by a private cache in RFC 9111.
//
// It sits outside the retry loop, so a reply from the cache takes no turn and
// its headers are never mistaken for news of a quota.
package cache

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/heed/heed/internal/wire"
)

// A Cache is safe for concurrent use, and several processes may share its folder.
type Cache struct {
	disk *disk

	mu      sync.Mutex
	flights map[flightID]*flight
}

// New returns a cache that keeps at most maxBytes under dir. A cache that
// cannot write still passes requests on; it tells warn, once.
func New(dir string, maxBytes int64, warn func(error)) *Cache {
	return &Cache{disk: newDisk(dir, maxBytes, warn), flights: map[flightID]*flight{}}
}

// A Caller is one call's way to the server, and its own bounds on waiting.
type Caller struct {
	// Send sends a request, as often as it takes. When others may be waiting for
	// the reply, it runs on a goroutine of its own and shared is not nil.
	Send func(req *http.Request, shared *Shared) Reply
	// Affords reports whether this caller would wait until the given time.
	Affords func(until time.Time) bool
	// Deadline, unless zero, ends this caller's waiting for another's request.
	Deadline time.Time
	// Stop, once closed, ends this caller's waiting for another's request.
	Stop <-chan struct{}
	// Group keeps apart callers that must not wait for each other. It is comparable.
	Group any
	// Fresh keeps a read out of the cache altogether. A write still drops what it outdates.
	Fresh bool
}

// Shared ties a request to the callers who are waiting for its reply.
type Shared struct {
	// Stop is closed when the sender stops or leaves. An attempt in flight should
	// finish, for the others' sake, and no further one should start.
	Stop <-chan struct{}
	// Waiting must be told of each wait, so that the others can judge it for themselves.
	Waiting func(until time.Time)
}

// A Reply is what sending a request came to.
type Reply struct {
	Response *http.Response
	Err      error
	Sent     time.Time // when the last attempt left
	// SentAs is the request as it left, after whatever changed it on the way down.
	SentAs []*http.Request
	// Answer reports that Response answers the request: it is no refusal and no passing failure.
	Answer bool
	// GaveUp reports that Err is due to the sender's own bounds.
	GaveUp bool
}

// Do answers req from the disk, from an identical request in flight, or through
// caller. It also reports whether the response is other than what caller's own Send returned.
func (c *Cache) Do(req *http.Request, caller Caller) (resp *http.Response, reused bool, err error) {
	if caller.Fresh || !isPlainRead(req) {
		reply := caller.Send(req, nil)
		if !wire.Reads(req.Method) {
			// Even a write that failed may have been applied.
			c.invalidate(changedBy(req, reply.Response))
		}
		return reply.Response, false, reply.Err
	}
	id := flightID{keyOf(req), caller.Group}
	for req.Context().Err() == nil {
		f, first := c.join(req.Context(), id)
		if first {
			return f.lead(req, caller)
		}
		switch f.follow(req.Context(), caller) {
		case share:
			return f.copyFor(req, "collapsed"), true, nil
		case sendAlone:
			f.leave()
			reply := caller.Send(req, nil)
			return reply.Response, false, reply.Err
		case startOver:
			f.leave()
		}
	}
	return nil, false, req.Context().Err()
}

// join adds a member to the flight with this id, making one if there is none.
func (c *Cache) join(ctx context.Context, id flightID) (f *flight, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f = c.flights[id]; f == nil {
		f, first = newFlight(ctx, c, id), true
		c.flights[id] = f
	}
	f.members++
	return f, first
}

// invalidate drops what is known of the given resources, since a write may
// have changed them. A read that is already in flight may predate the write,
// so it takes no more members and its reply is not kept.
func (c *Cache) invalidate(resources []digest) {
	for _, resource := range resources {
		c.mu.Lock()
		for id, f := range c.flights {
			if id.key.resource == resource {
				f.outdated.Store(true)
				delete(c.flights, id)
			}
		}
		c.mu.Unlock()
		c.disk.removeResource(resource)
	}
}
