package cli

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/heed/heed/internal/batch"
	"github.com/heed/heed/internal/input"
)

func (a *app) exportCommand() *cobra.Command {
	var output string
	var fields []string
	cmd := &cobra.Command{
		Use:   "export RESULTS",
		Short: "Turn a job's results into CSV",
		Long: `Write RESULTS as CSV: each item's id, state, status, attempts and error, and then
its body or the fields that you pick. Text that a spreadsheet would run as a
formula gets an apostrophe before it.`,
		Example: `  heed export results.jsonl -o results.csv
  heed export results.jsonl --field body.email --field body.address.city`,
		Args: oneArgument("RESULTS file, which a job wrote"),
		RunE: func(_ *cobra.Command, args []string) error {
			results, err := input.Open(args[0], a.stdin, "")
			if err != nil {
				return usageError(err)
			}
			defer results.Close()
			export := func(w io.Writer) error { return batch.ExportCSV(w, results, fields) }
			if output == "" || output == "-" {
				err = export(a.stdout)
			} else {
				err = writeSpreadsheet(output, export)
			}
			if _, bad := errors.AsType[*input.Error](err); bad {
				return usageError(err)
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this new `FILE`, marked as UTF-8 for Excel, instead of stdout")
	cmd.Flags().StringSliceVar(&fields, "field", nil, "a column to fill from this `PATH` in each result, such as body.name or headers.Etag")
	return cmd
}

// writeSpreadsheet creates a CSV file, whole or not at all. It replaces none,
// since the name most easily typed by mistake is that of the job's input.
func writeSpreadsheet(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return usagef("%s already exists: remove it, or give another name", path)
	} else if err != nil {
		return usageError(err)
	}
	_, err = file.WriteString("\ufeff") // without it, Excel reads the system's legacy encoding
	if err = cmp.Or(err, write(file), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
