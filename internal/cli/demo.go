package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/heed/heed/internal/config"
	"github.com/heed/heed/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Take a batch through a rate-limited API on this machine",
		Long: `Start a rate-limited API on loopback and take a batch of writes through it, with
the same code as 'heed run'. It lasts some seconds, and nothing leaves this machine.`,
		Example: "  heed demo",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.demo(cmd) },
	}
}

func (a *app) demo(cmd *cobra.Command) error {
	api := demo.Start()
	defer api.Close()
	dir, err := os.MkdirTemp("", "heed-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	// The user's settings and shared store are for real APIs.
	rows := api.Batch()
	a.getenv, a.stdin = func(string) string { return "" }, bytes.NewReader(rows)
	a.config = config.Empty(a.getenv)
	var flags batchFlags
	flags.add(&cobra.Command{}) // for the defaults
	// An earlier demo may have had the same port, and so the same writes.
	flags.results, flags.again = filepath.Join(dir, "demo.jsonl"), true

	fmt.Fprintf(a.stderr, "An API at %s allows %d requests every %s.\nheed is not told that. It has %d writes to send, like this one:\n\n  %s\n",
		api.URL, demo.Quota, demo.Window, demo.Orders, firstLine(rows))
	summary, err := a.runBatch(cmd, &flags, "-", false)
	if err != nil {
		return err
	}
	if results, err := os.ReadFile(flags.results); err == nil && len(results) > 0 {
		fmt.Fprintf(a.stderr, "Each has a line in the results, like this:\n\n  %s\n", firstLine(results))
	}
	summary.Notes = append(summary.Notes, "the API's own count: "+api.Tally())
	summary.Results, summary.Advice, summary.Next = "", "for requests of your own, see", "heed run --help"
	return a.conclude(cmd, summary, false)
}

func firstLine(text []byte) []byte { return text[:bytes.IndexByte(text, '\n')+1] }
