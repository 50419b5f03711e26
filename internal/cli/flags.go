package cli

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/config"
	"github.com/heed/heed/internal/display"
)

// engineFlags are the flags that the commands which send requests have in
// common. A value set before add is that command's default, which heed.toml
// overrides as it does not override a flag.
type engineFlags struct {
	rates       []heed.Rate
	concurrency int
	scope       heed.Scope
	timeout     time.Duration
	maxWait     time.Duration // heed.NoWait for "--max-wait 0"
	attempts    int           // that may end in an error; zero for heed.toml's or the default
	repeatable  bool
	proxy       string
	files       config.Certificates
	cache       bool
	cacheBytes  int64 // zero for the default
	verbose     bool
	quiet       bool

	set *pflag.FlagSet
}

// add gives cmd the shared flags, apart from those named in except.
func (f *engineFlags) add(cmd *cobra.Command, except ...string) {
	f.set = pflag.NewFlagSet("", pflag.ContinueOnError)
	f.set.Var(parsed("rate", "", f.addRate), "rate", "keep within a rate such as 20/s or 100/5m, counting all processes; repeat for several")
	f.set.IntVar(&f.concurrency, "concurrency", f.concurrency, "at most this many requests in flight in a scope, counting all processes")
	f.set.Var(parsed("scope", "", func(s string) error { return f.scope.UnmarshalText([]byte(s)) }), "scope",
		"what shares a limit: credential (the default), host, endpoint, name:LABEL, path:/PREFIX or body:FIELD")
	f.set.Var(durationFlag(&f.timeout), "timeout", "give up on an attempt with no reply after this long; 0 for never (default 1m for reads, 10m for writes)")
	f.set.Var(durationFlag(&f.maxWait), "max-wait", "the longest single wait to sit through; a longer one defers the work")
	f.set.BoolVar(&f.repeatable, "repeatable", f.repeatable, "applying any of these requests twice does no harm")
	f.set.StringVar(&f.proxy, "proxy", "", "send through this HTTP or SOCKS5 proxy `URL`, or \"direct\" (default: heed.toml, else HTTPS_PROXY and HTTP_PROXY)")
	f.set.StringVar(&f.files.CA, "cacert", "", "trust the authorities in this PEM `file`, in place of the system's")
	f.set.StringVar(&f.files.Cert, "cert", "", "present the client certificate in this PEM `file`")
	f.set.StringVar(&f.files.Key, "key", "", "the PEM `file` with that certificate's key, if it is a separate one")
	f.set.BoolVar(&f.cache, "cache", false, "send identical reads in flight once, and keep replies on disk to reuse and revalidate")
	f.set.Var(parsed("MiB", "256", f.setCacheSize), "cache-size", "the most that the cache keeps on disk; implies --cache")
	f.set.BoolVarP(&f.verbose, "verbose", "v", false, "print every attempt and every wait")
	f.set.BoolVarP(&f.quiet, "quiet", "q", false, "print no waits, only warnings and errors")
	addFlags(cmd, f.set, except)
}

// addFlags gives cmd the flags in set, apart from those named in except.
func addFlags(cmd *cobra.Command, set *pflag.FlagSet, except []string) {
	set.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(except, strings.TrimSuffix(flag.Name, "-size")) { // --cache-size goes with --cache
			cmd.Flags().AddFlag(flag)
		}
	})
}

func (f *engineFlags) addRate(text string) error {
	rate, err := heed.ParseRate(text)
	if err != nil {
		return err
	}
	if !f.given("rate") {
		f.rates = nil // the first one replaces the command's default
	}
	f.rates = append(f.rates, rate)
	return nil
}

func (f *engineFlags) setCacheSize(text string) error {
	mib, err := strconv.ParseInt(text, 10, 32)
	if err != nil || mib < 1 {
		return errors.New("give a whole number of MiB, such as 1024")
	}
	f.cache, f.cacheBytes = true, mib<<20
	return nil
}

func (f *engineFlags) setRetries(text string) error {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return errors.New("give a count from 0 to 65535")
	}
	f.attempts = int(n) + 1
	return nil
}

// given reports whether the user typed the flag.
func (f *engineFlags) given(name string) bool { return f.set != nil && f.set.Changed(name) }

// override checks the flags, and applies to cfg those that no option can express.
func (f *engineFlags) override(cfg *config.Config) error {
	if f.concurrency < 0 {
		return usagef("--concurrency is %d: give a count of 1 or more", f.concurrency)
	}
	if f.given("repeatable") && !f.repeatable {
		for _, api := range cfg.APIs {
			api.Repeatable = false
		}
	}
	if f.attempts > 0 {
		cfg.UseMaxErrors(f.attempts)
	}
	if f.proxy != "" || f.given("proxy") {
		if err := cfg.UseProxy(config.Proxy(f.proxy)); err != nil {
			return usagef("--proxy: %w", err)
		}
	}
	return usageError(cfg.UseCertificates(f.files))
}

// options returns the settings that the user typed, or else the command's defaults.
func (f *engineFlags) options(typed bool) []heed.Option {
	var opts []heed.Option
	for name, opt := range map[string]heed.Option{
		"rate":        heed.WithRate(f.rates...),
		"concurrency": heed.WithConcurrency(f.concurrency),
		"scope":       heed.WithScope(f.scope),
		"timeout":     heed.WithAttemptTimeout(f.timeout),
		"max-wait":    heed.WithMaxWait(f.maxWait),
	} {
		if f.given(name) == typed {
			opts = append(opts, opt)
		}
	}
	if f.repeatable && f.given("repeatable") == typed {
		opts = append(opts, heed.WithRepeatable())
	}
	return opts
}

// durationFlag reads a length of time into d, as [display.ParseWait] does.
func durationFlag(d *time.Duration) pflag.Value {
	initial := ""
	if *d > 0 {
		initial = display.Duration(*d)
	}
	return parsed("duration", initial, func(text string) (err error) {
		*d, err = display.ParseWait(text)
		return err
	})
}

// parsed returns a flag value that hands its text to set.
func parsed(kind, initial string, set func(string) error) pflag.Value {
	return &parsedValue{kind, initial, set}
}

type parsedValue struct {
	kind, text string
	set        func(string) error
}

func (v *parsedValue) Type() string   { return v.kind }
func (v *parsedValue) String() string { return v.text }
func (v *parsedValue) Set(text string) error {
	v.text = text
	return v.set(text)
}
