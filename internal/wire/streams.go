package wire

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/heed/heed/internal/secret"
)

// Streams are HTTP/2 connections that heed keeps itself, for writes with no body. On its
// own connections net/http begins to send such a write again without saying why, so
// one that the server turned away unread looks like one that it may have applied.
type Streams struct {
	mu    sync.Mutex
	conns []streamConn
}

type streamConn struct {
	*http.ClientConn
	streamWay
}

// A streamWay is what requests must have in common to share a connection.
type streamWay struct {
	base          *http.Transport
	origin, proxy string
}

// carrier returns what the attempt is sent through: its base, or one of the streams.
func (a *Attempt) carrier(req *http.Request) (http.RoundTripper, error) {
	base, direct := a.Base.(*http.Transport)
	if !a.Once || hasBody(req) || !direct || !a.Peer.http2.Load() || a.Proxy == nil && proxiesHost(base, req.URL) {
		return a.Base, nil
	}
	way := streamWay{base, secret.Origin(req.URL), fmt.Sprint(a.Proxy)}
	a.trace.dialing.Store(true)
	conn := a.Streams.reserve(way, nil)
	if conn == nil {
		host, err := httpguts.PunycodeHostPort(req.URL.Hostname())
		if err == nil {
			conn, err = base.NewClientConn(req.Context(), req.URL.Scheme, net.JoinHostPort(host, req.URL.Port()))
		}
		if err != nil && says(err, "http: HTTP/2 implementation does not support") {
			return base, nil
		} else if err != nil {
			return nil, err
		}
		conn = cmp.Or(a.Streams.reserve(way, conn), conn) // if it is unusable already, sending says why
	}
	a.trace.connected.Store(true)
	return conn, nil
}

// proxiesHost reports whether a new connection would go through a proxy. net/http chooses that by the bare host.
func proxiesHost(base *http.Transport, u *url.URL) bool {
	if base.Proxy == nil {
		return false
	}
	proxy, err := base.Proxy(&http.Request{URL: &url.URL{Scheme: u.Scheme, Host: u.Hostname(), Path: "/"}, Header: http.Header{}})
	return proxy != nil || err != nil
}

// reserve takes a stream on the oldest connection that has room, or returns nil.
// fresh, unless it is nil, is a new connection, which is kept only if it is needed.
func (s *Streams) reserve(way streamWay, fresh *http.ClientConn) *http.ClientConn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fresh != nil {
		s.conns = append(s.conns, streamConn{fresh, way})
	}
	s.conns = slices.DeleteFunc(s.conns, func(c streamConn) bool { return c.Err() != nil })
	i := slices.IndexFunc(s.conns, func(c streamConn) bool { return c.streamWay == way && c.Reserve() == nil })
	if i < 0 {
		return nil
	}
	if fresh != nil && s.conns[i].ClientConn != fresh {
		fresh.Close()
	}
	return s.conns[i].ClientConn
}

func (s *Streams) closeIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.conns {
		if c.InFlight() == 0 {
			c.Close()
		}
	}
}
