package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/heed/heed/store"
)

// rest is how long a failure is given to later callers without a new try, so
// that a queue behind a hung server does not time out one caller at a time.
const rest = 200 * time.Millisecond

// A server is the way to one Redis. After any failure it starts over with a new
// client, which finds the primary afresh, whatever the topology.
type server struct {
	config

	mu      sync.Mutex
	link    *link // nil until it is needed
	failure error
	retryAt time.Time
	closed  bool
}

// A link is one attempt to connect, and the client that it gave.
type link struct {
	deadline time.Time // callers stop waiting for it; the attempt goes on
	ready    chan struct{}
	client   valkey.Client
	err      error
}

// run runs a script once. If it fails, the script may or may not have run.
func (s *server) run(ctx context.Context, script *valkey.Lua, key string, args ...string) (valkey.ValkeyResult, error) {
	l, err := s.connect(ctx)
	if err != nil {
		return valkey.ValkeyResult{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	result := script.Exec(bounded, l.client, []string{key}, args)
	if result.Error() == nil {
		return result, nil
	}
	if err := ended(ctx); err != nil {
		return result, err // no fault of the server's
	}
	return result, s.fail(l, result.Error())
}

// read runs a script that is safe to repeat, and repeats it if the connection
// turns out to have been closed while it was idle.
func (s *server) read(ctx context.Context, script *valkey.Lua, key string, args ...string) (valkey.ValkeyResult, error) {
	result, err := s.run(ctx, script, key, args...)
	if errors.Is(err, errLost) {
		return s.run(ctx, script, key, args...)
	}
	return result, err
}

// ended is ctx.Err, except that it does not lag behind a socket with the same deadline.
func ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// connect returns a link that has a client.
func (s *server) connect(ctx context.Context) (*link, error) {
	l, err := s.current()
	if err != nil {
		return nil, err
	}
	select {
	case <-l.ready:
		return l, l.err
	default:
	}
	select {
	case <-l.ready:
		return l, l.err
	case <-time.After(time.Until(l.deadline)):
		return nil, s.explain(os.ErrDeadlineExceeded)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *server) current() (*link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, store.ErrClosed
	case s.link != nil:
	case time.Now().Before(s.retryAt):
		return nil, s.failure
	default:
		s.link = &link{deadline: time.Now().Add(s.timeout), ready: make(chan struct{})}
		go s.dial(s.link)
	}
	return s.link, nil
}

func (s *server) dial(l *link) {
	client, err := valkey.NewClient(s.options)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer close(l.ready)
	switch {
	case err != nil:
		l.err = s.explain(err)
		s.link, s.failure, s.retryAt = nil, l.err, time.Now().Add(rest)
	case s.closed:
		l.err = store.ErrClosed
		go client.Close()
	default:
		l.client = client
	}
}

// errLost marks a connection that broke, where a new one may work at once.
var errLost = errors.New("the connection was lost")

// fail gives up l, and returns the error for its caller.
func (s *server) fail(l *link, cause error) error {
	err := s.explain(cause)
	hung := os.IsTimeout(cause)
	if _, refused := valkey.IsValkeyErr(cause); !refused && !hung {
		err = fmt.Errorf("%w (%w)", err, errLost)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == l {
		go l.client.Close() // which takes a second when the server hangs
		s.link = nil
		if hung { // a server that refuses a write, as a full one does, may still answer a read
			s.failure, s.retryAt = err, time.Now().Add(rest)
		}
	}
	return err
}

func (s *server) close() {
	s.mu.Lock()
	var client valkey.Client
	if s.link != nil {
		client = s.link.client
	}
	s.link, s.closed = nil, true
	s.mu.Unlock()
	if client != nil {
		client.Close()
	}
}

// explain names the server and the cause. It does not wrap the cause: a
// timeout here must not pass for the end of the caller's context.
func (s *server) explain(cause error) error {
	if os.IsTimeout(cause) {
		return fmt.Errorf("%s did not answer within %v", s.name, s.timeout)
	}
	text := cause.Error()
	if _, fromServer := valkey.IsValkeyErr(cause); fromServer {
		text, _, _ = strings.Cut(text, ", with args") // an unknown command is echoed, password and all
	}
	if hint := s.hint(cause); hint != "" {
		return fmt.Errorf("%w: %s: %s (%s)", store.ErrConfig, s.name, hint, text)
	}
	return fmt.Errorf("%s: %s", s.name, text)
}

// hint says what to correct, or nothing if the failure may pass by itself.
func (s *server) hint(cause error) string {
	has := func(text string) bool { return strings.Contains(cause.Error(), text) }
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](cause)
	_, notTLS := errors.AsType[tls.RecordHeaderError](cause)
	sentinel := s.options.Sentinel.MasterSet != ""
	switch {
	case has("WRONGPASS"), has("NOAUTH"), has("invalid password"):
		if sentinel {
			return "check the URL's user and password, and its sentinel_password"
		}
		return "check the URL's user and password"
	case has("NOPERM"), has("can't run this command"), has("can't access"):
		return "allow this user scripts, and the keys {" + s.prefix + "}:*"
	case has("DB index"), has("SELECT is not allowed"):
		return "check the URL's database number"
	case sentinel && (valkey.IsValkeyNil(cause) || has("No such master")):
		return "check the URL's master_set"
	case has("unknown command"), has("cluster support disabled"):
		return "a Sentinel needs master_set in the URL, and only Sentinel and Cluster take addr"
	case untrusted:
		return "check the URL's ca_file and server_name"
	case has("remote error: tls"):
		return "check the URL's cert_file and key_file"
	case notTLS:
		return "it does not speak TLS: use redis://"
	}
	return ""
}

func (s *server) unexpectedReply() error {
	return fmt.Errorf("%s sent a reply that Redis would not", s.name)
}
