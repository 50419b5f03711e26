package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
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
		Long: `Import the documents in SOURCE: JSON Lines, a JSON array, CSV, xlsx, or a folder
of Markdown or HTML files with front matter. Columns have the API's field names
(title, content, category, tag, draft, publish_time, …) or are mapped to them.
The token comes from HEED_ANQICMS_TOKEN or --token-file.

If the run stops for any reason, the same command resumes it. A document that is
already on the site is reported as "exists" and left alone.`,
		Example: importExample,
		Args:    oneArgument("SOURCE, a file or folder of documents (- for stdin)"),
		RunE: func(cmd *cobra.Command, args []string) error {
			im, err := flags.importer()
			if err != nil {
				return err
			}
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
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	shown := 0
	for preview, err := range im.Previews(source.Read(path, a.stdin, flags.source)) {
		if err != nil {
			return usageError(err)
		}
		if shown++; flags.limit > 0 && shown > flags.limit {
			continue
		}
		if err := encoder.Encode(preview); err != nil {
			return err
		}
	}
	plan := im.Plan()
	for _, note := range importNotes(plan, plan.Documents, rates) {
		fmt.Fprintln(a.stderr, "heed:", display.Safe(note))
	}
	fmt.Fprintf(a.stderr, "%s to import; nothing was sent, so the token and the categories are not checked\n", display.Count(plan.Documents, "document"))
	if plan.Faulty > 0 {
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
	sample, err := im.Site.Request(cmd.Context(), "archive", nil, nil)
	if err != nil {
		return usageError(err)
	}

	cfg := a.jobConfig(&flags.jobFlags, eng, shown)
	cfg.Items, cfg.Handle = im.Items(source.Read(path, a.stdin, flags.source), eng.transport.Scope(sample)), im.Handle
	// The site itself tells what it has, so a new ledger over the same documents is safe.
	cfg.CheckUncertain, cfg.StateDir = true, ""
	if im.CreateCategories {
		cfg.Workers = 1 // two imports at once would each create the category
	}
	preflight := job.NewMeter(job.Counts{})
	cfg.OnStart = func(counts job.Counts) error {
		if counts.Pending+counts.Uncertain == 0 {
			return nil
		}
		for _, note := range importNotes(im.Plan(), min(counts.Pending, cmp.Or(flags.limit, counts.Pending)), rates) {
			shown.Notef("%s", note)
		}
		return usageError(im.Prepare(heed.WithCall(cmd.Context(), heed.Call{
			Job: filepath.Base(cfg.Results), Batch: "categories", Deadline: cfg.Deadline, Stop: cfg.Stop, OnEvent: preflight.Observe,
		}), cfg.Results, counts.Pending+counts.Uncertain))
	}
	summary, err := runJob(cmd.Context(), cfg, shown)
	if err != nil {
		return err
	}
	return a.conclude(cmd, a.importSummary(cmd, summary, preflight.Progress()), flags.json)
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
	im.Site.Transport = eng
	im.OnMiss = func(item string, wait time.Duration) {
		shown.Notef("waiting %s to look for %s again (its reply was lost, and the write may still be running)", display.Duration(wait), item)
	}
	return eng, err
}

// nameOfFolder gives "." and ".." a name for the results to be called after.
func nameOfFolder(path string) string {
	if abs, err := filepath.Abs(path); err == nil && strings.Trim(filepath.Base(path), ".") == "" {
		return abs
	}
	return path
}

// importSummary adds what came before the job, and puts an import's next step in place of a batch's.
func (a *app) importSummary(cmd *cobra.Command, s progress.Summary, preflight job.Progress) progress.Summary {
	s.Noun, s.StartedAt = "document", preflight.StartedAt
	s.Requests += preflight.Requests
	s.Refusals += preflight.Refusals
	s.Errors += preflight.Errors
	s.Deferrals += preflight.Deferrals
	if s.Uncertain > 0 && !s.Reason.NeedsPerson() {
		when := ""
		if !s.ResumeAt.IsZero() {
			when = "from " + display.Time(s.ResumeAt) + ", "
		}
		s.Advice = "the next run asks the site what became of the uncertain ones: " + when + "run"
		s.Next = a.commandLine(cmd, "again", "retry-failed", "limit")
	}
	return s
}
