package heed

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/store"
	"github.com/heed/heed/verdict"
)

// An Option changes a setting of a [Transport].
type Option func(*settings)

// settings are what the options set. Zero values mean the defaults.
type settings struct {
	store     store.Store
	backup    store.Store
	machine   bool
	listeners []func(Event)
	apis      []api
	cacheDir  string
	cacheSize int64 // zero for no cache

	scope              Scope
	limits             gate.Limits
	maxWait            time.Duration
	attemptTimeout     time.Duration
	refusals, errors   int
	keyHeader          string
	keyLifetime        time.Duration
	repeatable         bool
	unreadableAsAbsent bool
	hooks              []verdict.Hook
	prepare            func(*http.Request) error

	err error // an option that cannot be obeyed
}

const (
	defaultMaxWait     = 2 * time.Minute
	defaultKeyLifetime = 50 * time.Minute // some APIs keep a key for only an hour
)

// For applies opts, on top of the others, only to requests under prefix: a
// host ("api.example.com") or a URL ("https://api.example.com/v2"). The longest
// prefix that matches is used. The store, the cache and the listeners cannot be set this way.
//
// A rate or a concurrency binds the whole scope. To keep one to a path, give
// the path a scope of its own with [Scope.Paths].
func For(prefix string, opts ...Option) Option {
	return func(s *settings) { s.apis = append(s.apis, newAPI(prefix, opts)) }
}

// WithStore shares waits with everyone who uses the same store. The caller closes it.
func WithStore(st store.Store) Option {
	return func(s *settings) { s.store, s.machine = st, false }
}

// WithBackup keeps a copy of the state in local, a store on this host. A process
// that starts while the store given to [WithStore] is down or empty then still
// keeps to the pauses that the host knew. The caller closes it.
func WithBackup(local store.Store) Option { return func(s *settings) { s.backup = local } }

// WithMachineStore shares waits with this user's other processes, the heed
// command among them, through files under HEED_HOME or the user's own folders.
func WithMachineStore() Option { return func(s *settings) { s.store, s.machine = nil, true } }

// WithScope says which requests share a limit.
func WithScope(scope Scope) Option { return func(s *settings) { s.scope = scope } }

// WithRate keeps each scope within all the given rates, counting everyone who
// shares it. Requests are spread evenly over the shortest period; longer ones are caps.
// The zero Rate is no limit. Any other needs a Count and a Per, or every call fails.
func WithRate(rates ...Rate) Option {
	var limits []gate.Rate
	var err error
	for _, r := range rates {
		if r.Count > 0 && r.Per > 0 {
			limits = append(limits, gate.Rate(r))
		} else if r != (Rate{}) {
			err = fmt.Errorf("heed: WithRate: a Count of %d and a Per of %v is no rate: set both, as in Rate{Count: 2, Per: time.Second}", r.Count, r.Per)
		}
	}
	return func(s *settings) { s.limits.Rates, s.err = limits, cmp.Or(s.err, err) }
}

// WithConcurrency bounds each scope's requests in flight, counting everyone who
// shares it. A request is in flight until its body is closed or read to the end.
func WithConcurrency(n int) Option { return func(s *settings) { s.limits.Concurrency = n } }

// WithMaxWait bounds each single wait; a longer one ends the call at once with
// a [DeferredError]. The default is the context's deadline or, without one, two minutes.
func WithMaxWait(d time.Duration) Option { return func(s *settings) { s.maxWait = d } }

// WithAttemptTimeout bounds how long one attempt may go without a response
// header, or without progress in sending its body. The default is a minute for
// GET, HEAD and OPTIONS, and ten for the rest, since a write that is given up
// on is uncertain. A negative value means no bound.
func WithAttemptTimeout(d time.Duration) Option { return func(s *settings) { s.attemptTimeout = d } }

// WithAttempts sets how many refusals, and how many errors, end a call. Zero
// keeps a default: 20 refusals and 4 errors.
func WithAttempts(refusals, errors int) Option {
	return func(s *settings) { s.refusals, s.errors = refusals, errors }
}

// WithIdempotencyKeys declares that the API honours idempotency keys in the
// given header, so heed adds one to each write that has none.
func WithIdempotencyKeys(header string) Option {
	return func(s *settings) { s.keyHeader = http.CanonicalHeaderKey(header) }
}

// WithKeyLifetime says how long the API remembers an idempotency key. The default is 50 minutes.
func WithKeyLifetime(d time.Duration) Option { return func(s *settings) { s.keyLifetime = d } }

// WithRepeatable declares that applying any request twice does no harm.
func WithRepeatable() Option { return func(s *settings) { s.repeatable = true } }

// WithUnreadableAsAbsent backs off from an unreadable Retry-After instead of
// stopping with a [ReviewError].
func WithUnreadableAsAbsent() Option { return func(s *settings) { s.unreadableAsAbsent = true } }

// WithHook adds a hook for an API's own codes. Hooks run in the order given.
func WithHook(hook verdict.Hook) Option {
	return func(s *settings) { s.hooks = append(slices.Clip(s.hooks), hook) }
}

// WithPrepare calls prepare on a copy of the request before each attempt, after
// any wait: the place to attach a fresh token or signature. The scope stays as it was.
func WithPrepare(prepare func(*http.Request) error) Option {
	return func(s *settings) { s.prepare = prepare }
}

// WithEvents adds a listener. Requests wait for it, so it must be quick and safe
// for concurrent use, and must not call the transport.
func WithEvents(listen func(Event)) Option {
	return func(s *settings) { s.listeners = append(slices.Clip(s.listeners), listen) }
}

// WithLogger logs each event at its level. A nil logger means [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return WithEvents(func(e Event) { e.log(cmp.Or(logger, slog.Default())) })
}

// An api is the options given with [For], and the requests that they apply to.
type api struct {
	origin string // or, without "://", a host
	path   string
	opts   []Option

	settings *settings // all the options, applied
}

func newAPI(prefix string, opts []Option) api {
	if u, err := url.Parse(prefix); err == nil && strings.Contains(prefix, "://") {
		return api{origin: secret.Origin(u), path: u.Path, opts: opts}
	}
	host, path, _ := strings.Cut(prefix, "/")
	return api{origin: strings.ToLower(host), path: "/" + path, opts: opts}
}

func (a *api) covers(u *url.URL, origin string) bool {
	sameHost := a.origin == origin || strings.EqualFold(a.origin, u.Host) || strings.EqualFold(a.origin, u.Hostname())
	return sameHost && under(u.Path, a.path)
}

func applyOptions(opts []Option) settings {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	for i := range s.apis {
		own := s
		own.apis = nil
		for _, opt := range s.apis[i].opts {
			opt(&own)
		}
		s.apis[i].settings, s.err = &own, own.err
	}
	return s
}

// forURL returns the settings of the API that covers u most closely.
func (s *settings) forURL(u *url.URL, origin string) *settings {
	var best *api
	for i := range s.apis {
		a := &s.apis[i]
		if a.covers(u, origin) && (best == nil || len(a.path) > len(best.path) || len(a.path) == len(best.path) && len(a.origin) >= len(best.origin)) {
			best = a
		}
	}
	if best == nil {
		return s
	}
	return best.settings
}
