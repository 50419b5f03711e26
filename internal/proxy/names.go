package proxy

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"sync"
)

// net/http hands over a request with its header names made canonical, so their
// spelling is taken from the bytes on their way in. It is only ever applied to
// a header of that name, so a misreading can change nothing but capitals.

// maxHead bounds what is kept of a request's start.
const maxHead = 32 << 10

type headListener struct{ net.Listener }

func (l headListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		return &headConn{TCPConn: tcp}, nil
	}
	return conn, err
}

// A headConn keeps the start of the latest request.
type headConn struct {
	*net.TCPConn
	mu    sync.Mutex
	head  []byte
	taken bool
}

func (c *headConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.taken {
		c.head = append(c.head, p[:min(n, maxHead-len(c.head))]...)
	}
	return n, err
}

// expectHead is a ConnState hook that makes an idle connection keep the next request's start.
func expectHead(conn net.Conn, state http.ConnState) {
	if c, ok := conn.(*headConn); ok && state == http.StateIdle {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.head, c.taken = c.head[:0], false
	}
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// namesIn returns the names of r's headers that its caller did not spell in the usual way.
func namesIn(r *http.Request) (names []string) {
	c, ok := r.Context().Value(connKey{}).(*headConn)
	if !ok {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.taken = true; r.ProtoMajor != 1 {
		return nil
	}
	head, _, _ := bytes.Cut(c.head, []byte("\r\n\r\n"))
	for line := range bytes.Lines(head) {
		name, _, _ := bytes.Cut(line, []byte(":"))
		if r.Header[string(name)] == nil && r.Header.Values(string(name)) != nil {
			names = append(names, string(name))
		}
	}
	return names
}
