package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/fetch"
	"github.com/heed/heed/job"
)

type fetchFlags struct {
	fetch.Options
	engine engineFlags

	maxTime, connectTime        time.Duration
	silent, showError, insecure bool
}

func (a *app) fetchCommand() *cobra.Command {
	var flags fetchFlags
	var urls []string
	cmd := &cobra.Command{
		Use:   "fetch URL",
		Short: "Make one request, with curl's flags, sharing every wait",
		Long: `Make one request. The flags mean what they mean to curl. Separate calls share
their waits and their pace, so a shell loop behaves as one client.

As with curl, an HTTP error is a success unless you give -f. With or without it,
a limit that does not fit --max-wait (2m) or -m exits with 75, and a write whose
outcome is unknown exits with 3.`,
		Example: `  heed fetch -fsSL https://api.example.com/items/1
  heed fetch -H "Authorization: Bearer $TOKEN" --json '{"name":"a"}' https://api.example.com/items
  for id in 1 2 3; do heed fetch -f --rate 10/m -o "$id.json" "https://api.example.com/items/$id"; done`,
		Args: func(cmd *cobra.Command, args []string) error { return oneArgument("URL")(cmd, append(args, urls...)) },
		RunE: func(cmd *cobra.Command, args []string) error {
			flags.URL, flags.Repeatable = append(args, urls...)[0], flags.engine.repeatable
			if cmd.Flags().Changed("proxy") && flags.engine.proxy == "" {
				flags.engine.proxy = "direct"
			}
			return a.fetch(&flags)
		},
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringArrayVar(&urls, "url", nil, "the `URL`, in place of the argument")
	addRequestFlags(set, &flags.Options)
	set.VarP(dataFlag(&flags.Options, fetch.Text), "data", "d", "POST this form data; @FILE reads it without line breaks; several are joined with &")
	set.Var(dataFlag(&flags.Options, fetch.Binary), "data-binary", "like -d, but a file is sent as it is")
	set.Var(dataFlag(&flags.Options, fetch.Raw), "data-raw", "like -d, but @ is not special")
	set.Var(dataFlag(&flags.Options, fetch.Encoded), "data-urlencode", "like -d, encoding the content of NAME=CONTENT or NAME@FILE")
	set.BoolVarP(&flags.Get, "get", "G", false, "put the data in the URL's query, and send GET")
	set.StringVarP(&flags.Upload, "upload-file", "T", "", "PUT this `file`; - streams the standard input")
	set.BoolVarP(&flags.Head, "head", "I", false, "send HEAD, and print the reply's header")
	set.StringVarP(&flags.UserAgent, "user-agent", "A", "heed/"+version(), "the User-Agent `text`")
	set.BoolVarP(&flags.Follow, "location", "L", false, "follow redirects")
	set.IntVar(&flags.MaxRedirects, "max-redirs", 50, "follow at most this many")
	set.StringVarP(&flags.Output, "output", "o", "", "write the body to this `file`")
	set.BoolVarP(&flags.Include, "include", "i", false, "write the reply's header before its body")
	set.StringVarP(&flags.DumpHeader, "dump-header", "D", "", "write the reply's header to this `file`")
	set.StringVarP(&flags.WriteOut, "write-out", "w", "", "print this `text` at the end, filling in %{http_code} and the like; @FILE reads it")
	set.BoolVarP(&flags.Fail, "fail", "f", false, "fail on an HTTP error, and write no body")
	set.BoolVar(&flags.FailWithBody, "fail-with-body", false, "fail on an HTTP error, but write the body")
	set.BoolVarP(&flags.silent, "silent", "s", false, "print no waits and no errors")
	set.BoolVarP(&flags.showError, "show-error", "S", false, "with -s, still print errors")
	set.VarP(durationFlag(&flags.maxTime), "max-time", "m", "the most time that it may all take, waits included, in seconds or as a duration")
	set.StringVarP(&flags.engine.proxy, "proxy", "x", "", "send through this HTTP or SOCKS5 proxy `URL`; \"\" for none")
	set.BoolVarP(&flags.insecure, "insecure", "k", false, "do not verify the server's certificate")
	set.BoolVar(&flags.Compressed, "compressed", false, "ask for gzip, and unpack the reply")
	set.Var(durationFlag(&flags.connectTime), "connect-timeout", "the most time that each attempt may take to connect")
	set.Var(parsed("N", "3", flags.engine.setRetries), "retry", "after an error, try again at most N times, if that is safe")
	set.Var(durationFlag(new(time.Duration)), "retry-delay", "no effect: heed chooses its waits")
	for name, short := range map[string]string{"globoff": "g", "no-buffer": "N", "no-progress-meter": "", "retry-connrefused": "", "retry-all-errors": ""} {
		set.BoolP(name, short, false, "no effect: heed is always so")
		set.Lookup(name).Hidden = true
	}
	flags.engine.add(cmd, "proxy")
	return cmd
}

// addRequestFlags adds the flags that can bear on a request's scope.
func addRequestFlags(set *pflag.FlagSet, o *fetch.Options) {
	set.StringVarP(&o.Method, "request", "X", "", "the `method`")
	set.StringArrayVarP(&o.Headers, "header", "H", nil, "a `header` as \"Name: value\"; \"Name:\" removes one, and @FILE reads several")
	set.StringVarP(&o.User, "user", "u", "", "Basic authentication, as `USER:PASSWORD`")
	set.StringArrayVarP(&o.Cookies, "cookie", "b", nil, "`cookies` as NAME=VALUE, or a file of them")
	set.Var(dataFlag(o, fetch.JSON), "json", "a JSON body, or @FILE")
}

// dataFlag adds to one list, since the pieces of a body are joined in the order typed.
func dataFlag(o *fetch.Options, kind fetch.DataKind) pflag.Value {
	return parsed("data", "", func(value string) error {
		o.Data = append(o.Data, fetch.Data{Kind: kind, Value: value})
		return nil
	})
}

func (a *app) fetch(flags *fetchFlags) (err error) {
	setup := engineSetup{tune: flags.tune}
	if flags.silent && !flags.engine.verbose {
		flags.engine.quiet, setup.notify = true, func(heed.Event) {}
	}
	eng, err := a.openEngine(&flags.engine, setup)
	if err != nil {
		return err
	}
	defer eng.Close()
	flags.Transport, flags.Authorize = eng.transport, eng.config.Authorize
	f, err := fetch.Prepare(flags.Options, a.stdin, a.stdout)
	if err != nil {
		return usageError(err)
	}

	// A lone request has nothing to finish, but should still say whether it was a write cut short.
	ctx := a.untilSignal()
	if flags.maxTime > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, flags.maxTime)
		defer cancel()
	}
	outcome := f.Do(ctx)
	if err := f.Close(); err != nil && outcome.State == job.Done {
		outcome = job.Outcome{State: job.Failed, Err: err}
	}
	if outcome.State == job.Done {
		return nil
	}
	code, hint := fetchExit(outcome)
	if flags.silent && !flags.showError {
		return exitWith(code, nil)
	}
	return withHint(exitWith(code, outcome.Err), "%s", hint)
}

func (f *fetchFlags) tune(base *http.Transport) {
	base.DisableCompression = true
	if f.connectTime > 0 {
		base.DialContext, base.TLSHandshakeTimeout = (&net.Dialer{Timeout: f.connectTime}).DialContext, f.connectTime
	}
	if f.insecure {
		base.TLSClientConfig = &tls.Config{InsecureSkipVerify: true} //nolint:gosec // what -k asks for
	}
}

// fetchExit gives the exit status and the next step for a request that is not done.
func fetchExit(o job.Outcome) (code int, hint string) {
	code, hint = classify(o.Err)
	switch {
	case o.State == job.Uncertain:
		return classify(new(heed.UncertainError))
	case o.Reason != job.Deferred && errors.As(o.Err, new(*heed.ProxyError)) && code == exitFailed:
		return exitPerson, "check the proxy's credential, and that it allows this host"
	case o.State == job.Failed && code == exitDeferred:
		return exitFailed, "" // cut short after the server had answered
	case o.State == job.Failed, o.Reason == job.Review, o.Reason == job.Stopped, errors.As(o.Err, new(*heed.DeferredError)), code == exitPerson:
		return code, hint
	case o.Reason == job.Exhausted:
		return exitPerson, "waiting will not mend this: see to the account's balance or plan"
	case o.Reason.NeedsPerson():
		return exitPerson, "check the credential for whoever answered"
	}
	return exitDeferred, cmp.Or(wayOut(o.Err, o.RetryAt), "nothing is lost: run it again at "+display.Time(o.RetryAt))
}
