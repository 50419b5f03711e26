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

const demoPort = 8430

func (a *app) demoCommand() *cobra.Command {
	var serve bool
	var port uint16
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Take a batch through a rate-limited API on this machine",
		Long: `Start a rate-limited API on loopback and take a batch of writes through it, with
the same code as 'heed run'. It lasts some seconds, and nothing leaves this machine.

With --serve, leave the API running for commands of your own, until Ctrl-C.`,
		Example: `  heed demo
  heed demo --serve`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if serve {
				return a.serveDemo(port)
			} else if cmd.Flags().Changed("port") {
				return usagef("--port goes with --serve, which is not given")
			}
			return a.demo(cmd)
		},
	}
	cmd.Flags().BoolVar(&serve, "serve", false, "send nothing, and leave the API running")
	cmd.Flags().Uint16Var(&port, "port", demoPort, "with --serve: listen on this `PORT` of 127.0.0.1")
	return cmd
}

func (a *app) serveDemo(port uint16) error {
	stop := a.stopping()
	api, err := demo.Start(port, demo.Slow)
	if err != nil {
		return withHint(usageError(err), "if that is an earlier demo, use it or stop it; or choose another port with --port")
	}
	defer api.Close()
	fmt.Fprintf(a.stderr, "An API is listening on %s. It allows %s.\n\n%s\nTry it from another terminal. Ctrl-C stops it.\n\n  heed fetch %[1]s/users/1\n",
		api.URL, demo.Slow, demo.Endpoints)
	<-stop
	fmt.Fprintln(a.stderr, "\nthe API's own count:", api.Tally())
	return nil
}

func (a *app) demo(cmd *cobra.Command) error {
	api, err := demo.Start(0, demo.Brisk)
	if err != nil {
		return err
	}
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
	flags.job.Results, flags.job.Again = filepath.Join(dir, "demo.jsonl"), true

	fmt.Fprintf(a.stderr, "An API at %s allows %s.\nheed is not told that. It has %d writes to send, like this one:\n\n  %s\n",
		api.URL, demo.Brisk, demo.Orders, firstLine(rows))
	summary, err := a.runBatch(cmd, &flags, "-", false)
	if err != nil {
		return err
	}
	if results, err := os.ReadFile(flags.job.Results); err == nil && len(results) > 0 {
		fmt.Fprintf(a.stderr, "Each has a line in the results, like this:\n\n  %s\n", firstLine(results))
	}
	summary.Notes = append(summary.Notes, "the API's own count: "+api.Tally())
	summary.Results, summary.Advice, summary.Next = "", "for requests of your own, see", "heed run --help"
	return a.conclude(cmd, summary, false)
}

func firstLine(text []byte) []byte { return text[:bytes.IndexByte(text, '\n')+1] }
