package wire

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/heed/heed/internal/secret"
)

// A Base is the transport that heed sends through. The zero value stands for [http.DefaultTransport].
type Base struct {
	Transport  http.RoundTripper
	Streams    Streams
	tunnelling sync.Map    // a copy of each *http.Transport, for requests through a proxy
	inDefault  atomic.Bool // http.DefaultTransport leads back here
}

// A Router is a base transport that picks among others, as for several client certificates.
type Router interface {
	For(*http.Request) http.RoundTripper
}

// builtIn is net/http's own default, unless that was replaced even before heed was loaded.
var builtIn, _ = http.DefaultTransport.(*http.Transport)

// roomy keeps enough idle connections for many callers, where net/http keeps two.
var roomy = sync.OnceValue(func() *http.Transport {
	base := cmp.Or(builtIn, &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}).Clone()
	base.MaxIdleConns, base.MaxIdleConnsPerHost = 1024, 256
	return base
})

// transport looks at http.DefaultTransport for each call, as [http.Client] does.
func (b *Base) transport(ctx context.Context, self http.RoundTripper) http.RoundTripper {
	if b.Transport != nil {
		return b.Transport
	}
	if ctx.Value(viaDefault{b}) != nil {
		b.inDefault.Store(true)
	}
	switch standard, ok := http.DefaultTransport.(*http.Transport); {
	case ok && standard != builtIn:
		return standard
	case ok, http.DefaultTransport == self, http.DefaultTransport == nil, b.inDefault.Load():
		return roomy()
	}
	return viaDefault{b}
}

// viaDefault sends through a replaced default, and marks the request in case that wraps this very Base.
type viaDefault struct{ from *Base }

func (v viaDefault) RoundTrip(req *http.Request) (*http.Response, error) {
	return http.DefaultTransport.RoundTrip(req.WithContext(context.WithValue(req.Context(), v, true)))
}

// For returns the transport through which self sends req, and the proxy that it will go through if that can be seen.
func (b *Base) For(req *http.Request, self http.RoundTripper) (http.RoundTripper, *url.URL) {
	base := b.transport(req.Context(), self)
	if router, ok := base.(Router); ok {
		base = router.For(req)
	}
	standard, ok := base.(*http.Transport)
	if !ok || standard.Proxy == nil {
		return base, nil
	}
	proxy, _ := standard.Proxy(req) // sending will meet any error again, and report it
	if proxy == nil {
		return base, nil
	}
	tunnelling, known := b.tunnelling.Load(standard)
	if !known {
		tunnelling, _ = b.tunnelling.LoadOrStore(standard, keepingRefusals(standard))
	}
	return tunnelling.(*http.Transport), proxy
}

// CloseIdleConnections closes those of the transport and of its copies.
func (b *Base) CloseIdleConnections(self http.RoundTripper) {
	if base, ok := b.transport(context.Background(), self).(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
	for _, tunnelling := range b.tunnelling.Range {
		tunnelling.(*http.Transport).CloseIdleConnections()
	}
	b.Streams.closeIdle()
}

// keepingRefusals returns a copy of base that reports a refused CONNECT as a
// ProxyError. net/http keeps only the status text, and drops the wait.
func keepingRefusals(base *http.Transport) *http.Transport {
	tunnelling := base.Clone()
	// The copy offers HTTP/2 if base does, but unless it is told to, it would not speak it.
	tunnelling.ForceAttemptHTTP2 = base.TLSNextProto["h2"] != nil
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
