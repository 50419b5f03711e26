package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heed/heed/internal/batch"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/progress"
	"github.com/heed/heed/job"
)

const (
	previewed     = 5 // requests that --dry-run shows without --limit
	shownFailures = 3 // causes of failure that the summary names
)

func (a *app) runCommand() *cobra.Command {
	var flags batchFlags
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Send a batch of requests as fast as the API allows, resumably",
		Long: `Send the requests in FILE, or on stdin if FILE is -, and write one line for each
to RESULTS, in input order. The whole file is checked before anything is sent.
If the run stops for any reason, the same command resumes it.

FILE is a list of URLs, a table with --url, or JSON Lines in which only "url" is
required, and "body", "form" or "body_file" may stand for "json":

  {"id":"a1","method":"POST","url":"https://…","headers":{…},"json":{…}}`,
		Example: `  heed run requests.jsonl -o results.jsonl
  heed run urls.txt -H "Authorization: Bearer $TOKEN" --paginate
  heed run people.csv --url 'https://api.example.com/users/{id}' --dry-run
  heed run urls.txt --save 'files/{url.path}'
  heed run batch.jsonl --base-url https://api.example.com`,
		Args: oneArgument("FILE, the requests to send (- for stdin)"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if dryRun {
				return a.previewBatch(cmd, &flags, args[0])
			}
			summary, err := a.runBatch(cmd, &flags, args[0], false)
			if err != nil {
				return err
			}
			return a.conclude(cmd, summary, flags.json)
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check the input and show the first requests; send nothing")
	return cmd
}

// An openBatch is a batch with its input and its engine.
type openBatch struct {
	*batch.Batch
	file   *input.File
	engine *engine
}

func (b *openBatch) close() {
	b.file.Close()
	b.engine.Close()
}

// openBatch opens the input at path. Unless resend is set, a write that a check finds missing is only made pending.
func (a *app) openBatch(cmd *cobra.Command, flags *batchFlags, path string, shown *progress.Display, resend bool) (*openBatch, error) {
	opts, err := flags.batchOptions(cmd)
	if err != nil {
		return nil, usageError(err)
	}
	if strings.HasPrefix(path, "http://") || strings.HasPrefix(path, "https://") {
		return nil, usagef("FILE is a URL: put the URLs in a file, one a line, or send a single request with 'heed fetch'")
	}
	stdin := a.stdin
	if path == "-" {
		stdin = a.stoppableStdin()
	}
	file, err := input.Open(path, stdin, flags.encoding)
	if err != nil {
		return nil, usageError(err)
	}
	eng, err := a.openEngine(&flags.engineFlags, engineSetup{notify: shown.Event})
	if err != nil {
		file.Close()
		return nil, err
	}
	opts.Transport, opts.Authorize, opts.Bodies = eng.transport, eng.config.Authorize, flags.job.Results+".bodies"
	if !strings.HasPrefix(path, "/dev/") { // a pipe has none
		opts.Folder = filepath.Dir(path)
	}
	opts.OnForm = func(form string) { shown.Notef("paging by %s", form) }
	if opts.Check != nil {
		opts.Check.Resend = resend
	}
	return &openBatch{batch.New(opts), file, eng}, nil
}

func (a *app) previewBatch(cmd *cobra.Command, flags *batchFlags, path string) error {
	b, err := a.openBatch(cmd, flags, path, a.display(&flags.engineFlags), false)
	if err != nil {
		return err
	}
	defer b.close()
	preview, err := b.Preview(b.file, cmp.Or(flags.job.Limit, previewed))
	if err != nil {
		return usageError(err)
	}
	fmt.Fprint(a.stdout, preview.Text)
	fmt.Fprintf(a.stderr, "%s checked; nothing was sent\n", display.Count(preview.Requests, "request"))
	fmt.Fprint(a.stderr, estimate(preview))
	return nil
}

// runBatch runs the job whose input is at path or, if onlyCheck is set, only checks its uncertain writes.
func (a *app) runBatch(cmd *cobra.Command, flags *batchFlags, path string, onlyCheck bool) (progress.Summary, error) {
	named := flags.job.Results != ""
	if err := flags.check(cmd, path); err != nil {
		return progress.Summary{}, err
	}
	if shard := flags.job.Shard; !named && shard.Count > 1 {
		flags.job.Results = fmt.Sprintf("%s.%d-of-%d.jsonl", strings.TrimSuffix(flags.job.Results, ".jsonl"), shard.Index, shard.Count)
	}
	shown := a.display(&flags.engineFlags)
	b, err := a.openBatch(cmd, flags, path, shown, !onlyCheck)
	if err != nil {
		return progress.Summary{}, err
	}
	defer b.close()

	cfg := a.jobConfig(&flags.jobFlags, b.engine, shown)
	cfg.Items, cfg.Handle, cfg.Layout, cfg.MaxFollowUpWait = b.Items(b.file), b.Handle, b.Layout(flags.encoding), flags.maxWait
	cfg.CheckUncertain, cfg.OnlyUncertain, cfg.OnFailure = flags.checkURL != "", onlyCheck, b.CountFailure
	cfg.OnStart = func(counts job.Counts) error {
		if elsewhere := b.Findings().Elsewhere; elsewhere > 0 && counts.Pending > 0 && !onlyCheck {
			shown.Notef("the credential given with -H goes only to the host of --base-url, so %s will go without it", display.Count(elsewhere, "row"))
		}
		return b.OpenFolder(flags.job.Results)
	}
	summary, err := runJob(cmd.Context(), cfg, shown)
	b.CloseFolder(summary.Counts)
	b.annotate(&summary, flags)
	project(&summary, flags.job.Workers)
	return summary, err
}

// annotate adds what the replies showed to the summary.
func (b *openBatch) annotate(summary *progress.Summary, flags *batchFlags) {
	found := b.Findings()
	summary.Details = map[string]any{"next_pages": found.Unfetched, "incomplete_replies": found.Incomplete}
	note := func(n int, text string) {
		if n > 0 {
			summary.Notes = append(summary.Notes, display.Count(n, "reply")+" "+text)
		}
	}
	note(summary.CutShort, `had records whose own lists go on, and are marked "has_next_page": export the records, and page those lists in a run of their own`)
	if !flags.paging.Follows() {
		note(found.Unfetched, "had a next page, which --paginate would have fetched; add it with --again")
	}
	if flags.paging.Known && len(flags.paging.Next) == 0 && flags.paging.since == "" && summary.Total == 1 && summary.Done == 1 && summary.Records > 0 {
		summary.Notes = append(summary.Notes, "the reply shows no next page; if the API has more without saying so, add --again and a rule such as --next 'query.page+=1'")
	}
	note(found.Incomplete, `could not be kept whole; those writes are done, and "error" in the results says more`)
	note(found.Redacted, "echoed a credential, which the results have as [redacted]; --no-redact keeps replies as they are")
	for _, f := range found.Failures[:min(len(found.Failures), shownFailures)] {
		summary.Notes = append(summary.Notes, fmt.Sprintf("%d failed, from line %d: %s", f.Count, f.Line, strings.TrimPrefix(f.Cause, "heed: ")))
	}
	if found.Doubt != nil && summary.Uncertain > 0 {
		summary.Notes = append(summary.Notes, found.Doubt.Error())
	}
	if summary.Total == 0 && flags.job.Shard.Count < 2 {
		summary.Notes = append(summary.Notes, b.file.Name+" has no requests in it")
	}
}
