package heed

import (
	"context"
	"net/http"
	"net/url"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/secret"
)

// An outgoing proxy has limits of its own. They get a scope of their own, named
// by the proxy's address alone so that a new session name is no way round them.

// findProxy returns the proxy that req will go through, if the base transport lets that be seen.
func (t *Transport) findProxy(req *http.Request) *url.URL {
	base, ok := t.baseFor(nil).(*http.Transport)
	if !ok || base.Proxy == nil {
		return nil
	}
	proxy, _ := base.Proxy(req) // sending will meet any error again, and report it
	return proxy
}

// baseFor returns the transport for requests through the given proxy, or through none.
func (t *Transport) baseFor(proxy *url.URL) http.RoundTripper {
	base := t.base
	if base == nil {
		base = defaultBase()
	}
	if proxy == nil {
		return base
	}
	if t.tunnelling.Load() == nil {
		t.tunnelling.CompareAndSwap(nil, keepingRefusals(base.(*http.Transport)))
	}
	return t.tunnelling.Load()
}

// keepingRefusals returns a copy of base that reports a refused CONNECT as a
// ProxyError. net/http keeps only the status text, and drops the wait.
func keepingRefusals(base *http.Transport) *http.Transport {
	tunnelling := base.Clone()
	// A function that picks among proxies is asked once for a call, so a refusal never moves it to another.
	tunnelling.Proxy = func(req *http.Request) (*url.URL, error) {
		if a, ok := req.Context().Value(attemptKey{}).(*attempt); ok && a.x.proxy != nil && a.x.req.URL.Host == req.URL.Host {
			return a.x.proxy, nil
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

func (x *exchange) openProxyScope() (*shared, error) {
	address := secret.Origin(x.proxy)
	return x.scope.hub.open("proxy:"+address, address)
}

// admit returns once both the scope and the outgoing proxy are open.
func (x *exchange) admit() error {
	if x.proxy == nil {
		return x.await(x.scope, &x.asking)
	}
	proxy, err := x.openProxyScope()
	if err != nil {
		return err
	}
	defer proxy.close()
	for peek := (&asking{peeking: true}); ; x.giveBack() {
		if err := x.await(proxy, peek); err != nil {
			return err
		}
		if err := x.await(x.scope, &x.asking); err != nil {
			return err
		}
		// The proxy may have been paused during the wait for the scope.
		if err := proxy.update(x.req.Context(), peek, nil, x.transport); err == nil && peek.decision.Go() {
			return nil
		}
	}
}

func (x *exchange) pauseProxy(a *attempt) {
	if x.proxy == nil {
		return // a transport underneath has done it
	}
	if proxy, err := x.openProxyScope(); err == nil {
		defer proxy.close()
		outcome := a.outcome
		x.tell(proxy, changeFunc(func(state *gate.State, now gate.Instant) { state.Refuse(&outcome, now) }))
	}
}
