package cli

import (
	"regexp"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestEveryFlagIsInOneGroupOfTheHelp(t *testing.T) {
	eachCommand((&app{}).rootCommand(), func(cmd *cobra.Command) {
		cmd.InitDefaultHelpFlag()
		help, count := cmd.UsageString(), 0
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if flag.Hidden {
				return
			}
			count++
			if n := len(regexp.MustCompile(`(?m)^  (-., |    )--`+flag.Name+`[ \[]`).FindAllString(help, -1)); n != 1 {
				t.Errorf("%s --help lists --%s %d times: put it in one group in help.go", cmd.CommandPath(), flag.Name, n)
			}
		})
		if count > 16 && flagGroups[cmd.CommandPath()] == nil {
			t.Errorf("%s has %d flags in one list: group them in help.go", cmd.CommandPath(), count)
		}
	})
}
