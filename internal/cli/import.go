package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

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
	// The site counts requests by address, whatever their token.
	options := []heed.Option{heed.WithScope(heed.Scope{Host: true}), heed.WithHook(anqicms.Hook), heed.WithRate(rates...)}
	eng, err := a.openEngine(&flags.engineFlags, engineSetup{options: options, notify: shown.Event})
	if err != nil {
		return err
	}
	defer eng.Close()
	im.Site.Transport = eng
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
	cfg.OnStart = func(counts job.Counts) error {
		if counts.Pending+counts.Uncertain == 0 {
			return nil
		}
		for _, note := range importNotes(im.Plan(), min(counts.Pending, cmp.Or(flags.limit, counts.Pending)), rates) {
			if !flags.quiet {
				shown.Notef("%s", note)
			}
		}
		call := heed.Call{Job: filepath.Base(cfg.Results), Batch: "categories", Deadline: cfg.Deadline, Stop: cfg.Stop}
		return usageError(im.Prepare(heed.WithCall(cmd.Context(), call)))
	}
	summary, err := runJob(cmd.Context(), cfg, shown)
	if err != nil {
		return err
	}
	return a.conclude(cmd, a.adviseOnImport(cmd, summary), flags.json)
}

// nameOfFolder gives "." and ".." a name for the results to be called after.
func nameOfFolder(path string) string {
	if abs, err := filepath.Abs(path); err == nil && strings.Trim(filepath.Base(path), ".") == "" {
		return abs
	}
	return path
}

// importRates returns the pace: the user's, or else one that the site's limiter allows.
func (a *app) importRates(cmd *cobra.Command, flags *importFlags, site *url.URL) ([]heed.Rate, error) {
	cfg, err := a.loadConfig()
	if err != nil {
		return nil, err
	}
	var own []heed.Rate
	if api := cfg.Match(site.JoinPath("/api/import/archive")); api != nil {
		if own = api.Rate; api.Repeatable || api.IdempotencyHeader != "" {
			return nil, usagef("AnQiCMS may store a repeated write twice: remove repeatable and idempotency_header from [api.%s]", api.Name)
		}
	}
	for _, rates := range [][]heed.Rate{flags.rates, own, cfg.Rate} {
		if len(rates) > 0 {
			return rates, nil
		}
	}
	if anqicms.Exempt(cmd.Context(), net.DefaultResolver, site.Hostname()) {
		return nil, nil
	}
	return []heed.Rate{anqicms.DefaultRate}, nil
}

// importNotes says what is worth knowing before the first of the pending documents is sent.
func importNotes(plan anqicms.Plan, pending int, rates []heed.Rate) (notes []string) {
	for _, fault := range plan.Faults {
		notes = append(notes, "will not be sent: "+fault)
	}
	if more := plan.Faulty - len(plan.Faults); more > 0 {
		notes = append(notes, "will not be sent: "+display.Count(more, "other row"))
	}
	if len(plan.Custom) > 0 {
		notes = append(notes, fmt.Sprintf("sent as custom fields, which the site ignores unless its model has them: %.300s", strings.Join(plan.Custom, ", ")))
	}
	if len(rates) == 0 || plan.Documents == 0 {
		return notes
	}
	estimate := fmt.Sprintf("%s will take about %s", display.Count(pending, "document"), display.Duration(plan.Duration(pending, rates)))
	if !slices.Equal(rates, []heed.Rate{anqicms.DefaultRate}) {
		return append(notes, estimate+" at the rate given")
	}
	return append(notes,
		fmt.Sprintf("%s at %s, which keeps under the site's default limit; going over it bans this address for an hour", estimate, anqicms.DefaultRate),
		"to go faster, add --rate 10/s if the site's limiter is off or lets this address through, or run heed on the server against loopback: --url http://127.0.0.1:8001")
}

// adviseOnImport puts an import's next steps in place of a batch's.
func (a *app) adviseOnImport(cmd *cobra.Command, s progress.Summary) progress.Summary {
	s.Noun = "document"
	if s.Uncertain > 0 && !s.Reason.NeedsPerson() {
		s.Advice, s.Next = "the next run asks the site what became of the uncertain ones: run", a.commandLine(cmd, "again", "retry-failed", "limit")
		if !s.ResumeAt.IsZero() {
			s.Advice = strings.TrimSuffix(s.Advice, "run") + "from " + display.Time(s.ResumeAt) + ", run"
		}
	}
	return s
}
