package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heed/heed/internal/locale"
)

// usageHeadings are the words in cobra's template for help.
var usageHeadings = []string{
	"Usage:", "Examples:", "Available Commands:", "Global Flags:", `Use "{{.CommandPath}} [command] --help" for more information about a command.`,
}

// localize makes import and push, the commands for a site's owner, speak the user's language.
func (a *app) localize(root *cobra.Command) {
	cmd, args, _ := root.Find(a.args)
	if cmd.Name() == "help" {
		cmd, _, _ = root.Find(args)
	}
	if path := cmd.CommandPath(); !strings.HasPrefix(path, "heed import") && path != "heed push" {
		return
	}
	l := locale.FromEnv(a.getenv)
	if l == nil {
		return
	}
	a.stderr = locale.Writer{Locale: l, Out: a.stderr}
	var headings []string
	for _, heading := range usageHeadings {
		headings = append(headings, heading, l.Text(heading))
	}
	inFlags := []string{"Flags:", l.Text("Flags:"), "(default ", "(" + l.Text("default value") + " "}
	for _, group := range flagGroups[cmd.CommandPath()] {
		inFlags = append(inFlags, group.title, l.Text(group.title))
	}
	cobra.AddTemplateFunc("translated", strings.NewReplacer(inFlags...).Replace)
	cmd.SetUsageTemplate(strings.NewReplacer(append(headings, "flagsByJob .", "flagsByJob . | translated")...).Replace(cmd.UsageTemplate()))
	cmd.InitDefaultHelpFlag()
	for _, cmd := range append(cmd.Commands(), cmd) {
		cmd.Short, cmd.Long = l.Text(cmd.Short), l.Text(cmd.Long)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage = l.Text(flag.Usage) })
}
