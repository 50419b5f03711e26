// Package cache saves requests. Identical reads in flight are sent once, and
// replies are kept on disk and revalidated, as by a private cache in RFC 9111.
//
// It sits outside the retry loop, so a reply from the cache takes no turn and
// its headers are never mistaken for news of a quota.
//
// The size limit counts file sizes, not the file system's blocks. No URL, request
// header or Set-Cookie is written.
package cache

import (
	"context"
	"fmt"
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
	// Send sends a request, as often as it takes. When others may be waiting for the
	// reply, it runs on a goroutine of its own and tells waiting when each wait ends.
	Send func(req *http.Request, waiting func(until time.Time)) Reply
	// Affords reports whether this caller can go on waiting, and until the given time at least.
	Affords func(until time.Time) bool
	// Stop, once closed, ends this caller's waiting for another's request.
	Stop <-chan struct{}
	// Group keeps apart callers that must not wait for each other. It is comparable.
	Group any
	// Fresh keeps a read out of the cache altogether. A write still drops what it outdates.
	Fresh bool
}

// A Reply is what a request came to.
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
	// Reused reports that the cache made Response, and not this caller's Send.
	Reused bool
}

// Do answers req from the disk, from an identical request in flight, or through caller.
func (c *Cache) Do(req *http.Request, caller Caller) Reply {
	asked := parseDirectives(req.Header)
	if caller.Fresh || !isPlainRead(req) || asked.has("no-store") {
		if asked.has("only-if-cached") && wire.Reads(req.Method) && !caller.Fresh && req.Body == nil {
			return notStored.reply("detail=only-if-cached", http.Header{})
		}
		reply := caller.Send(req, nil)
		if !wire.Reads(req.Method) { // even a write that failed may have been applied
			c.invalidate(req, reply.Response)
		}
		return reply
	}
	for req.Context().Err() == nil {
		m, first := c.join(req, flightID{keyOf(req), fmt.Sprint(asked), caller.Group})
		if first {
			return m.lead(caller)
		}
		ended := m.follow(caller)
		if ended && m.shared != nil {
			return m.receive(m.shared.reply("collapsed", withoutCookies(m.shared.header)))
		}
		if m.leave(); !ended || !m.abandoned {
			return caller.Send(req, nil)
		}
	}
	return Reply{Err: req.Context().Err()}
}

// join makes req a member of the flight with this id, which is new if there is none.
func (c *Cache) join(req *http.Request, id flightID) (m *member, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.flights[id]
	if f == nil {
		f = &flight{Cache: c, id: id, done: make(chan struct{})}
		f.ctx, f.cancel = context.WithCancel(context.WithoutCancel(req.Context()))
		c.flights[id] = f
	}
	return &member{f, req, sync.OnceValue(f.loseMember)}, f.members.Add(1) == 1
}

// invalidate drops what is known of the resources that a write may have changed. A read
// in flight may predate the write, so it takes no more members and its reply is not kept.
func (c *Cache) invalidate(write *http.Request, resp *http.Response) {
	for _, resource := range changedBy(write, resp) {
		c.mu.Lock()
		for id, f := range c.flights {
			if id.key.resource == resource {
				f.outdated.Store(true)
				delete(c.flights, id)
			}
		}
		c.mu.Unlock()
		c.disk.remove(stem(resource) + "*")
	}
}
