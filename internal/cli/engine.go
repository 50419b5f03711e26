package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/config"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/home"
)

// idleConnsPerHost lets every worker keep its connection between requests.
// net/http keeps two, so with more workers nearly every request would dial.
const idleConnsPerHost = 1024

// An engine is the transport as every command sets it up, with what it needs.
type engine struct {
	transport *heed.Transport
	config    *config.Config
	closers   []io.Closer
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
	base, err := baseTransport(flags, cfg)
	if err != nil {
		return nil, err
	}
	if setup.tune != nil {
		setup.tune(base)
	}
	e := &engine{config: cfg}
	opts := slices.Concat(
		[]heed.Option{heed.WithMachineStore(), heed.WithEvents(a.notices(flags, setup.notify))},
		flags.options(false), setup.options, cfg.Options(flags.options(true)...))
	e.transport = heed.NewTransport(base, opts...)
	return e, nil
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
	err := e.transport.Close()
	for _, closer := range e.closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}

func baseTransport(flags *engineFlags, cfg *config.Config) (*http.Transport, error) {
	if flags.concurrency < 0 {
		return nil, usagef("--concurrency is %d: give a count of 1 or more", flags.concurrency)
	}
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.MaxIdleConns, base.MaxIdleConnsPerHost = 2*idleConnsPerHost, idleConnsPerHost
	base.Proxy = cfg.ProxyFor
	if flags.proxy != "" || flags.given("proxy") {
		proxy, err := config.Proxy(flags.proxy).URL()
		if err != nil {
			return nil, usagef("--proxy: %w", err)
		}
		base.Proxy = http.ProxyURL(proxy)
	}
	return base, nil
}

// notices returns the listener that tells the user what is happening.
func (a *app) notices(flags *engineFlags, notify func(heed.Event)) func(heed.Event) {
	level := slog.LevelInfo
	if flags.verbose {
		level = slog.LevelDebug
	} else if flags.quiet {
		level = slog.LevelWarn
	}
	if notify == nil {
		var mu sync.Mutex
		notify = func(e heed.Event) {
			if e.Kind == heed.EventDeferred || e.Kind == heed.EventReview || e.Kind == heed.EventUncertain {
				if !flags.verbose {
					return // it ends a call, whose error says the same
				}
			}
			mu.Lock()
			defer mu.Unlock()
			fmt.Fprintln(a.stderr, "heed:", display.Event(e))
		}
	}
	return func(e heed.Event) {
		if e.Level >= level {
			notify(e)
		}
	}
}

// loadConfig reads the file named by --config or HEED_CONFIG, or else the
// user's heed.toml, which need not exist.
func (a *app) loadConfig() (*config.Config, error) {
	if a.config != nil {
		return a.config, nil
	}
	path := cmp.Or(a.configPath, a.getenv("HEED_CONFIG"))
	named := path != ""
	if !named {
		dir, err := home.Config()
		if err != nil {
			return nil, usageError(err)
		}
		path = filepath.Join(dir, config.Name)
	}
	cfg, err := config.Load(path, a.getenv)
	if errors.Is(err, fs.ErrNotExist) && !named {
		cfg, err = &config.Config{}, nil
		// A file that can name a command to run is never read for merely being here.
		if _, statErr := os.Stat(config.Name); statErr == nil {
			fmt.Fprintf(a.stderr, "heed: the %s in this folder is not read: add --config %[1]s, or move it to %s\n", config.Name, path)
		}
	}
	a.config = cfg
	return cfg, usageError(err)
}
