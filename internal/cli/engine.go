package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/alert"
	"github.com/heed/heed/internal/config"
	"github.com/heed/heed/internal/home"
	"github.com/heed/heed/internal/journal"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/store"
	"github.com/heed/heed/store/filestore"
	"github.com/heed/heed/store/redisstore"
)

// idleConnsPerHost lets every worker keep its connection between requests.
// net/http keeps two, so with more workers nearly every request would dial.
const idleConnsPerHost = 1024

// An engine is the transport as every command sets it up, with what it needs.
type engine struct {
	transport *heed.Transport
	config    *config.Config
	journal   *journal.Writer

	stateDir  string
	store     store.Store
	storeName string      // its folder, or its URL without the password
	fleet     bool        // other hosts share the store
	backup    store.Store // of a fleet's store, or nil

	tokens  []io.Closer // a renewal needs all the rest, so they are closed first
	closers []io.Closer
}

// engineSetup is what a command adds to its flags. The zero value adds nothing.
type engineSetup struct {
	// options come first, so heed.toml and the flags win over them.
	options []heed.Option
	// tune changes the transport that makes the connections.
	tune func(*http.Transport)
	// notify is shown each event that -v and -q let through. If it is nil, they
	// are printed as lines on stderr.
	notify func(heed.Event)
}

// openEngine builds the transport from the command's own settings, heed.toml
// and the flags, each winning over those before. The caller closes it.
func (a *app) openEngine(flags *engineFlags, setup engineSetup) (*engine, error) {
	cfg, err := a.loadConfig()
	if err != nil {
		return nil, err
	}
	if err := flags.override(cfg); err != nil {
		return nil, err
	}
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.MaxIdleConns, base.MaxIdleConnsPerHost, base.Proxy = 2*idleConnsPerHost, idleConnsPerHost, cfg.ProxyFor
	if setup.tune != nil {
		setup.tune(base)
	}
	wire.HearAlerts(base)
	e := &engine{config: cfg}
	if err := e.openStore(a.getenv("HEED_STORE")); err != nil {
		return nil, usageError(err)
	}
	opts := slices.Concat(
		[]heed.Option{heed.WithStore(e.store), heed.WithBackup(e.backup), heed.WithEvents(a.notices(flags, setup.notify))}, e.recorders(a.stderr),
		flags.options(false), setup.options, cfg.Options(flags.options(true)...))
	if flags.cache { // it cannot see a client certificate, so each has a folder of its own
		opts = append(opts, heed.WithCache(filepath.Join(e.stateDir, strings.TrimSuffix("cache-"+cfg.ClientName(), "-")), flags.cacheBytes))
	}
	e.transport = heed.NewTransport(cfg.Connections(base), opts...)
	e.tokens = cfg.SignIn(e.transport, filepath.Join(e.stateDir, "tokens"), a.stderr)
	return e, nil
}

// openStore opens the store at address or, without one, the user's files.
func (e *engine) openStore(address string) (err error) {
	if e.stateDir, err = home.State(); err != nil {
		return err
	}
	if address != "" {
		return e.openRedis(address)
	}
	e.storeName = filepath.Join(e.stateDir, "scopes")
	if e.store, err = filestore.Open(e.storeName); err != nil {
		return withHint(err, "set HEED_HOME to a folder that you can write to")
	}
	return nil
}

func (e *engine) openRedis(address string) error {
	redis, err := redisstore.Open(address)
	if err != nil {
		return fmt.Errorf("HEED_STORE: %w", err)
	}
	// The transport rides out a store that is down, but no wait mends a wrong password.
	if _, err := redis.Now(context.Background()); errors.Is(err, store.ErrConfig) {
		redis.Close()
		return fmt.Errorf("HEED_STORE: %w", err)
	}
	e.store, e.storeName, e.fleet = redis, redis.String(), true
	// A pod with no writable folder goes without.
	if backup, err := filestore.Open(filepath.Join(e.stateDir, "backup")); err == nil {
		e.backup, e.closers = backup, append(e.closers, backup)
	}
	return nil
}

// recorders starts the journal and the alert command, and returns their listeners.
func (e *engine) recorders(stderr io.Writer) []heed.Option {
	e.journal = journal.NewWriter(journalDir(e.stateDir), func(err error) {
		fmt.Fprintf(stderr, "heed: 'heed log' will miss some of this run: %v\n", err)
	})
	e.closers = append(e.closers, e.journal)
	opts := []heed.Option{heed.WithEvents(e.journal.Record)}
	if len(e.config.AlertCommand) > 0 {
		alerts := alert.NewRunner(e.config.AlertCommand, stderr)
		e.closers = append(e.closers, alerts)
		opts = append(opts, heed.WithEvents(alerts.Observe))
	}
	return opts
}

// RoundTrip sends req through the transport, with heed.toml's headers for its API.
func (e *engine) RoundTrip(req *http.Request) (*http.Response, error) {
	authorized, err := e.config.Authorize(req)
	if err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	return e.transport.RoundTrip(authorized)
}

// Close leaves the shared scopes and flushes the journal.
func (e *engine) Close() error {
	var err error
	for _, closer := range slices.Concat(e.tokens, []io.Closer{e.transport}, e.closers, []io.Closer{e.store}) {
		err = errors.Join(err, closer.Close())
	}
	return err
}
