package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/progress"
	"github.com/heed/heed/internal/push"
	"github.com/heed/heed/internal/push/site"
	"github.com/heed/heed/job"
)

type pushFlags struct {
	engineFlags
	site, endpoint, tokenFile, keyLocation string
	encoding, sheet                        string
	dryRun, markSubmitted, rejected        bool
	resubmit, json                         bool
	exclude                                []string
}

func (a *app) pushCommand() *cobra.Command {
	flags := pushFlags{engineFlags: engineFlags{maxWait: push.MaxWait}}
	cmd := &cobra.Command{
		Use:   "push baidu|bing|indexnow SOURCE... --site URL",
		Short: "Submit a site's new and changed URLs to a search engine",
		Long: `Submit a site's new and changed URLs to a search engine, newest articles first.
What does not fit the day's quota stays queued for the next run, and the exit
status is 75.

A SOURCE is a file, a URL, or - for stdin: a list of URLs, a sitemap or sitemap
index (XML or text, gzipped or not), a robots.txt, an RSS or Atom feed, or a table
with a url column. With no SOURCE and nothing piped in, only the queue is sent.

The credential comes from HEED_BAIDU_TOKEN, HEED_BING_KEY or HEED_INDEXNOW_KEY,
or from --token-file.`,
		Example: `  heed push baidu https://www.example.com/sitemap.xml --site https://www.example.com
  heed push bing sitemap.xml --site https://www.example.com --dry-run
  heed push indexnow old-pages.txt --site https://www.example.com --mark-submitted`,
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return pushEngineNames(), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.push(cmd, &flags, args) },
	}
	flags.add(cmd, "scope", "repeatable", "concurrency", "cache")
	set := cmd.Flags()
	set.Lookup("max-wait").Usage = "the longest wait for a retry after an error, or for --rate; a limit always defers the run"
	set.Lookup("quiet").Usage = "print only what needs attention, which a spent quota does not"
	set.StringVar(&flags.site, "site", "", "the site's `URL`, as the engine's console shows it (required)")
	set.StringVar(&flags.endpoint, "endpoint", "", "send to this `URL`'s scheme and host instead of the engine's own")
	set.StringVar(&flags.tokenFile, "token-file", "", "read the token or key from this `FILE`")
	set.StringVar(&flags.keyLocation, "key-location", "", "IndexNow: the key file's `URL`, if that is not /KEY.txt")
	set.StringVar(&flags.encoding, "encoding", "", "the sources' encoding, if not UTF-8: gbk, windows-1251, ...")
	set.StringVar(&flags.sheet, "sheet", "", "the sheet to read, in a workbook that has several")
	set.StringArrayVar(&flags.exclude, "exclude", nil, "leave out the URLs whose path fits this `PATTERN`, such as '/tag/*'; may be repeated")
	set.BoolVar(&flags.dryRun, "dry-run", false, "print the URLs that would be waiting, in order; send and record nothing")
	set.BoolVar(&flags.markSubmitted, "mark-submitted", false, "record the sources' URLs, or else the whole queue, as submitted; send nothing")
	set.BoolVar(&flags.rejected, "rejected", false, "print the URLs that the engine has rejected; send nothing")
	set.BoolVar(&flags.resubmit, "resubmit", false, "queue all the sources' URLs, even those submitted or rejected before")
	set.BoolVar(&flags.json, "json", false, "print the closing summary as JSON on stdout")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "mark-submitted", "rejected", "json")
	return cmd
}

func pushEngineNames() (names []string) {
	for _, e := range push.Engines {
		names = append(names, e.Name)
	}
	return names
}

// pushConfig checks the arguments, and returns the part of the configuration that comes from them.
func (a *app) pushConfig(cmd *cobra.Command, flags *pushFlags, args []string) (cfg push.Config, err error) {
	i := slices.IndexFunc(push.Engines, func(e push.Engine) bool { return len(args) > 0 && strings.EqualFold(e.Name, args[0]) })
	switch {
	case i < 0:
		return cfg, withHint(usagef("name the engine first: %s", strings.Join(pushEngineNames(), ", ")), "see 'heed push --help'")
	case flags.site == "":
		return cfg, usagef("name the site, as in --site https://www.example.com")
	case flags.keyLocation != "" && push.Engines[i].Name != push.IndexNow.Name:
		return cfg, usagef("--key-location is for indexnow only: leave it out")
	}
	cfg = push.Config{
		Engine: push.Engines[i], Sources: args[1:], Stdin: a.stdin, Encoding: flags.encoding, Sheet: flags.sheet,
		Resubmit: flags.resubmit, KeyLocation: flags.keyLocation,
	}
	if len(cfg.Sources) == 0 && isRedirected(a.stdin) {
		cfg.Sources = []string{"-"}
	}
	if cfg.Site, err = site.Parse(flags.site); err != nil {
		return cfg, usagef("--site: %w", err)
	}
	for _, text := range flags.exclude {
		pattern, err := push.ParsePattern(text)
		if err != nil {
			return cfg, usagef("--exclude: %w", err)
		}
		cfg.Exclude = append(cfg.Exclude, pattern)
	}
	// An empty value is most likely a variable that is not set: it must not mean the real engine.
	if cmd.Flags().Changed("endpoint") {
		if cfg.Engine, err = cfg.Engine.At(flags.endpoint); err != nil {
			return cfg, usagef("--endpoint: %w", err)
		}
	}
	a.pushName = cfg.Name()
	if _, err := input.New("", nil, flags.encoding); err != nil {
		return cfg, usageError(err)
	}
	if !flags.dryRun && !flags.markSubmitted && !flags.rejected {
		cfg.Token, err = a.readToken(cfg.Engine.Variable, flags.tokenFile)
	}
	return cfg, err
}

// isRedirected reports whether stdin is something other than a terminal or the null device.
func isRedirected(stdin io.Reader) bool {
	file, ok := stdin.(*os.File)
	if !ok {
		return true
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice == 0
}

func (a *app) push(cmd *cobra.Command, flags *pushFlags, args []string) error {
	cfg, err := a.pushConfig(cmd, flags, args)
	if err != nil {
		return err
	}
	shown := a.display(&flags.engineFlags)
	defer shown.Close()
	// The site gets a transport of its own, which may sit out a short limit.
	sources, err := a.openEngine(&flags.engineFlags, engineSetup{notify: shown.Event})
	if err != nil {
		return err
	}
	defer sources.Close()
	cfg.Fetch, cfg.Dir = sources, filepath.Join(sources.stateDir, "push")
	if cfg.Warn = func(line string) { shown.Notef("%s", line) }; flags.quiet {
		cfg.Warn = func(line string) { fmt.Fprintln(a.stderr, "heed:", display.Safe(line)) }
	}
	if cfg.Token == "" {
		return a.pushOffline(cmd.Context(), flags, cfg)
	}
	result, err := a.submit(cmd.Context(), flags, cfg, shown)
	if shown.Close(); err != nil {
		return jobError(err)
	}
	return a.concludePush(cmd, flags, result)
}

// pushOffline does the work that needs no engine.
func (a *app) pushOffline(ctx context.Context, flags *pushFlags, cfg push.Config) (err error) {
	var result push.Result
	var outcome string
	out := bufio.NewWriter(a.stdout)
	switch {
	case flags.rejected:
		err = push.Rejected(cfg, func(url, reason string) { fmt.Fprintf(out, "%s\t%s\n", url, display.Safe(reason)) })
	case flags.dryRun:
		result, err = push.Preview(ctx, cfg, func(url string) { fmt.Fprintln(out, url) })
		outcome = fmt.Sprintf("%s would be waiting, %d of them new or changed", display.Count(result.Pending, "URL"), result.Added)
	default:
		result, err = push.MarkSubmitted(ctx, cfg)
		outcome = fmt.Sprintf("%s marked as submitted, and %d still queued", display.Count(result.Done, "URL"), result.Pending)
	}
	if err := errors.Join(err, out.Flush()); err != nil {
		return jobError(err)
	}
	if outcome != "" && !flags.quiet {
		fmt.Fprintf(a.stderr, "%s; nothing was sent\n", outcome)
	}
	if result.Failed+result.Missed > 0 {
		return exitWith(exitFailed, nil)
	}
	return nil
}

// submit runs the push under the display.
func (a *app) submit(ctx context.Context, flags *pushFlags, cfg push.Config, shown *progress.Display) (push.Result, error) {
	eng, err := a.openEngine(&flags.engineFlags, engineSetup{
		options: []heed.Option{heed.WithAttempts(1, 0), heed.WithAttemptTimeout(time.Minute)},
		notify: func(e heed.Event) {
			if e.Kind == heed.EventDeferred {
				shown.Notef("put off for %s (%s); batch: %s", display.Duration(e.Wait), display.Reason(e.Basis, e.Source), e.Batch)
			}
			shown.Event(e)
		},
	})
	if err != nil {
		return push.Result{}, err
	}
	defer eng.Close()

	cfg.Transport, cfg.Store, cfg.Fleet = eng.transport, eng.store, eng.fleet
	cfg.OnSend, cfg.OnProgress = a.stopping, shown.Update
	return push.Run(ctx, cfg)
}

func (a *app) concludePush(cmd *cobra.Command, flags *pushFlags, result push.Result) error {
	s := progress.Summary{Summary: result.Summary, Noun: "URL", Details: map[string]any{"queued": result.Added, "sources_missed": result.Missed}}
	if result.Missed > 0 {
		s.ExitCode, s.Notes = exitFailed, []string{display.Count(result.Missed, "source") + " could not be read in full"}
	}
	if result.Failed > result.Strays {
		s.Notes = append(s.Notes, "rejected URLs are not sent again: if the fault was in the settings, correct it and run once with --resubmit and those URLs")
	}
	if _, review := errors.AsType[*heed.ReviewError](s.Cause); s.Reason == job.Review && !review || s.Reason == job.BadCredential {
		s.Advice, s.Next = "nothing is lost: once that is put right, run", a.commandLine(cmd, "resubmit")
	} else if s.Reason == job.Deferred {
		s.ExitCode = exitDeferred
		s.Advice, s.Next = "nothing is lost: from "+display.Time(s.ResumeAt)+", run again", a.commandLine(cmd, "resubmit")
	}
	routine := s.Failed+s.Errors+result.Missed == 0 && !flags.json
	switch a.summary = &s; {
	case routine && s.Total == 0:
		return nil
	case routine && flags.quiet && s.Reason == job.Deferred:
		return exitWith(exitDeferred, nil)
	default:
		return a.conclude(cmd, s, flags.json)
	}
}
