// Package heed gets HTTP requests through rate-limited APIs as fast as they
// allow. The server decides how long to wait, everyone who shares the limit
// waits together, and no write is applied twice.
//
// [NewClient] needs no options. Its waits are shared across the process, and
// with [WithMachineStore] or [WithStore] across processes and hosts.
package heed

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/heed/heed/internal/admit"
	"github.com/heed/heed/internal/cache"
	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/home"
	"github.com/heed/heed/internal/payload"
	"github.com/heed/heed/internal/replica"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/watch"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/store"
	"github.com/heed/heed/store/filestore"
)

// A Transport is an [http.RoundTripper] that waits as servers ask, paces itself
// to their limits, and sends a request again only when that is safe. The zero
// value works like the result of NewTransport(nil).
type Transport struct {
	base     wire.Base
	settings settings
	own      *admit.Scopes // nil without a store
	cache    *cache.Cache  // nil for none
	advice   adviser
	err      error // from the options; every call returns it
}

// NewTransport returns a transport that sends through base, or through
// [http.DefaultTransport] if base is nil: a copy that keeps more idle connections, unless it has been replaced.
func NewTransport(base http.RoundTripper, opts ...Option) *Transport {
	t := &Transport{base: wire.Base{Transport: base}, settings: applyOptions(opts)}
	s := &t.settings
	if t.err = s.err; s.machine && t.err == nil {
		s.store, t.err = machineStore()
	}
	if s.store != nil && t.err == nil {
		t.own = admit.NewScopes(replica.NewLink(s.store, s.backup, t.storeNews))
	}
	if s.cacheSize > 0 && t.err == nil {
		t.err = t.openCache()
	}
	return t
}

// NewClient returns a client that sends through a new [Transport].
func NewClient(opts ...Option) *http.Client {
	return &http.Client{Transport: NewTransport(nil, opts...)}
}

// machineStores holds the file stores by folder. Once opened, they stay open.
var machineStores sync.Map

func machineStore() (store.Store, error) {
	dir, err := home.State()
	if err != nil {
		return nil, fmt.Errorf("heed: %w", err)
	}
	files, err := filestore.Open(filepath.Join(dir, "scopes"))
	if err != nil {
		return nil, fmt.Errorf("heed: %w (set HEED_HOME to a folder that you can write to)", err)
	}
	first, known := machineStores.LoadOrStore(dir, files)
	if known {
		files.Close()
	}
	return first.(store.Store), nil
}

// processScopes serve every transport that has no store.
var processScopes = sync.OnceValue(func() *admit.Scopes { return admit.NewScopes(replica.NewLink(nil, nil, nil)) })

func (t *Transport) scopes() (*admit.Scopes, error) {
	if t.own != nil || t.err != nil {
		return t.own, t.err
	}
	return processScopes(), nil
}

// RoundTrip sends req once its scope is open, and again while that is safe and useful.
//
// It returns a response that is final, or the last one when the attempts have
// run out. Otherwise the error is a [*DeferredError], [*UncertainError],
// [*ReviewError], [*CostError], [*ProxyError], [*CertificateError], [ErrStopped], the context's, or the base transport's.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL == nil {
		closeBody(req.Body)
		return nil, errors.New("heed: the request has no URL")
	}
	if wire.LeftOrigin(req) {
		req = wire.WithoutCredentials(req)
	}
	// An outer transport would take a reply from the cache for the server's word, and a stand-in does not say whose a token is.
	if t.cache != nil && wire.Outer(req.Context()) == nil && wire.TokensFor(req) == nil {
		return t.throughCache(req)
	}
	return t.exchange(req, nil)
}

// exchange makes one call, which follower follows unless it is nil.
func (t *Transport) exchange(req *http.Request, follower watch.Observer) (resp *http.Response, err error) {
	x := exchange{body: req.Body}
	if err := x.open(t, req); err != nil {
		closeBody(req.Body)
		return nil, err
	}
	defer x.close()
	if follower != nil {
		x.observers, x.claim.Watched = append(watch.All{follower}, x.observers...), true
	}
	if err := x.setSender(); err != nil {
		return nil, err
	}
	if x.admittedAlready() {
		return x.passThrough()
	}
	if resp, err = x.run(); err != nil {
		err = x.conclude(err)
	}
	if x.call.Report != nil {
		*x.call.Report = x.report()
	}
	return resp, err
}

func (x *exchange) close() {
	closeBody(x.body)
	if x.scope.Close(); x.claim.Proxy != nil {
		x.claim.Proxy.Close()
	}
}

// Scope returns the name of req's scope. It holds no secret.
func (t *Transport) Scope(req *http.Request) string {
	var x terms
	x.locate(t, req)
	return x.scopeName(&payload.Body{Of: req})
}

// Route returns a short key for the kind of request that req is, within its
// scope. A server may keep separate quotas for different routes, so a queue
// should not hold one route's requests behind another's.
func (t *Transport) Route(req *http.Request) string {
	const spread = 64 // few enough values to have a queue for each
	route := gate.RouteOf(req.Method, req.URL.Path, (&payload.Body{Of: req}).Says().Model)
	key := route.Model + route.Group%spread
	// Ids as long as Discord's name resources with a quota each.
	for segment := range strings.SplitSeq(req.URL.Path, "/") {
		if len(segment) >= 17 && strings.Trim(segment, "0123456789") == "" {
			key += spread * (gate.Hash(route.Major, req.Method+secret.Path(req.URL.Path)) % spread)
			break
		}
	}
	return strconv.FormatUint(key, 36)
}

// CloseIdleConnections closes those of the base transport, as [http.Client] expects.
func (t *Transport) CloseIdleConnections() { t.base.CloseIdleConnections(t) }

// Close tells the store that this process has left its scopes, and closes idle
// connections. It is optional: the entries would expire within seconds.
func (t *Transport) Close() (err error) {
	if t.CloseIdleConnections(); t.own != nil {
		for _, scope := range t.own.List() {
			err = errors.Join(err, scope.Leave())
		}
	}
	return err
}
