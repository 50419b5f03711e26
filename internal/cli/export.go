package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/export"
	"github.com/heed/heed/internal/input"
)

type exportFlags struct {
	output, format, records string
	fields                  []string
	input, sheet, encoding  string
}

func (a *app) exportCommand() *cobra.Command {
	var flags exportFlags
	cmd := &cobra.Command{
		Use:   "export RESULTS",
		Short: "Turn a job's results into CSV, JSON Lines or a workbook",
		Long: `Write RESULTS as a table: each item's id, state, status, attempts and error, and
then its body or the fields that you pick. With --records, each record in the
replies is a row. With --input, the job's input comes back with new columns.
Text that a spreadsheet would run as a formula stays text.

It also works while the job runs, and after it was killed.`,
		Example: `  heed export results.jsonl -o results.csv
  heed export results.jsonl --field body.email --field city=body.address.city
  heed export pages.jsonl --records body.data -o customers.jsonl
  heed export results.jsonl --input reviews.xlsx --field answer=body.choices.0.message.content -o answers.xlsx`,
		Args: oneArgument("RESULTS file, which a job wrote"),
		RunE: func(_ *cobra.Command, args []string) error {
			err := a.export(args[0], &flags)
			if _, bad := errors.AsType[*input.Error](err); bad || errors.Is(err, export.ErrNoRoom) {
				return usageError(err)
			}
			return err
		},
	}
	set := cmd.Flags()
	set.StringVarP(&flags.output, "output", "o", "", "write to `FILE` instead of stdout; only an unchanged earlier export is replaced")
	set.StringVar(&flags.format, "format", "", "`csv`, jsonl or xlsx (default: by the name given with -o, or else csv)")
	set.StringVar(&flags.records, "records", "", "make a row of each record at this `PATH`, such as body.data")
	set.StringSliceVar(&flags.fields, "field", nil, "a column, written `[NAME=]PATH`, to fill from each result or record, such as body.name")
	set.StringVar(&flags.input, "input", "", "give the rows and columns of the job's input, in this `FILE`, with the results beside them")
	set.StringVar(&flags.sheet, "sheet", "", "with --input: its sheet, if that is no longer the one that the job was given")
	set.StringVar(&flags.encoding, "encoding", "", "with --input: its encoding, if that is no longer the one that the job was given")
	return cmd
}

func (f *exportFlags) options() (opts export.Options, err error) {
	if f.input == "" && f.sheet+f.encoding != "" {
		return opts, errors.New("--sheet and --encoding go with --input, which is not given")
	}
	opts.Records = f.records
	for _, text := range f.fields {
		field, err := export.ParseField(text)
		if err != nil {
			return opts, err
		}
		if !slices.Contains(opts.Fields, field) {
			opts.Fields = append(opts.Fields, field)
		}
	}
	opts.Format, err = export.ParseFormat(f.format, f.output)
	return opts, err
}

func (a *app) export(path string, flags *exportFlags) error {
	opts, err := flags.options()
	if err != nil {
		return usageError(err)
	}
	toStdout := flags.output == "" || flags.output == "-"
	if toStdout && opts.Format == export.XLSX && display.IsTerminal(a.stdout) {
		return usagef("a workbook is not text: name a file for it with -o")
	}
	paceCollector()
	results, err := export.Open(path, a.stdin, flags.input != "")
	if err != nil {
		return usageError(err)
	}
	defer results.Close()
	if flags.input != "" {
		if opts.Input, err = export.OpenInput(flags.input, a.stdin, results, flags.sheet, flags.encoding); err != nil {
			return usageError(err)
		}
		defer opts.Input.Close()
	}

	var tally export.Tally
	write := func(w io.Writer) (err error) {
		tally, err = export.Write(w, results, opts)
		return err
	}
	if toStdout {
		err = write(a.stdout)
	} else {
		err = export.WriteFile(flags.output, opts.Format, write)
	}
	if err != nil {
		return err
	}
	note := func(n int, noun, text string) {
		if n > 0 {
			fmt.Fprintf(a.stderr, "%s: %s\n", display.Safe(text), display.Count(n, noun))
		}
	}
	note(results.Pending(), "item", "the job has yet to finish")
	note(tally.Strangers, "row", "not as the job last read them, and so marked as pending")
	note(tally.NotDone, "result", "not done, and so without records")
	note(tally.NoRecords, "result", "with nothing at "+opts.Records)
	note(tally.CutShort, "result", "with a next page that was not fetched")
	return nil
}
