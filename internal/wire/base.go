package wire

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/heed/heed/internal/secret"
)

// A Base is the transport that heed sends through. The zero value is a copy of [http.DefaultTransport].
type Base struct {
	Transport  http.RoundTripper
	tunnelling atomic.Pointer[http.Transport] // a copy of it, for requests through a proxy
}

// defaultBase keeps enough idle connections for many callers, where net/http keeps two.
var defaultBase = sync.OnceValue(func() http.RoundTripper {
	base := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}
	if standard, ok := http.DefaultTransport.(*http.Transport); ok {
		base = standard.Clone()
	}
	base.MaxIdleConns, base.MaxIdleConnsPerHost = 1024, 256
	return base
})

func (b *Base) transport() http.RoundTripper {
	if b.Transport == nil {
		return defaultBase()
	}
	return b.Transport
}

// For returns the transport for req, and the proxy that it will go through if that can be seen.
func (b *Base) For(req *http.Request) (http.RoundTripper, *url.URL) {
	base := b.transport()
	standard, ok := base.(*http.Transport)
	if !ok || standard.Proxy == nil {
		return base, nil
	}
	proxy, _ := standard.Proxy(req) // sending will meet any error again, and report it
	if proxy == nil {
		return base, nil
	}
	if b.tunnelling.Load() == nil {
		b.tunnelling.CompareAndSwap(nil, keepingRefusals(standard))
	}
	return b.tunnelling.Load(), proxy
}

// CloseIdleConnections closes those of the transport and of its copy.
func (b *Base) CloseIdleConnections() {
	if base, ok := b.transport().(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
	if tunnelling := b.tunnelling.Load(); tunnelling != nil {
		tunnelling.CloseIdleConnections()
	}
}

// keepingRefusals returns a copy of base that reports a refused CONNECT as a
// ProxyError. net/http keeps only the status text, and drops the wait.
func keepingRefusals(base *http.Transport) *http.Transport {
	tunnelling := base.Clone()
	// A function that picks among proxies is asked once for a call, so a refusal never moves it to another.
	tunnelling.Proxy = func(req *http.Request) (*url.URL, error) {
		if a := Outer(req.Context()); a != nil && a.Base == http.RoundTripper(tunnelling) {
			return a.Proxy, nil
		}
		return base.Proxy(req)
	}
	tunnelling.OnProxyConnectResponse = func(ctx context.Context, proxy *url.URL, connect *http.Request, resp *http.Response) error {
		if base.OnProxyConnectResponse != nil {
			if err := base.OnProxyConnectResponse(ctx, proxy, connect, resp); err != nil {
				return err
			}
		}
		if resp.StatusCode == http.StatusOK {
			return nil
		}
		return &ProxyError{Proxy: secret.Origin(proxy), StatusCode: resp.StatusCode, Header: resp.Header}
	}
	return tunnelling
}

// A ProxyError reports a proxy that refused to open a tunnel. The request was not sent.
type ProxyError struct {
	Proxy      string // its scheme and host
	StatusCode int
	Header     http.Header
}

func (e *ProxyError) Error() string {
	return fmt.Sprintf("heed: not sent: the proxy %s answered CONNECT with %d %s", e.Proxy, e.StatusCode, http.StatusText(e.StatusCode))
}
