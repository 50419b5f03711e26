package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed/internal/batch"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/explain"
	"github.com/heed/heed/internal/input"
)

func (a *app) explainCommand() *cobra.Command {
	var (
		asJSON bool
		api    string
		opts   = explain.Options{Budget: 24 * time.Hour, Method: http.MethodGet}
	)
	cmd := &cobra.Command{
		Use:   "explain [FILE]",
		Short: "Say what a saved response means, and how long to wait",
		Long: `Reads a response as "curl -i" saves it, from FILE or stdin, and says what heed
would make of it. It sends nothing, and exits with 0 whatever the response says.`,
		Example: `  curl -si https://api.example.com/items | heed explain
  heed explain saved.txt --json --now 2026-03-10T12:00:00Z --budget 5m`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.useAPICodes(api, &opts); err != nil {
				return err
			}
			saved, err := a.readSaved(args)
			if err != nil {
				return usageError(err)
			}
			if !cmd.Flags().Changed("now") {
				opts.Now = time.Now()
			}
			opts.Budget = max(opts.Budget, 0)
			explanation := saved.Explain(opts)
			if asJSON {
				return json.NewEncoder(a.stdout).Encode(explanation)
			}
			_, err = fmt.Fprintln(a.stdout, explanation.Text)
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print one JSON object, with kind, action and wait_ms")
	flags.Var(parsed("time", "", func(text string) (err error) { opts.Now, err = parseArrival(text); return err }),
		"now", "when the response arrived: RFC 3339, an HTTP-date or Unix seconds (default: the present)")
	flags.Var(durationFlag(&opts.Budget), "budget", "the longest wait that you can afford; a longer one is a deferral")
	flags.Var(parsed("method", opts.Method, func(text string) (err error) { opts.Method, err = batch.ParseMethod(text, false); return err }),
		"method", "the request's method, which decides whether it may be sent again")
	flags.BoolVar(&opts.Keyed, "keyed", false, "the request carried an idempotency key")
	flags.StringVar(&api, "api", "", "apply the codes that heed.toml gives for the API of this `NAME`")
	return cmd
}

func (a *app) useAPICodes(name string, opts *explain.Options) error {
	if name == "" {
		return nil
	}
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	api, ok := cfg.APIs[name]
	if !ok {
		return usagef("--api: heed.toml has no API named %q: add it, or name another file with --config", name)
	}
	opts.Hook = api.Hook
	return nil
}

func (a *app) readSaved(args []string) (*explain.Saved, error) {
	path := "-"
	if len(args) > 0 {
		path = args[0]
	} else if stdin, ok := a.stdin.(*os.File); ok && display.IsTerminal(stdin) {
		return nil, errors.New("no response to explain: name a file, or pipe in the output of 'curl -si URL'")
	}
	if strings.HasPrefix(path, "http://") || strings.HasPrefix(path, "https://") {
		return nil, errors.New("explain sends nothing: to explain a URL's response, run 'curl -si URL | heed explain'")
	}
	file, err := input.Open(path, a.stdin, "")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	saved, err := explain.Parse(file.Reader())
	if err != nil {
		return nil, file.Errorf(0, "%w", err)
	}
	return saved, nil
}

func parseArrival(text string) (time.Time, error) {
	if seconds, err := strconv.ParseUint(text, 10, 34); err == nil {
		return time.Unix(int64(seconds), 0), nil
	}
	if t, err := http.ParseTime(text); err == nil {
		return t, nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, errors.New("not a time: write it like 2026-03-10T12:00:00Z")
	}
	return t, nil
}
