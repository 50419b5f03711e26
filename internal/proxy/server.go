// Package proxy is the sidecar: a reverse proxy that sends its callers'
// requests through heed's transport, so that programs in any language share
// one wait. The waiting and the retrying are the transport's.
//
// It forwards only under its upstreams' URLs, and never CONNECT, a full URL or a path
// with "..". Callers may use HTTP/1.1, or HTTP/2 without TLS. A reply that breaks off
// upstream breaks off for the caller too, and is never replayed. A body is kept for
// resending in memory up to 256 KiB, and beyond that in a private temporary file.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/spool"
)

// The paths that the sidecar answers itself.
const (
	ownPrefix   = "/_heed/"
	HealthPath  = ownPrefix + "health"
	MetricsPath = ownPrefix + "metrics"
)

// The defaults for a [Config].
const (
	DefaultQueue = 1024
	DefaultStall = 30 * time.Second
	DefaultDrain = 25 * time.Second // within the 30 s that Kubernetes allows
)

// beyondQueue is how many requests may be in progress on top of a full queue.
const beyondQueue = 1024

// A Config describes a sidecar. Zero numbers mean the defaults.
type Config struct {
	Upstreams []Upstream
	// Transport is a heed transport, or wraps one.
	Transport http.RoundTripper
	// Token, unless empty, must come with every request but the health check.
	Token string
	// Metrics, unless nil, is served at [MetricsPath].
	Metrics http.Handler
	// Queue is how many requests may be awaiting a reply before the next one is
	// no longer allowed to wait.
	Queue int
	// Stall is how long a caller may leave a reply unread.
	Stall time.Duration
	// Drain is how long requests in flight get to finish when the sidecar stops.
	Drain time.Duration
}

// A Server is a sidecar. It is an [http.Handler].
type Server struct {
	Config
	upstreams map[string]*Upstream
	buffers   bufferPool
	space     *spool.Space

	pending  atomic.Int64   // requests that have no reply yet
	active   sync.WaitGroup // all requests, the upgraded ones that http.Server forgets included
	stopping chan struct{}
}

// New returns a sidecar, or an error if an upstream is not valid.
func New(config Config) (*Server, error) {
	config.Queue = cmp.Or(config.Queue, DefaultQueue)
	config.Stall = cmp.Or(config.Stall, DefaultStall)
	config.Drain = cmp.Or(config.Drain, DefaultDrain)
	s := &Server{
		Config:    config,
		upstreams: map[string]*Upstream{},
		space:     spool.NewSpace(spool.DefaultSpace),
		stopping:  make(chan struct{}),
	}
	for _, up := range config.Upstreams {
		if err := up.check(); err != nil {
			return nil, err
		}
		if s.upstreams[up.Name] != nil {
			return nil, fmt.Errorf("two upstreams would be served at %s/: give each a name of its own, as in NAME=URL", up.Mount())
		}
		if up.Holds && s.Token == "" {
			return nil, fmt.Errorf("it holds a credential for %s, which any program on this machine could spend, so %w", secret.Origin(up.URL), ErrNeedsToken)
		}
		s.upstreams[up.Name] = &up
	}
	return s, nil
}

// TokenVariable is where the command finds the token.
const TokenVariable = "HEED_PROXY_TOKEN"

// ErrNeedsToken refuses to offer the upstreams to the network, or a credential to anyone, with no token.
var ErrNeedsToken = errors.New("the sidecar needs a token: set " + TokenVariable + " to a long random text, and give that to callers as their API key")

// Listen opens addr, which is a host and port, or a port alone for loopback.
func (s *Server) Listen(ctx context.Context, addr string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		host, port = "127.0.0.1", addr
	}
	if s.Token == "" && !isLoopback(host) {
		return nil, fmt.Errorf("to listen on %s, which is not loopback, %w", addr, ErrNeedsToken)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("%w: give another address with --listen, such as 127.0.0.1:0 for any free port", err)
	}
	return listener, nil
}

// errDrainCut reports requests that were still in flight when the drain ended.
var errDrainCut = errors.New("stopped with requests still in flight; their callers were told that the outcome is unknown")

// Serve answers requests on listener until stop is closed, and then drains:
// callers that are waiting are told that nothing was sent, and requests in
// flight get until Drain has passed or ctx ends. It is called at most once.
func (s *Server) Serve(ctx context.Context, listener net.Listener, stop <-chan struct{}) error {
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	server := &http.Server{
		Handler:           s,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext:       withConn,
		ConnState:         expectHead,
		ReadHeaderTimeout: s.Stall,
		// Longer than clients keep a connection, so that none sends a write into one being closed.
		IdleTimeout: time.Hour,
		Protocols:   new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	defer server.Close()

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(headListener{listener}) }()
	select {
	case err := <-failed:
		return err
	case <-stop:
	case <-ctx.Done():
	}
	close(s.stopping)
	defer time.AfterFunc(s.Drain, cut).Stop()
	draining, end := context.WithCancel(context.Background())
	// SDKs repeat a request whose connection just closes, so leave time to say that the outcome is unknown.
	context.AfterFunc(ctx, func() { time.AfterFunc(2*time.Second, end) })
	go func() {
		defer end()
		_ = server.Shutdown(draining)
		s.active.Wait()
	}()
	if <-draining.Done(); ctx.Err() != nil {
		return errDrainCut
	}
	return nil
}

func (s *Server) serveOwn(w http.ResponseWriter, r *http.Request) *problem {
	switch {
	case r.URL.Path == HealthPath:
		_, _ = io.WriteString(w, "ok\n")
	case r.URL.Path == MetricsPath && s.Metrics != nil:
		s.Metrics.ServeHTTP(w, r)
	default:
		return denied(http.StatusNotFound, "the sidecar's own paths are "+HealthPath+" and "+MetricsPath)
	}
	return nil
}
