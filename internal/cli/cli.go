// Package cli is the heed command: flags and wiring, with one file for each
// subcommand. The work itself is done by other packages.
package cli

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"sync"

	"github.com/spf13/cobra"

	"github.com/heed/heed/internal/config"
)

// An app is what every subcommand gets from the process.
type app struct {
	args           []string
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string

	// stopping returns a channel that the first Ctrl-C or SIGTERM closes: start
	// nothing new, and let what is in flight finish. The second cancels the
	// command's context. Until a command calls it, a signal ends the process.
	stopping func() <-chan struct{}

	configPath string
	config     *config.Config // once loadConfig has read it
}

// Main runs the command with the given arguments and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer, getenv func(string) string) int {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	a := &app{args: args, stdin: stdin, stdout: stdout, stderr: stderr, getenv: getenv}
	a.stopping = sync.OnceValue(func() <-chan struct{} { return watchSignals(ctx, cancel) })

	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	a.localize(root)
	started := false
	eachCommand(root, func(cmd *cobra.Command) {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				return run(cmd, args)
			}
		}
	})
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		// cobra's complaints about flags and arguments have no type of their own.
		err = withHint(usageError(err), "see '%s --help'", cmd.CommandPath())
	}
	return a.finish(err)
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

	a.addGroup(root, &cobra.Group{ID: "work", Title: "Get work done:"}, workCommands)
	a.addGroup(root, &cobra.Group{ID: "watch", Title: "See why it is waiting:"}, watchCommands)
	addBuiltins(root)
	for _, cmd := range root.Commands() {
		if !cmd.Runnable() { // or cobra would answer a mistyped subcommand with help and status 0
			cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
				return withHint(usagef("'%s' needs a subcommand", cmd.CommandPath()), "see '%s --help'", cmd.CommandPath())
			}
		}
	}
	return root
}

func (a *app) addGroup(root *cobra.Command, group *cobra.Group, commands []func(*app) *cobra.Command) {
	root.AddGroup(group)
	for _, build := range commands {
		cmd := build(a)
		cmd.GroupID = group.ID
		root.AddCommand(cmd)
	}
}

// addBuiltins adds cobra's help and completion commands, each with an example.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	examples := map[string]string{
		"heed help":                  "heed help run",
		"heed completion":            "source <(heed completion bash)",
		"heed completion bash":       "source <(heed completion bash)",
		"heed completion zsh":        "source <(heed completion zsh)",
		"heed completion fish":       "heed completion fish | source",
		"heed completion powershell": "heed completion powershell | Out-String | Invoke-Expression",
	}
	eachCommand(root, func(cmd *cobra.Command) {
		if example, ok := examples[cmd.CommandPath()]; ok {
			cmd.Example = "  " + example
		}
	})
}

// oneArg requires one argument. It repeats none, since a stray one is often half of an unquoted credential.
func oneArg(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch len(args) {
		case 0:
			return fmt.Errorf("'%s' needs a %s", cmd.CommandPath(), name)
		case 1:
			return nil
		default:
			return fmt.Errorf("'%s' takes one %s, and got %d arguments: put quotes round a value with spaces", cmd.CommandPath(), name, len(args))
		}
	}
}

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		eachCommand(sub, visit)
	}
}

// version is the module version that the go command stamped into the binary.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
