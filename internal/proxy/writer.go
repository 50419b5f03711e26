package proxy

import (
	"bufio"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"
)

// A stallWriter gives up on a caller that stops reading, which would otherwise
// keep its place and its share of the scope's concurrency for ever. The deadline
// runs only during a write, so a stream may be idle for any time.
//
// Setting a deadline fails only on a connection whose writes fail too.
type stallWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	stall   time.Duration
}

func (w *stallWriter) arm()    { _ = w.control.SetWriteDeadline(time.Now().Add(w.stall)) }
func (w *stallWriter) disarm() { _ = w.control.SetWriteDeadline(time.Time{}) }

func (w *stallWriter) Write(p []byte) (int, error) {
	w.arm()
	defer w.disarm()
	return w.ResponseWriter.Write(p)
}

func (w *stallWriter) FlushError() error {
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

func (w *stallWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := w.control.Hijack()
	if err != nil {
		return nil, nil, err
	}
	return &stallConn{conn, buffered.Reader, w.stall}, buffered, nil
}

// A stallConn does the same for an upgraded connection.
type stallConn struct {
	net.Conn
	reader *bufio.Reader // may hold what the caller sent ahead of the upgrade
	stall  time.Duration
}

func (c *stallConn) Read(p []byte) (int, error) {
	if c.reader.Buffered() > 0 {
		return c.reader.Read(p)
	}
	return c.Conn.Read(p)
}

func (c *stallConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.stall))
	return c.Conn.Write(p)
}

// CloseWrite lets the reverse proxy pass on a half-close.
func (c *stallConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}

type copyBuffer = [32 << 10]byte

// A bufferPool saves the reverse proxy from making a buffer for every reply.
type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buf, ok := p.pool.Get().(*copyBuffer); ok {
		return buf[:]
	}
	return new(copyBuffer)[:]
}

func (p *bufferPool) Put(buf []byte) { p.pool.Put((*copyBuffer)(buf)) }
