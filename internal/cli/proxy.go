package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/config"
	"github.com/heed/heed/internal/proxy"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/metrics"
)

type proxyFlags struct {
	proxy.Config
	engine    engineFlags
	upstreams []string
	listen    string
	tokenFile string
}

func (a *app) proxyCommand() *cobra.Command {
	var flags proxyFlags
	flags.Stall, flags.Drain = proxy.DefaultStall, proxy.DefaultDrain
	cmd := &cobra.Command{
		Use:   "proxy",
		Short: "Run the sidecar: point any SDK's base URL at it",
		Long: `Run the sidecar. A program in any language that uses its address as an API's
base URL shares every wait with the other callers and with heed's commands.
Without --upstream, each [api.NAME] of heed.toml is served under /NAME/.

A caller may send these headers, which go no further:
  Heed-Max-Wait    how long it will wait in all: 0, 2.5, 5m (default: 2m for each wait)
  Heed-Cost        the request's weight in tokens or points
  Heed-Scope       a name for the limit that it shares
  Heed-Job         a label for 'heed status' and 'heed log'
  Heed-Repeatable  true if applying it twice does no harm
  Heed-Priority    high to go ahead of a backlog, low to give way
  Heed-Token       the sidecar's token, if it has one

A wait that does not fit gets a 429 with the true Retry-After. The sidecar's own
replies carry Proxy-Status, and Heed-Outcome: not-sent or unknown.

To hold a credential, or to listen anywhere but on loopback, it needs a token: set
` + proxy.TokenVariable + ` or give --token-file. Callers may give it as their API key.
The health check is ` + proxy.HealthPath + `, and Prometheus metrics are at ` + proxy.MetricsPath + `.`,
		Example: `  heed proxy --upstream https://api.example.com --listen 127.0.0.1:8429
  curl http://127.0.0.1:8429/items/1

  heed proxy --upstream shop=https://shop.example.com/v2 --upstream mail=https://mail.example.com
  curl http://127.0.0.1:8429/shop/orders`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.proxy(cmd.Context(), &flags) },
	}
	set := cmd.Flags()
	set.StringArrayVar(&flags.upstreams, "upstream", nil, "the API's base `URL`, or its name in heed.toml; NAME=URL serves it under /NAME/, and can be repeated")
	set.StringVar(&flags.listen, "listen", "127.0.0.1:8429", "the `address` to listen on; port 0 picks a free one")
	set.StringVar(&flags.tokenFile, "token-file", "", "a `file` with the token that callers must send (default: $"+proxy.TokenVariable+")")
	set.IntVar(&flags.Queue, "queue", proxy.DefaultQueue, "with this many requests awaiting a reply, one that would have to wait gets a 429")
	set.Var(durationFlag(&flags.Stall), "stall", "drop a caller that leaves its reply unread for this long")
	set.Var(durationFlag(&flags.Drain), "drain", "on SIGTERM or Ctrl-C, how long requests in flight get to finish")
	flags.engine.add(cmd)
	return cmd
}

func (a *app) proxy(ctx context.Context, flags *proxyFlags) error {
	if flags.Queue < 1 || flags.Stall <= 0 {
		return usagef("--queue and --stall must be above zero")
	}
	m := metrics.New()
	eng, err := a.openEngine(&flags.engine, engineSetup{options: []heed.Option{heed.WithEvents(m.Observe)}})
	if err != nil {
		return err
	}
	defer eng.Close()
	flags.Transport, flags.Metrics = eng, m.Handler()
	if flags.Upstreams, err = proxyUpstreams(flags.upstreams, eng.config); err != nil {
		return usageError(err)
	}
	if flags.tokenFile != "" || a.getenv(proxy.TokenVariable) != "" {
		if flags.Token, err = a.readToken(proxy.TokenVariable, flags.tokenFile); err != nil {
			return err
		}
	}
	sidecar, err := proxy.New(flags.Config)
	if err != nil {
		return usageError(err)
	}
	stop := a.stopping()
	listener, err := sidecar.Listen(ctx, flags.listen)
	if err != nil {
		return usageError(err)
	}
	for _, up := range flags.Upstreams {
		fmt.Fprintf(a.stderr, "heed: listening on http://%s%s for %s\n", listener.Addr(), up.Mount(), secret.URL(up.URL))
	}
	paceCollector()
	return sidecar.Serve(ctx, listener, stop)
}

// proxyUpstreams reads each URL, NAME=URL or NAME. With none, it takes all of heed.toml's.
func proxyUpstreams(args []string, cfg *config.Config) ([]proxy.Upstream, error) {
	if len(args) == 0 {
		for _, name := range slices.Sorted(maps.Keys(cfg.APIs)) {
			args = append(args, name+"="+name)
		}
	}
	if len(args) == 0 {
		return nil, errors.New("there is nothing to forward to: give --upstream URL, or add an [api.NAME] with a url to heed.toml")
	}
	var upstreams []proxy.Upstream
	for _, arg := range args {
		name, base, named := strings.Cut(arg, "=")
		if !named || strings.Contains(name, "://") {
			name, base = "", arg
		}
		if api := cfg.APIs[base]; api != nil {
			if name == "" && len(args) > 1 {
				name = base
			}
			base = api.URL
		}
		u, err := aswritten.ParseURL(base)
		if err != nil {
			return nil, fmt.Errorf("--upstream: %w", err)
		}
		// Better now than at every request: a variable that heed.toml needs is not set.
		req, err := cfg.Authorize(&http.Request{URL: u})
		if err != nil {
			return nil, err
		}
		upstreams = append(upstreams, proxy.Upstream{Name: name, URL: u, Holds: proxy.HoldsCredential(req) || cfg.HasCertificate(u) || credentialUnder(u, cfg)})
	}
	return upstreams, nil
}

// credentialUnder reports whether heed.toml has a credential for some path under base.
func credentialUnder(base *url.URL, cfg *config.Config) bool {
	for _, api := range cfg.APIs {
		u, err := url.Parse(api.URL)
		if err != nil || !strings.HasPrefix(secret.Origin(u)+u.Path+"/", secret.Origin(base)+strings.TrimSuffix(base.Path, "/")+"/") {
			continue
		}
		// One whose variable is not set is never sent.
		if req, err := cfg.Authorize(&http.Request{URL: u}); err == nil && (proxy.HoldsCredential(req) || cfg.HasCertificate(u)) {
			return true
		}
	}
	return false
}
