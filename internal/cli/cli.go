// Package cli is the heed command: flags and wiring, with one file for each
// subcommand. The work itself is done by other packages.
package cli

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed/internal/config"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/progress"
)

// An app is what every subcommand gets from the process.
type app struct {
	args           []string
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string

	// untilSignal returns a context that the first Ctrl-C or SIGTERM ends: start
	// nothing new, and let what is in flight finish. The second cancels the
	// command's context. Until a command calls it, a signal ends the process.
	untilSignal func() context.Context

	configPath string
	config     *config.Config // once loadConfig has read it
	// unreadConfig is a notice for a command that sends requests, where the missing settings matter.
	unreadConfig string

	// For the record of a job's run:
	attended bool              // stderr is a terminal
	summary  *progress.Summary // once there is one
	pushName string
}

func (a *app) stopping() <-chan struct{} { return a.untilSignal().Done() }

// Main runs the command with the given arguments and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer, getenv func(string) string) int {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	a := &app{args: args, stdin: stdin, stdout: stdout, stderr: stderr, getenv: getenv, attended: display.IsTerminal(stderr)}
	a.untilSignal = sync.OnceValue(func() context.Context { return watchSignals(ctx, cancel) })

	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	a.localize(root)
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateFlagGroups() // the last of cobra's checks, which it would make after this
		started = err == nil
		return err
	}
	began := time.Now()
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		// cobra's complaints about flags and arguments have no type of their own.
		err = withHint(usageError(err), "see '%s --help'", cmd.CommandPath())
	}
	code := a.finish(err)
	a.recordEnding(cmd, code, err, time.Since(began))
	return code
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "heed",
		Short: "Get HTTP work through rate-limited APIs as fast as they allow",
		Long: `heed gets HTTP work through rate-limited APIs as fast as they allow. It never
sends into a wait that the server announced, never repeats a write that may have
been applied, and shares each wait with every other heed that you are running.

Exit status:
   0  all done
   1  some items failed
   2  bad usage or input; nothing was sent
   3  needs a person: an uncertain write, a bad credential, a spent balance
   4  this job is already running; nothing was sent
  75  deferred, nothing lost: run it again at the time shown`,
		Example: `  heed demo
  heed run requests.jsonl -o results.jsonl
  heed status`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&a.configPath, "config", "", "read settings from this `FILE` (default: HEED_CONFIG, else the user's heed.toml)")
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("heed {{.Version}}\n")

	addGroup(root, "Get work done:", a.demoCommand(), a.runCommand(), a.importCommand(), a.settleCommand(), a.exportCommand(),
		a.pushCommand(), a.fetchCommand(), a.proxyCommand(), a.waitCommand(), a.explainCommand())
	addGroup(root, "See why it is waiting:", a.statusCommand(), a.logCommand(), a.reportCommand(), a.pauseCommand(), a.resumeCommand(), a.forgetCommand())
	addBuiltins(root)
	groupFlags(root)
	for _, cmd := range root.Commands() {
		if !cmd.Runnable() { // or cobra would answer a mistyped subcommand with help and status 0
			cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
				return withHint(usagef("'%s' needs a subcommand", cmd.CommandPath()), "see '%s --help'", cmd.CommandPath())
			}
		}
	}
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// addBuiltins adds cobra's help and completion commands, each with an example.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	help, _, _ := root.Find([]string{"help"})
	completion, _, _ := root.Find([]string{"completion"})
	help.Example, completion.Example = "  heed help run", "  source <(heed completion bash)"
	for _, shell := range completion.Commands() {
		shell.Example = fmt.Sprintf("  heed completion %s > heed-completion", shell.Name())
	}
}

// oneArgument requires one argument, described by what. It repeats none, since a stray one is often half of an unquoted credential.
func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("'%s' needs a %s", cmd.CommandPath(), what)
		} else if len(args) > 1 {
			return fmt.Errorf("'%s' takes one %s, and got %d arguments: put quotes round a value with spaces", cmd.CommandPath(), what, len(args))
		}
		return nil
	}
}

// version is the module version that the go command stamped into the binary.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
