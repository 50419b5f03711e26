// Package heed gets HTTP requests through rate-limited APIs as fast as they
// allow. The server decides how long to wait, everyone who shares the limit
// waits together, and no write is applied twice.
//
// [NewClient] needs no options. Its waits are shared across the process, and
// with [WithMachineStore] or [WithStore] across processes and hosts.
package heed

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/heed/heed/internal/cache"
	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/secret"
)

// A Transport is an [http.RoundTripper] that waits as servers ask, paces itself
// to their limits, and sends a request again only when that is safe. The zero
// value works like the result of NewTransport(nil).
type Transport struct {
	base       http.RoundTripper
	tunnelling atomic.Pointer[http.Transport] // a copy of base, for requests through a proxy
	settings   settings
	own        *hub
	err        error
	advice     adviser
	cache      *cache.Cache // nil for none
}

// NewTransport returns a transport that sends through base, or through a copy
// of [http.DefaultTransport] if base is nil.
func NewTransport(base http.RoundTripper, opts ...Option) *Transport {
	t := &Transport{base: base, settings: applyOptions(opts)}
	switch {
	case t.settings.machine:
		t.own, t.err = machineHub()
	case t.settings.store != nil:
		t.own = newHub(t.settings.store)
		t.own.backup = t.settings.backup
	}
	if t.settings.cacheSize > 0 && t.err == nil {
		t.err = t.openCache()
	}
	return t
}

// NewClient returns a client that sends through a new [Transport].
func NewClient(opts ...Option) *http.Client {
	return &http.Client{Transport: NewTransport(nil, opts...)}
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

func (t *Transport) hub() (*hub, error) {
	if t.own != nil || t.err != nil {
		return t.own, t.err
	}
	return processHub(), nil
}

// RoundTrip sends req once its scope is open, and again while that is safe and useful.
//
// It returns a response that is final, or the last one when the attempts have
// run out. Otherwise the error is a [*DeferredError], [*UncertainError],
// [*ReviewError], [*CostError], [*ProxyError], [ErrStopped], the context's, or the base transport's.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL == nil {
		closeBody(req.Body)
		return nil, errors.New("heed: the request has no URL")
	}
	if leftOrigin(req) {
		req = withoutCredentials(req)
	}
	if t.cache != nil {
		return t.throughCache(req)
	}
	return t.exchange(req, nil)
}

func (t *Transport) exchange(req *http.Request, w *watcher) (*http.Response, error) {
	x := new(exchange)
	x.waiter.watcher = w
	if err := x.prepare(t, req); err != nil {
		closeBody(req.Body)
		return nil, err
	}
	defer x.scope.close()
	x.proxy = t.findProxy(req)
	if x.admittedAlready() {
		return x.passThrough()
	}
	resp, err := x.run()
	err = x.conclude(err)
	if x.call.Report != nil {
		*x.call.Report = x.report.export(x.scope.name)
	}
	return resp, err
}

// Scope returns the name of req's scope. It holds no secret.
func (t *Transport) Scope(req *http.Request) string {
	x := exchange{req: req, call: callIn(req.Context()), origin: secret.Origin(req.URL)}
	x.settings = t.settings.forURL(req.URL, x.origin)
	return x.scopeName(new(jsonBody))
}

// Route returns a short key for the kind of request that req is, within its
// scope. A server may keep separate quotas for different routes, so a queue
// should not hold one route's requests behind another's.
func (t *Transport) Route(req *http.Request) string {
	return queueKey(req, new(jsonBody).payload(req).Model)
}

// CloseIdleConnections closes those of the base transport, as [http.Client] expects.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.baseFor(nil).(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
	if tunnelling := t.tunnelling.Load(); tunnelling != nil {
		tunnelling.CloseIdleConnections()
	}
}

// Close tells the store that this process has left its scopes, and closes idle
// connections. It is optional: the entries would expire within seconds.
func (t *Transport) Close() error {
	t.CloseIdleConnections()
	if t.own == nil {
		return nil
	}
	h := t.own
	leave := changeFunc(func(state *gate.State, _ gate.Instant) { state.Leave(h.host, h.pid) })
	var errs []error
	for _, s := range slices.DeleteFunc(h.all(), (*shared).leftAlready) {
		errs = append(errs, s.update(context.Background(), leave, nil, t))
	}
	return errors.Join(errs...)
}

// leftAlready reports that the store has nothing to be told: the lease has run out, or is still needed.
func (s *shared) leftAlready() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.users) == 0 && s.renewal != nil && s.renewal.Stop() {
		s.renewal = nil
	}
	return len(s.users) > 0 || s.refs.Load() > 0 || s.state == nil || s.state.Processes() == 0 || localNow()-s.touched > gate.Lease
}
