package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/anqicms"
	"github.com/heed/heed/internal/anqicms/source"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/progress"
	"github.com/heed/heed/job"
)

const importExample = `  export HEED_ANQICMS_TOKEN=…
  heed import anqicms posts.csv --url https://www.example.com --category News --dry-run
  heed import anqicms posts/ --url https://www.example.com --category 3 --draft
  heed import anqicms posts.xlsx --url http://127.0.0.1:8001 --map Headline=title --map Text=content`

func (a *app) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "import",
		Short:   "Import documents into an AnQiCMS site, each exactly once",
		Example: importExample,
		Args:    cobra.ArbitraryArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("name the system to import into: heed import anqicms SOURCE --url URL")
		},
	}
	cmd.AddCommand(a.anqicmsCommand())
	return cmd
}

func (a *app) anqicmsCommand() *cobra.Command {
	var flags importFlags
	cmd := &cobra.Command{
		Use:   "anqicms SOURCE --url URL",
		Short: "Import documents into an AnQiCMS site, each exactly once",
		Long: `Import the documents in SOURCE: JSON Lines, a JSON array, CSV, xlsx, a WordPress
export, or a folder of Markdown or HTML files with front matter. Columns have the
API's field names (title, content, category, tag, draft, …) or are mapped to them.
The token comes from HEED_ANQICMS_TOKEN or --token-file.

If the run stops for any reason, the same command resumes it. A document that is
already on the site is reported as "exists" and left alone; --overwrite updates
those that have changed. Images in the source's folder are uploaded.`,
		Example: importExample,
		Args:    oneArgument("SOURCE, a file or folder of documents (- for stdin)"),
		RunE: func(cmd *cobra.Command, args []string) error {
			im, err := flags.importer()
			if err != nil {
				return err
			}
			defer im.Close()
			if flags.dryRun {
				return a.previewImport(cmd, &flags, im, args[0])
			}
			return a.runImport(cmd, &flags, im, args[0])
		},
	}
	flags.add(cmd)
	return cmd
}

func (a *app) previewImport(cmd *cobra.Command, flags *importFlags, im *anqicms.Importer, path string) error {
	rates, err := a.importRates(cmd, flags, im.Site.URL)
	if err != nil {
		return err
	}
	// An earlier run's memory tells what has changed, unless that run is still going.
	if flags.check(cmd, nameOfFolder(path)) == nil && anqicms.HasMemory(flags.job.Results) {
		if err := im.Open(flags.job.Results); err != nil && !errors.As(err, new(*job.LockedError)) {
			return jobError(err)
		}
	}
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	shown := 0
	err = im.Previews(source.Read(path, a.stdin, flags.source), func(preview anqicms.Preview) error {
		if shown++; flags.job.Limit > 0 && shown > flags.job.Limit {
			return nil
		}
		return encoder.Encode(preview)
	})
	if err != nil {
		return err
	}
	plan := im.Plan()
	for _, note := range importNotes(plan, plan.Documents, rates, math.MaxInt) {
		fmt.Fprintln(a.stderr, "heed:", display.Safe(note))
	}
	if plan.Changed > 0 {
		fmt.Fprintf(a.stderr, "changed since they were imported: %d\n", plan.Changed)
	}
	if plan.Images > 0 {
		fmt.Fprintf(a.stderr, "images to upload: %d\n", plan.Images)
	}
	fmt.Fprintf(a.stderr, "%s to import; nothing was sent, so the token and the categories are not checked\n", display.Count(plan.Documents, "document"))
	if len(plan.Faults) > 0 {
		return exitWith(exitFailed, nil)
	}
	return nil
}

func (a *app) runImport(cmd *cobra.Command, flags *importFlags, im *anqicms.Importer, path string) (err error) {
	if err := flags.check(cmd, nameOfFolder(path)); err != nil {
		return err
	}
	if im.Site.Token, err = a.readToken("HEED_ANQICMS_TOKEN", flags.tokenFile); err != nil {
		return err
	}
	rates, err := a.importRates(cmd, flags, im.Site.URL)
	if err != nil {
		return err
	}
	shown := a.display(&flags.engineFlags)
	eng, err := a.openImportEngine(flags, im, rates, shown)
	if err != nil {
		return err
	}
	defer eng.Close()
	defer im.Close() // while the store is open
	sample, err := im.Site.Sample(cmd.Context())
	if err != nil {
		return usageError(err)
	}
	if err := im.Open(flags.job.Results); err != nil {
		return jobError(err)
	}

	cfg := a.jobConfig(&flags.jobFlags, eng, shown)
	cfg.Items, cfg.Handle = im.Items(source.Read(path, a.stdin, flags.source), eng.transport.Scope(sample)), im.Handle
	// The site itself tells what it has, so a new ledger over the same documents is safe.
	cfg.CheckUncertain, cfg.StateDir, cfg.Workers, cfg.InOrder = true, "", 1, true
	outside := job.NewMeter(job.Counts{})
	around := func(batch string) context.Context {
		return heed.WithCall(cmd.Context(), heed.Call{
			Job: filepath.Base(cfg.Results), Batch: batch, Deadline: cfg.Deadline, Stop: cfg.Stop, OnEvent: outside.Observe,
		})
	}
	cfg.OnStart = func(counts job.Counts) error {
		if counts.Pending+counts.Uncertain == 0 {
			return nil
		}
		for _, note := range importNotes(im.Plan(), min(counts.Pending, cmp.Or(flags.job.Limit, counts.Pending)), rates, notesShown) {
			shown.Notef("%s", note)
		}
		return usageError(im.Prepare(around("categories"), counts.Pending+counts.Uncertain))
	}
	summary, err := runJob(cmd.Context(), cfg, shown)
	if err != nil {
		return err
	}
	ending := im.Finish(around("links and sitemap"), summary.Summary)
	return a.conclude(cmd, a.importSummary(cmd, summary, outside.Progress(), ending), flags.json)
}

// openImportEngine opens an engine that understands the site, and connects the importer to it and to the display.
func (a *app) openImportEngine(flags *importFlags, im *anqicms.Importer, rates []heed.Rate, shown *progress.Display) (*engine, error) {
	eng, err := a.openEngine(&flags.engineFlags, engineSetup{
		// The site counts requests by address, whatever their token.
		options: []heed.Option{heed.WithScope(heed.Scope{Host: true}), heed.WithHook(anqicms.Hook), heed.WithRate(rates...)},
		notify: func(e heed.Event) {
			if e.Kind != heed.EventUncertain || flags.verbose { // the importer settles it, or the summary says that it couldn't
				shown.Event(e)
			}
		},
	})
	if err != nil {
		return nil, err
	}
	im.Site.Transport, im.Tell = eng, shown.Notef
	im.Shared = anqicms.Shared{StateDir: eng.stateDir, Store: eng.store, Fleet: eng.fleet}
	im.OnMiss = func(item string, wait time.Duration) {
		shown.Notef("waiting %s to look for %s again (its reply was lost, and the write may still be running)", display.Duration(wait), item)
	}
	return eng, nil
}

// nameOfFolder gives "." and ".." a name for the results to be called after.
func nameOfFolder(path string) string {
	if abs, err := filepath.Abs(path); err == nil && strings.Trim(filepath.Base(path), ".") == "" {
		return abs
	}
	return path
}

// importSummary adds what came before and after the job, and puts an import's next step in place of a batch's.
func (a *app) importSummary(cmd *cobra.Command, s progress.Summary, outside job.Progress, ending anqicms.Ending) progress.Summary {
	s.Noun, s.StartedAt = "document", outside.StartedAt
	s.Requests += outside.Requests
	s.Refusals += outside.Refusals
	s.Errors += outside.Errors
	s.Waits += outside.Waits
	s.Notes, s.Details = ending.Notes, map[string]any{"changed": ending.Changed}
	s.Absent = 0     // each earlier version of an edited row is one
	s.LimitedBy = "" // no flag adds workers
	if outside.Requests > 0 {
		s.AlreadyFinished, s.EndedAt = false, time.Now()
	}
	if ending.Left {
		s.ExitCode = exitDeferred
	} else if ending.Failed {
		s.ExitCode = exitFailed
	}
	if s.AlreadyFinished && s.Failed == 0 {
		s.Advice = "once the source has new or edited documents, run the same command again"
	}
	if s.Uncertain > 0 && !s.Reason.NeedsPerson() {
		when := ""
		if !s.ResumeAt.IsZero() {
			when = "from " + display.Time(s.ResumeAt) + ", "
		}
		s.Notes = append(s.Notes, "if an uncertain document stays so, look in the admin panel and say what you find with: heed settle "+shellPath(s.Results))
		s.Advice = "the next run asks the site what became of the uncertain ones: " + when + "run"
		s.Next = a.commandLine(cmd, "again", "retry-failed", "limit")
	}
	return s
}
